/** The parts of `node:fs` that the crate omits or only imitates. */

import fs, { type CopySyncOptions, type PathLike } from "node:fs";
import fsPromises from "node:fs/promises";
import path from "node:path";
import { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import { getBuiltin } from "../../core/index.ts";
import { createError, createSystemError, createUnsupportedFunctions, markUnsupported } from "../errors.ts";
import { defineHidden } from "../properties.ts";

type CopyFilter = (source: string, destination: string) => boolean | Promise<boolean>;
type CopyOptions = Omit<CopySyncOptions, "filter"> & { filter?: CopyFilter };

function convertToPath(location: PathLike): string {
  return location instanceof URL ? fileURLToPath(location) : String(location);
}

/** Yields each result of `options.filter`, and expects its value back, so that the caller may await it. */
function* copyTree(source: string, destination: string, options: CopyOptions): Generator<unknown, void, unknown> {
  if (options.filter && !(yield options.filter(source, destination))) return;
  const stats = options.dereference ? fs.statSync(source) : fs.lstatSync(source);
  if (`${path.resolve(destination)}/`.startsWith(`${path.resolve(source)}/`)) {
    throw createError(
      "ERR_FS_CP_EINVAL",
      `Cannot copy ${source} to itself or a subdirectory of itself: ${destination}`,
    );
  }
  if (stats.isDirectory()) {
    if (!options.recursive)
      throw createError("ERR_FS_EISDIR", `Recursive option is required to copy a directory: ${source}`);
    fs.mkdirSync(destination, { recursive: true });
    for (const name of fs.readdirSync(source))
      yield* copyTree(path.join(source, name), path.join(destination, name), options);
    return;
  }
  if (options.force === false && fs.existsSync(destination)) {
    if (options.errorOnExist) throw createError("ERR_FS_CP_EEXIST", `Target already exists: ${destination}`);
    return;
  }
  fs.mkdirSync(path.dirname(destination), { recursive: true });
  if (stats.isSymbolicLink()) {
    const target = fs.readlinkSync(source);
    fs.rmSync(destination, { force: true });
    fs.symlinkSync(options.verbatimSymlinks ? target : path.resolve(path.dirname(source), target), destination);
    return;
  }
  fs.copyFileSync(source, destination, options.mode);
  if (options.preserveTimestamps) fs.utimesSync(destination, stats.atime, stats.mtime);
}

function cpSync(source: PathLike, destination: PathLike, options: CopyOptions = {}): void {
  const steps = copyTree(convertToPath(source), convertToPath(destination), options);
  for (let step = steps.next(); !step.done;) step = steps.next(step.value);
}

async function cp(source: PathLike, destination: PathLike, options: CopyOptions = {}): Promise<void> {
  const steps = copyTree(convertToPath(source), convertToPath(destination), options);
  for (let step = steps.next(); !step.done;) step = steps.next(await step.value);
}

/** Defines `fs.NAMESync`, `fs.NAME` and, if it exists, `fs.promises.NAME`. */
function defineOperation(name: string, runSync: (...args: never[]) => unknown, runAsync = runSync): void {
  const run = (...args: never[]) => Promise.try(runAsync, ...args);
  Reflect.set(fs, `${name}Sync`, runSync);
  Reflect.set(fs, name, (...args: never[]) => {
    const callback = args.pop() as unknown as () => void;
    run(...args).then(
      (result) => process.nextTick(callback, null, result),
      (error) => process.nextTick(callback, error),
    );
  });
  if (name in fsPromises) Reflect.set(fsPromises, name, run);
}

defineOperation("cp", cpSync, cp);
defineOperation("statfs", (location: PathLike) => {
  throw markUnsupported(createSystemError("ENOSYS", "statfs", convertToPath(location)), "api", "fs.statfs");
});

// Every file appears to belong to the process, and WASI cannot change that.
for (const name of ["chown", "fchown", "lchown"] as const) {
  const checkExists = fs[`${name}Sync`];
  defineOperation(name, (file: never, uid: number, gid: number) => {
    checkExists(file, uid, gid);
    if (uid > 0 || gid > 0) throw createSystemError("EPERM", name, String(file));
  });
}

const { FileHandle } = fsPromises as unknown as { FileHandle: new () => object };
defineHidden(FileHandle.prototype, {
  readLines(this: fsPromises.FileHandle, options?: object) {
    return getBuiltin<typeof import("node:readline")>("readline").createInterface(this.createReadStream(options));
  },
  readableWebStream(this: fsPromises.FileHandle) {
    return Readable.toWeb(this.createReadStream({ autoClose: false }));
  },
});
defineHidden(fs.Dir.prototype, {
  [Symbol.dispose]: fs.Dir.prototype.closeSync,
  [Symbol.asyncDispose]: fs.Dir.prototype.close,
});

function createDisposableDirectory(prefix: string) {
  const directory = path.resolve(fs.mkdtempSync(prefix));
  return { path: directory, remove: () => fs.rmSync(directory, { recursive: true, force: true }) };
}

Object.assign(fs, {
  FileReadStream: fs.ReadStream,
  FileWriteStream: fs.WriteStream,
  mkdtempDisposableSync(prefix: string) {
    const directory = createDisposableDirectory(prefix);
    return { ...directory, [Symbol.dispose]: directory.remove };
  },
  ...createUnsupportedFunctions("fs", "mkstemp mkstempSync openAsBlobSync Utf8Stream"),
});
Object.assign(fsPromises, {
  async mkdtempDisposable(prefix: string) {
    const directory = createDisposableDirectory(prefix);
    const remove = async () => directory.remove();
    return { path: directory.path, remove, [Symbol.asyncDispose]: remove };
  },
  ...createUnsupportedFunctions("fs.promises", "mkstemp"),
});
