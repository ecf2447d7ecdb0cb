// Fast paths and inode numbers for `node:fs`. After a failure the implementation in wasm-rquickjs builds the error.

import fsPromises from "node:fs/promises";
import { resolve } from "node:path";
import { getBinding } from "./host.ts";
import { evaluateModuleSync } from "./modules/engine.ts";
import { isNormalizedAbsolute } from "./paths.ts";

interface NativeResult {
  fd?: number;
  result?: string;
  stat?: { dev: number; ino: number };
}

type NativeFunction = (pathOrDescriptor: never, ...args: unknown[]) => NativeResult | undefined;

const { readFile, hasNoLinks, getInodeNumber } = getBinding<{
  readFile: (path: string) => ArrayBuffer | undefined;
  hasNoLinks: (path: string) => boolean | undefined;
  getInodeNumber: (path: string, followsLinks: boolean) => number | undefined;
}>("files");
export const { replaceModuleExport } = getBinding<{
  replaceModuleExport: (namespace: object, name: string, value: unknown) => void;
}>("engine");

/** The native functions behind both `node:fs` and `node:fs/promises`. */
export const nativeModule = evaluateModuleSync(
  'export * as namespace from "__wasm_rquickjs_builtin/fs_native";',
  "fs-native",
)?.namespace as Record<string, NativeFunction>;
const { fs_close, fs_fstat, fs_lstat, fs_open, fs_realpath, fs_stat } = nativeModule as Record<
  string,
  (pathOrDescriptor: string | number, ...args: unknown[]) => NativeResult
>;

const inodeNumbersByDescriptor = new Map<number, number | undefined>();

/** A lone surrogate cannot be passed to a native function. */
function isPlainPath(path: unknown): path is string {
  return isNormalizedAbsolute(path) && path.isWellFormed();
}

function setInodeNumber(result: NativeResult, getNumber: () => number | undefined): NativeResult {
  if (result.stat !== undefined) result.stat.ino = getNumber() ?? 0;
  return result;
}

const replacements: Record<string, NativeFunction> = {
  fs_realpath: (path: string) => (isPlainPath(path) && hasNoLinks(path) ? { result: path } : fs_realpath(path)),
  fs_stat: (path: string) => setInodeNumber(fs_stat(path), () => getInodeNumber(resolve(path), true)),
  fs_lstat: (path: string) => setInodeNumber(fs_lstat(path), () => getInodeNumber(resolve(path), false)),
  fs_fstat: (descriptor: number) =>
    setInodeNumber(fs_fstat(descriptor), () => inodeNumbersByDescriptor.get(descriptor)),
  fs_open(path: string, ...args) {
    const result = fs_open(path, ...args);
    if (result.fd !== undefined) inodeNumbersByDescriptor.set(result.fd, getInodeNumber(resolve(path), true));
    return result;
  },
  fs_close(descriptor: number) {
    inodeNumbersByDescriptor.delete(descriptor);
    return fs_close(descriptor);
  },
};
for (const [name, replacement] of Object.entries(replacements)) replaceModuleExport(nativeModule, name, replacement);

const readFileWithHandle = fsPromises.readFile as (path: unknown, options: unknown) => Promise<string | Buffer>;

Object.assign(fsPromises, {
  async readFile(path: unknown, options?: BufferEncoding | { encoding?: BufferEncoding } | null) {
    const encoding = typeof options === "string" ? options : options?.encoding;
    const hasOnlyEncoding =
      typeof options !== "object" || Object.keys(options ?? {}).every((key) => key === "encoding");
    const isSimple = isPlainPath(path) && hasOnlyEncoding && (encoding === undefined || Buffer.isEncoding(encoding));
    const contents = isSimple ? readFile(path) : undefined;
    if (contents === undefined) return readFileWithHandle(path, options);
    return encoding === undefined ? Buffer.from(contents) : Buffer.from(contents).toString(encoding);
  },
});
