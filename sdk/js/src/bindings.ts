/**
 * Accesses the bindings that jco generates. They run in a separate realm, which is reachable through the
 * `constructor` of any import. The names are internals of the versions that toolchain/package-lock.json pins.
 */

import { getEnvironment } from "wasi:cli/environment@0.2.0";

interface BindingsRealm {
  _utf8AllocateAndEncode: typeof lowerString;
  $source_mod: object;
  bindExports(source: string): void;
  [exported: `export_${string}`]: (...coreArguments: number[]) => Promise<void>;
}

const [realm, memory, realloc] = getEnvironment.constructor("return [globalThis, $memory, $realloc]")() as [
  BindingsRealm,
  { buffer: ArrayBuffer },
  (old: 0, oldLength: 0, alignment: number, length: number) => number,
];

/** An upper bound on the size of any export's result, in bytes. */
const RETURN_AREA_SIZE = 64;

const encoder = new TextEncoder();

/** Replaces jco's encoder, which measures a string in an interpreted loop and is 15 times slower on large strings. */
function lowerString(text: unknown): { ptr: number; len: number } {
  if (typeof text !== "string") throw new TypeError(`expected a string, not ${typeof text}`);
  if (text === "") return { ptr: 1, len: 0 };
  const bytes = encoder.encode(text);
  const ptr = realloc(0, 0, 1, bytes.length);
  new Uint8Array(memory.buffer, ptr, bytes.length).set(bytes);
  return { ptr, len: bytes.length };
}

realm._utf8AllocateAndEncode = lowerString;

/** Binds `exports` for the warm-up. jco binds the plugin's exports again at the end of the build. */
export function bindExports(exports: object): void {
  realm.$source_mod = exports;
  realm.bindExports("");
}

/** Calls an export through the canonical ABI, as the host does, and discards the result. */
export function callExport(interfaceName: string, name: string, strings: string[]): Promise<void> {
  const coreArguments = strings.map(lowerString).flatMap(({ ptr, len }) => [ptr, len]);
  return realm[`export_${interfaceName}_0_1_0$${name}`](...coreArguments, realloc(0, 0, 4, RETURN_AREA_SIZE));
}
