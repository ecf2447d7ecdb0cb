// The engine's functions that compile and evaluate code.

import { getBinding } from "../host.ts";

export interface ModuleHooks {
  /** Returns the name of the module that `specifier` refers to. Each name is loaded once. */
  resolve: (specifier: string, parentName: string) => string;
  /** Returns the source of a module, or the names and values of its exports in turn. */
  load: (name: string) => string | unknown[];
  initializeImportMeta: (meta: object, name: string) => void;
}

export const {
  compileFile,
  evaluateBytecode,
  evaluateBytecodeFile,
  evaluateModuleSync,
  evaluateScript,
  setModuleHooks,
} = getBinding<{
  compileFile: (path: string, isModule: boolean) => Uint8Array;
  evaluateBytecode: (scriptBytecode: Uint8Array) => unknown;
  evaluateBytecodeFile: (modulePath: string) => Promise<void>;
  /** Returns the namespace, or `undefined` if the module or an import awaits at the top level. */
  evaluateModuleSync: (source: string, name: string) => Record<string, unknown> | undefined;
  evaluateScript: (source: string, name: string) => unknown;
  setModuleHooks: (hooks: ModuleHooks) => void;
}>("modules");

type SourceReader = (path: string, offset: number, length: number) => string;

const { readFile } = getBinding<{ readFile: (path: string) => ArrayBuffer }>("files");
const sources = new Map<string, Buffer>();

// A function from `compileFile` holds the position of its text, which Function.prototype.toString reads here.
getBinding<{ setSourceReader: (reader: SourceReader) => void }>("engine").setSourceReader((path, offset, length) => {
  const source = sources.get(path) ?? Buffer.from(readFile(path));
  sources.set(path, source);
  return source.toString("utf8", offset, offset + length);
});
