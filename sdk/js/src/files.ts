/** File access in the open directories. A path may be absolute, relative, start with `~`, or be a `file://` URI. */

import * as host from "toolpen:plugin/files@0.1.0";
import { type Descriptor, getDirectories } from "wasi:filesystem/preopens@0.2.0";
import { type Bytes, toBytes } from "./content.js";
import { Failed, NotFound } from "./errors.js";
import { getErrorPayload } from "./wit.js";

export interface Entry {
  name: string;
  kind: "file" | "folder" | "symlink" | "other";
}

const CHUNK_SIZE = 1n << 20n;
const ENTRY_KINDS: Record<string, Entry["kind"]> = {
  "regular-file": "file",
  directory: "folder",
  "symbolic-link": "symlink",
};
const ERROR_MESSAGES: Record<string, string> = {
  access: "permission denied",
  "is-directory": "it is a directory",
  "bad-descriptor": "it is a directory",
  "not-directory": "it is not a directory",
  "not-permitted": "it is protected, or resolves to a path outside the open directories",
};

let preopens: [Descriptor, string][] | undefined;

function convertErrors<Value>(action: () => Value): Value {
  try {
    return action();
  } catch (error) {
    throw new Failed(getErrorPayload<string>(error));
  }
}

export const folders = (): { path: string; writable: boolean }[] => convertErrors(host.folders);

/** Expands `~`, a `file://` URI or a relative path, or throws `Failed` with the reason for the denial. */
export const locate = (path: string, write = false): string => convertErrors(() => host.locate(path, write));

function withDescriptor<Value>(path: string, use: (descriptor: Descriptor) => Value): Value {
  const absolutePath = `${locate(path)}/`;
  preopens ??= getDirectories().map(([directory, name]) => [directory, name.replace(/\/?$/, "/")]);
  const [directory, name] = preopens
    .filter(([, name]) => absolutePath.startsWith(name))
    .reduce((longest, other) => (other[1].length > longest[1].length ? other : longest));
  try {
    using descriptor = directory.openAt(
      { symlinkFollow: true },
      absolutePath.slice(name.length, -1) || ".",
      {},
      { read: true },
    );
    return use(descriptor);
  } catch (error) {
    const code = getErrorPayload<string>(error);
    if (code === "no-entry") throw new NotFound(`${path} does not exist.`);
    throw new Failed(`Cannot read ${path}: ${ERROR_MESSAGES[code] ?? code.replaceAll("-", " ")}.`);
  }
}

export function read(path: string): Uint8Array {
  return withDescriptor(path, (file) => {
    const chunks: [Uint8Array, number][] = [];
    let size = 0;
    for (let isDone = false; !isDone;) {
      const [chunk, isEndOfFile] = file.read(CHUNK_SIZE, BigInt(size));
      chunks.push([chunk, size]);
      size += chunk.length;
      isDone = isEndOfFile;
    }
    const contents = new Uint8Array(size);
    for (const [chunk, offset] of chunks) contents.set(chunk, offset);
    return contents;
  });
}

/** Reads a UTF-8 file. Removes the byte-order mark and preserves line endings. */
export function readText(path: string): string {
  const bytes = read(path);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Failed(`${path} is not UTF-8 text.`);
  }
}

/** Creates or replaces a file atomically, preserving its permissions. Its directory must exist. */
export function write(path: string, data: string | Bytes): void {
  convertErrors(() => {
    const draft = host.Draft.open(path);
    draft.write(typeof data === "string" ? new TextEncoder().encode(data) : toBytes(data));
    host.Draft.commit(draft);
  });
}

/** Returns a directory's entries, sorted by name. */
export function list(path: string): Entry[] {
  return withDescriptor(path, (directory) => {
    using stream = directory.readDirectory();
    const entries: Entry[] = [];
    for (let entry = stream.readDirectoryEntry(); entry; entry = stream.readDirectoryEntry()) {
      entries.push({ name: entry.name, kind: ENTRY_KINDS[entry.type] ?? "other" });
    }
    return entries.sort((left, right) => (left.name < right.name ? -1 : 1));
  });
}
