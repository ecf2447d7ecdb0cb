// The loader behind `import`. A module's name is its path, its URL if that has a query, or `builtin:NAME`.

import { dirname, extname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { getBuiltin } from "../builtins.ts";
import { createError } from "../errors.ts";
import { compileCommonJs, Module } from "./commonjs.ts";
import type { ModuleHooks } from "./engine.ts";
import { readText } from "./packages.ts";
import { resolveSpecifier } from "./resolution.ts";

/** The engine already has modules named `node:NAME`, from wasm-rquickjs. */
const BUILTIN_PREFIX = "builtin:";

export function createModuleHooks(entryPath: string): ModuleHooks {
  // Code from `eval` or a data: URL has no path of its own.
  const resolve = (specifier: string, parentName: string) => resolveModule(specifier, getPath(parentName) ?? entryPath);
  return {
    resolve,
    load: loadModule,
    initializeImportMeta(meta, name) {
      const filename = getPath(name);
      Object.assign(meta, filename && { dirname: dirname(filename), filename }, {
        main: name === entryPath,
        resolve(specifier: string, parent: string | URL = getUrl(name)): string {
          const isPath = /^\.{0,2}\//.test(specifier);
          return isPath ? new URL(specifier, parent).href : getUrl(resolve(specifier, String(parent)));
        },
        url: getUrl(name),
      });
    },
  };
}

function getPath(name: string): string | undefined {
  if (name.startsWith("file:")) return fileURLToPath(name);
  return name.startsWith("/") ? name : undefined;
}

function getUrl(name: string): string {
  return name.startsWith("/") ? pathToFileURL(name).href : name.replace(/^builtin:/, "node:");
}

function resolveModule(specifier: string, parentPath: string): string {
  if (specifier.startsWith("data:")) return specifier;
  const [, location, query] = /^(.[^?#]*)(.*)$/s.exec(specifier) ?? ["", "", ""];
  const resolved = resolveSpecifier(getPath(location) ?? location, dirname(parentPath), "import");
  if (resolved === undefined) {
    throw createError("ERR_MODULE_NOT_FOUND", `Cannot find module '${specifier}' imported from ${parentPath}`);
  }
  if (!resolved.startsWith("/")) return BUILTIN_PREFIX + resolved.replace(/^node:/, "");
  return query === "" ? resolved : getUrl(resolved) + query;
}

function loadModule(name: string): string | unknown[] {
  if (name.startsWith(BUILTIN_PREFIX)) return listExports(getBuiltin(getUrl(name)));
  const path = getPath(name);
  if (path === undefined) return decodeDataUrl(name);
  if (extname(path) === ".json") return ["default", Module._load(path)];
  const source = extname(path) === ".node" ? "" : readText(path);
  return compileCommonJs(source, path) === undefined ? source : listExports(Module._load(path));
}

function listExports(moduleExports: unknown): unknown[] {
  const exports = ["default", moduleExports];
  if (Object(moduleExports) !== moduleExports) return exports;
  for (const name of Object.keys(moduleExports as object)) {
    if (name !== "default") exports.push(name, (moduleExports as Record<string, unknown>)[name]);
  }
  return exports;
}

function decodeDataUrl(url: string): string {
  const separatorIndex = url.indexOf(",");
  const body = decodeURIComponent(url.slice(separatorIndex + 1));
  return url.slice(0, separatorIndex).endsWith(";base64") ? Buffer.from(body, "base64").toString() : body;
}
