// The modules in `node/lib/`. The snapshot holds their bytecode, which costs no memory until it is read.

import { getBuiltin } from "./builtins.ts";
import { compileFile, evaluateBytecode } from "./modules/engine.ts";

/** Defined by the build, and separated by spaces. */
declare const LIBRARY_NAMES: string;

type ModuleWrapper = (module: { exports: unknown }, require: (name: string) => unknown) => void;

const bytecodes = new Map(
  LIBRARY_NAMES.split(" ").map((name) => [name, compileFile(`/toolpen/runtime/libraries/${name}.js`, false)]),
);
const modules = new Map<string, { exports: unknown }>();

/** Returns the exports of `node/lib/NAME.ts`, which is evaluated at the first call. */
export function loadLibrary<Exports>(name: string): Exports {
  let module = modules.get(name);
  if (module === undefined) {
    module = { exports: {} };
    (evaluateBytecode(bytecodes.get(name) as Uint8Array) as ModuleWrapper)(module, getBuiltin);
    modules.set(name, module);
  }
  return module.exports as Exports;
}
