// Reads package.json files, and applies their `exports` and `imports` maps.

import { readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { createError } from "../errors.ts";

type Target = string | null | Target[] | { [key: string]: Target };

export interface Package {
  directory: string;
  name?: string;
  type?: string;
  main?: string;
  exports?: Target;
  imports?: Record<string, Target>;
}

const packages = new Map<string, Package | undefined>();

/** Returns false for a path that cannot be examined too, as Node's resolver does. */
export function isFile(path: string): boolean {
  try {
    return statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;
  } catch {
    return false;
  }
}

/** Reads a UTF-8 file without its byte order mark. */
export function readText(path: string): string {
  const text = readFileSync(path, "utf8");
  return text.startsWith("\uFEFF") ? text.slice(1) : text;
}

export function readPackage(directory: string): Package | undefined {
  if (!packages.has(directory)) {
    const path = join(directory, "package.json");
    packages.set(directory, isFile(path) ? { ...JSON.parse(readText(path)), directory } : undefined);
  }
  return packages.get(directory);
}

/** Returns `directory` and its ancestors, nearest first. Inside `/toolpen/package` nothing above it is included. */
export function listAncestors(directory: string): string[] {
  const parent = dirname(directory);
  return parent === directory || parent === "/toolpen" ? [directory] : [directory, ...listAncestors(parent)];
}

export function findEnclosingPackage(directory: string): Package | undefined {
  return listAncestors(directory).values().map(readPackage).find(Boolean);
}

/** Returns the path that the `exports` of `owner` give for `subpath`, such as `.` or `./name`. */
export function resolveExport(owner: Package, subpath: string, conditions: string[]): string {
  const { exports = null } = owner;
  const isSubpathMap = Object.keys(exports ?? {}).some((key) => key.startsWith("."));
  const target = matchSubpath(
    isSubpathMap ? (exports as Record<string, Target>) : { ".": exports },
    subpath,
    conditions,
  );
  if (target?.startsWith("./")) return join(owner.directory, target);
  const message = `Package subpath '${subpath}' is not defined by "exports" in ${owner.directory}/package.json`;
  throw createError("ERR_PACKAGE_PATH_NOT_EXPORTED", message);
}

/** Returns the path or package specifier that `specifier`, which starts with `#`, stands for in `directory`. */
export function resolveImport(specifier: string, directory: string, conditions: string[]): string {
  const owner = findEnclosingPackage(directory);
  const target = matchSubpath(owner?.imports ?? {}, specifier, conditions);
  if (owner && target) return target.startsWith("./") ? join(owner.directory, target) : target;
  const message = `Package import specifier "${specifier}" is not defined, imported from ${directory}`;
  throw createError("ERR_PACKAGE_IMPORT_NOT_DEFINED", message, TypeError);
}

function matchSubpath(map: Record<string, Target>, subpath: string, conditions: string[]): string | null | undefined {
  if (Object.hasOwn(map, subpath)) return selectTarget(map[subpath], conditions);
  const patterns = Object.keys(map).filter((key) => key.includes("*"));
  patterns.sort((left, right) => right.indexOf("*") - left.indexOf("*") || right.length - left.length);
  for (const pattern of patterns) {
    const [prefix, suffix] = pattern.split("*");
    if (subpath.length < pattern.length || !subpath.startsWith(prefix) || !subpath.endsWith(suffix)) continue;
    const wildcard = subpath.slice(prefix.length, subpath.length - suffix.length);
    return selectTarget(map[pattern], conditions)?.replaceAll("*", () => wildcard);
  }
  return undefined;
}

/** Returns `null` for an excluded subpath, and `undefined` if no condition matches. */
function selectTarget(target: Target, conditions: string[]): string | null | undefined {
  if (typeof target === "string" || target === null) return target;
  for (const [condition, candidate] of Object.entries(target)) {
    if (!Array.isArray(target) && condition !== "default" && !conditions.includes(condition)) continue;
    const selected = selectTarget(candidate, conditions);
    if (selected !== undefined) return selected;
  }
  return undefined;
}
