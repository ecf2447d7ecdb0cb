/** `fs.glob`. */

import fs, { type Dirent } from "node:fs";
import fsPromises from "node:fs/promises";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { loadLibrary } from "../../core/index.ts";

interface GlobOptions {
  cwd?: string | URL;
  exclude?: string[] | ((entry: string | Dirent) => boolean);
  withFileTypes?: boolean;
}

function getPicomatch() {
  return loadLibrary<typeof import("../lib/glob.ts")>("glob").picomatch;
}

function readEntries(directory: string): Dirent[] {
  try {
    return fs.readdirSync(directory, { withFileTypes: true });
  } catch {
    // As in Node, a directory that cannot be read has no matches.
    return [];
  }
}

function globSync(patterns: string | string[], options: GlobOptions = {}): (string | Dirent)[] {
  const picomatch = getPicomatch();
  const { exclude = [], withFileTypes, cwd = "." } = options;
  const root = cwd instanceof URL ? fileURLToPath(cwd) : cwd;
  const matchesExclude = Array.isArray(exclude) && picomatch(exclude);
  const matches = new Map<string, string | Dirent>();
  for (const pattern of [patterns].flat().map((item) => path.normalize(item))) {
    const isMatch = picomatch(pattern);
    const { base, glob } = picomatch.scan(pattern);
    const visit = (directory: string, remainingDepth: number) => {
      for (const entry of readEntries(path.resolve(root, directory))) {
        const entryPath = path.join(directory, entry.name);
        const result = withFileTypes ? entry : entryPath;
        if (matchesExclude ? matchesExclude(entryPath) : (exclude as (entry: unknown) => boolean)(result)) continue;
        if (isMatch(entryPath)) matches.set(entryPath, result);
        if (entry.isDirectory() && remainingDepth > 1) visit(entryPath, remainingDepth - 1);
      }
    };
    visit(glob ? base : path.dirname(base), glob.includes("**") ? Number.POSITIVE_INFINITY : glob.split("/").length);
  }
  return [...matches.values()];
}

Object.assign(fs, {
  globSync,
  glob(patterns: string | string[], ...args: unknown[]): void {
    const options = args.length > 1 ? (args[0] as GlobOptions) : undefined;
    process.nextTick(args.at(-1) as () => void, null, globSync(patterns, options));
  },
});
Object.assign(fsPromises, {
  async *glob(patterns: string | string[], options?: GlobOptions) {
    yield* globSync(patterns, options);
  },
});
