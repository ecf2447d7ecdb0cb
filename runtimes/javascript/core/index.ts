// What the core offers to the Node.js modules in `../node`.

export { defineBuiltin, getBuiltin } from "./builtins.ts";
export { type CodedError, createArgumentTypeError, createError } from "./errors.ts";
export { idleTimeMs, onceReady, type Watcher } from "./event-loop.ts";
export { exitImmediately } from "./exit.ts";
export { nativeModule as nativeFileFunctions, replaceModuleExport } from "./files.ts";
export { getBinding, onStart, reportUnsupported, type UnsupportedFeature } from "./host.ts";
export { loadLibrary } from "./libraries.ts";
export { nonFatalReasons } from "./ticks.ts";
