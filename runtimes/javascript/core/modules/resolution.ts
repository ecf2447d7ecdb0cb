// Node's algorithm that maps a specifier to a file. `import` also gets the extension search of `require`.

import { basename, join, resolve } from "node:path";
import { isBuiltin } from "../builtins.ts";
import { findEnclosingPackage, isFile, listAncestors, readPackage, resolveExport, resolveImport } from "./packages.ts";

const EXTENSIONS = [".js", ".json", ".node"];

/** Returns an absolute path, the specifier of a built-in module, or `undefined` if there is no such module. */
export function resolveSpecifier(specifier: string, directory: string, kind: "import" | "require"): string | undefined {
  if (isBuiltin(specifier) || specifier.startsWith("node:")) return specifier;
  if (/^(\/|\.\.?(\/|$))/.test(specifier)) return resolvePath(resolve(directory, specifier));
  const conditions = ["node", "module-sync", kind];
  if (specifier.startsWith("#"))
    return resolveSpecifier(resolveImport(specifier, directory, conditions), directory, kind);

  const packageName = specifier.split("/", specifier.startsWith("@") ? 2 : 1).join("/");
  const subpath = `.${specifier.slice(packageName.length)}`;
  const enclosingPackage = findEnclosingPackage(directory);
  if (enclosingPackage?.name === packageName && enclosingPackage.exports) {
    return resolveFile(resolveExport(enclosingPackage, subpath, conditions));
  }
  for (const modulesDirectory of listModuleDirectories(directory)) {
    const dependency = readPackage(join(modulesDirectory, packageName));
    if (dependency?.exports) return resolveFile(resolveExport(dependency, subpath, conditions));
    const path = resolvePath(join(modulesDirectory, specifier));
    if (path !== undefined) return path;
  }
  return undefined;
}

export function listModuleDirectories(directory: string): string[] {
  const ancestors = listAncestors(directory).filter((ancestor) => basename(ancestor) !== "node_modules");
  return ancestors.map((ancestor) => join(ancestor, "node_modules"));
}

function resolvePath(path: string): string | undefined {
  return resolveFile(path) ?? resolveMain(path) ?? resolveFile(join(path, "index"));
}

function resolveMain(directory: string): string | undefined {
  const main = readPackage(directory)?.main;
  return main ? (resolveFile(resolve(directory, main)) ?? resolveFile(resolve(directory, main, "index"))) : undefined;
}

function resolveFile(path: string): string | undefined {
  return [path, ...EXTENSIONS.map((extension) => path + extension)].find(isFile);
}
