/** The argument that the native crate passes to the function that wraps the bundle. */
declare const host: {
  bindings: Record<string, object>;
  /** The bundle's `require`. */
  requireBuiltin: (name: string) => unknown;
};

const startCallbacks: (() => void)[] = [];

/** Returns the exports of a module in `native/src/bindings.rs`. */
export function getBinding<Exports>(name: string): Exports {
  return host.bindings[name] as Exports;
}

export function setBundleRequire(requireBuiltin: (name: string) => unknown): void {
  host.requireBuiltin = requireBuiltin;
}

/** Registers a callback for each start from the snapshot. `process.env` and `process.argv` are current by then. */
export function onStart(callback: () => void): void {
  startCallbacks.push(callback);
}

export function runStartCallbacks(): void {
  for (const callback of startCallbacks) callback();
}

export type UnsupportedFeature = "subprocess" | "native-code" | "thread" | "listening-socket" | "api";

/** Tells the host why an operation fails. The caller throws. */
export const { reportUnsupported } = getBinding<{
  reportUnsupported: (feature: UnsupportedFeature, name: string) => void;
}>("diagnostics");
