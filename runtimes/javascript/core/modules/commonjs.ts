// `node:module`, and `require` for the files that are not in the bundle.

import { dirname, extname } from "node:path";
import { fileURLToPath } from "node:url";
import { defineBuiltin, getBuiltin, isBuiltin, listBuiltins } from "../builtins.ts";
import { createArgumentTypeError, createError } from "../errors.ts";
import { reportUnsupported } from "../host.ts";
import { evaluateModuleSync, evaluateScript } from "./engine.ts";
import { findEnclosingPackage, readText } from "./packages.ts";
import { listModuleDirectories, resolveSpecifier } from "./resolution.ts";

type Require = (specifier: string) => unknown;
type Wrapper = (exports: unknown, require: Require, module: Module, filename: string, directory: string) => void;
type ResolveOptions = { paths?: string[] };

let importerCount = 0;

export class Module {
  static readonly Module = Module;
  static _cache: Record<string, Module | undefined> = Object.create(null);
  static readonly globalPaths: string[] = [];
  static _extensions: Record<string, (module: Module, filename: string) => void> = {
    ".js": (module, filename) => module._compile(readText(filename), filename),
    ".json"(module, filename) {
      module.exports = JSON.parse(readText(filename));
    },
    ".node": (module, filename) => process.dlopen(module, filename),
  };

  id: string;
  path: string;
  exports: unknown = {};
  filename: string;
  loaded = false;
  children: Module[] = [];
  paths: string[];
  parent: Module | undefined;

  constructor(id = "", parent?: Module) {
    this.id = id;
    this.path = dirname(id);
    this.filename = id;
    this.paths = listModuleDirectories(this.path);
    this.parent = parent;
    parent?.children.push(this);
  }

  // These are properties, because only enumerable ones become named exports.
  static isBuiltin = isBuiltin;
  static _nodeModulePaths = listModuleDirectories;
  static wrap = (source: string) => `(function (exports, require, module, __filename, __dirname) { ${source}\n});`;
  static createRequire = (filename: string | URL): Require => {
    const path = typeof filename === "string" && filename.startsWith("/") ? filename : fileURLToPath(filename);
    return createRequireFunction(new Module(path.endsWith("/") ? `${path}noop.js` : path));
  };

  static _resolveFilename = (specifier: string, parent?: Module, _isMain = false, options?: ResolveOptions): string => {
    for (const directory of options?.paths ?? [parent?.filename ? dirname(parent.filename) : process.cwd()]) {
      const filename = resolveSpecifier(specifier, directory, "require");
      if (filename !== undefined) return filename;
    }
    if (specifier.endsWith(".node")) reportUnsupported("native-code", specifier);
    const message = `Cannot find module '${specifier}'\nRequire stack:\n- ${parent?.filename}`;
    throw Object.assign(createError("MODULE_NOT_FOUND", message), { requireStack: [parent?.filename] });
  };

  static _load = (specifier: string, parent?: Module): unknown => {
    if (isBuiltin(specifier)) return getBuiltin(specifier);
    const filename = Module._resolveFilename(specifier, parent);
    if (!filename.startsWith("/")) return getBuiltin(filename);
    const cached = Module._cache[filename];
    if (cached !== undefined) return cached.exports;
    const module = new Module(filename, parent);
    Module._cache[filename] = module;
    try {
      module.load(filename);
    } catch (error) {
      delete Module._cache[filename];
      throw error;
    }
    return module.exports;
  };

  load(filename: string): void {
    (Module._extensions[extname(filename)] ?? Module._extensions[".js"])(this, filename);
    this.loaded = true;
  }

  require(specifier: string): unknown {
    if (typeof specifier !== "string") throw createArgumentTypeError("id", "string", specifier);
    return Module._load(specifier, this);
  }

  _compile(source: string, filename: string): void {
    const wrapper = compileCommonJs(source, filename);
    if (wrapper === undefined) this.exports = requireEsModule(filename);
    else wrapper.call(this.exports, this.exports, createRequireFunction(this), this, filename, dirname(filename));
  }
}

/** Returns `undefined` for an ES module, which its extension, its package or its syntax identifies. */
export function compileCommonJs(source: string, filename: string): Wrapper | undefined {
  const type = filename.endsWith(".cjs") ? "commonjs" : findEnclosingPackage(dirname(filename))?.type;
  if (filename.endsWith(".mjs") || type === "module") return undefined;
  try {
    return evaluateScript(Module.wrap(source.replace(/^#!/, "//")), filename) as Wrapper;
  } catch (error) {
    if (error instanceof SyntaxError && type === undefined) return undefined;
    throw error;
  }
}

function requireEsModule(filename: string): unknown {
  const source = `export * as namespace from ${JSON.stringify(filename)};`;
  const namespace = evaluateModuleSync(source, `require:${++importerCount}`)?.namespace as Record<string, unknown>;
  if (namespace === undefined) {
    throw createError(
      "ERR_REQUIRE_ASYNC_MODULE",
      `${filename} uses top-level await. Use import() instead of require().`,
    );
  }
  if ("module.exports" in namespace) return namespace["module.exports"];
  return "default" in namespace ? { ...namespace, __esModule: true } : namespace;
}

function createRequireFunction(module: Module): Require {
  const resolve = (specifier: string, options?: ResolveOptions) =>
    Module._resolveFilename(specifier, module, false, options);
  resolve.paths = (specifier: string) => (isBuiltin(specifier) ? null : module.paths);
  const require = (specifier: string) => module.require(specifier);
  return Object.assign(require, { resolve, main: undefined, cache: Module._cache, extensions: Module._extensions });
}

function createUnsupportedFunction(name: string): () => never {
  return () => {
    reportUnsupported("api", name);
    throw createError(
      "ERR_FEATURE_UNAVAILABLE_ON_PLATFORM",
      `${name} is not available in toolpen's JavaScript runtime`,
    );
  };
}

const compileCacheStatus = { FAILED: 0, ENABLED: 1, ALREADY_ENABLED: 2, DISABLED: 3 };
Object.assign(Module, {
  constants: { compileCacheStatus },
  enableCompileCache: () => ({ status: compileCacheStatus.DISABLED }),
  flushCompileCache: () => undefined,
  getCompileCacheDir: () => undefined,
  // The runtime loads no source maps.
  findSourceMap: () => undefined,
  getSourceMapsSupport: () => ({ enabled: false, nodeModules: false, generatedCode: false }),
  setSourceMapsSupport() {},
  // A module's named exports are fixed when it is first imported.
  syncBuiltinESMExports: () => undefined,
});
for (const name of ["findPackageJSON", "register", "registerHooks", "runMain", "SourceMap", "stripTypeScriptTypes"]) {
  Object.assign(Module, { [name]: createUnsupportedFunction(`module.${name}`) });
}
Object.defineProperty(Module, "builtinModules", { enumerable: true, get: listBuiltins });
defineBuiltin("module", () => Module);
