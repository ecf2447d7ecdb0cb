import { getEnvironment } from "wasi:cli/environment@0.2.0";

let isBuildPhase = true;
let variables: Record<string, string> | undefined;

/** Enables host calls for variables. At build time there is no host, and a cached result would be in the snapshot. */
export function endBuildPhase(): void {
  isBuildPhase = false;
}

export function resumeBuildPhase(): void {
  isBuildPhase = true;
}

export function getVariables(): Record<string, string> {
  if (isBuildPhase) return {};
  variables ??= Object.fromEntries(getEnvironment());
  return variables;
}

/** Returns a granted environment variable, like `process.env`. In top-level code it returns `undefined`. */
export function env(name: string): string | undefined {
  return Object.hasOwn(getVariables(), name) ? getVariables()[name] : undefined;
}
