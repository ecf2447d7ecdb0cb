// The start of every bundle. It gives each bundled module the location that it has in the package.
import { createRequire as __toolpenCreateRequire } from "node:module";
import { fileURLToPath as __toolpenFileUrlToPath, pathToFileURL as __toolpenPathToFileUrl } from "node:url";

/** @typedef {{ exports: unknown, filename?: string }} CommonJsModule */

// biome-ignore lint/correctness/noUnusedVariables: esbuild's output calls it for builtins.
const require = __toolpenCreateRequire("/toolpen/package/bundle.mjs");

class __ToolpenModule {
  /** @type {CommonJsModule | undefined} */
  static main;
  /**
   * The bundled modules that may be loaded by a computed path.
   * @type {Map<string, { import(): Promise<unknown>, require?(): unknown }>}
   */
  static table = new Map();
  /** @type {NodeJS.Require | undefined} */
  #require;
  /** @type {{ url: string, resolve(specifier: string): string } | undefined} */
  #meta;

  /** @param {string} filename */
  constructor(filename) {
    this.filename = filename;
    this.dirname = filename.slice(0, filename.lastIndexOf("/"));
  }

  /** @type {Map<() => unknown, () => unknown>} */
  static #awaitedImports = new Map();

  /**
   * Runs the initializer `imported`, unless it is waiting for `importer`, directly or through other modules.
   * @param {() => unknown} importer
   * @param {() => unknown} imported
   */
  static async awaitImport(importer, imported) {
    const awaitedImports = __ToolpenModule.#awaitedImports;
    /** @type {(() => unknown) | undefined} */
    let waiter = imported;
    for (; waiter; waiter = awaitedImports.get(waiter)) {
      if (waiter === importer) return;
    }
    awaitedImports.set(importer, imported);
    try {
      await imported();
    } finally {
      awaitedImports.delete(importer);
    }
  }

  /**
   * Records the file that `node` would have been started with.
   * @param {string} filename
   */
  static setEntry(filename) {
    process.argv[1] = filename;
    __ToolpenModule.main = new __ToolpenModule(filename).#addModuleFields({ exports: {} }, null);
  }

  get meta() {
    if (!this.#meta) {
      const { dirname, filename } = this;
      const url = __toolpenPathToFileUrl(filename).href;
      const resolve = (/** @type {string} */ specifier) => import.meta.resolve(specifier, url);
      this.#meta = Object.assign(Object.create(null), { dirname, filename, main: this.#isEntry(), resolve, url });
    }
    return /** @type {{ url: string, resolve(specifier: string): string }} */ (this.#meta);
  }

  get require() {
    if (!this.#require) {
      const requireFile = __toolpenCreateRequire(this.filename);
      const require = (/** @type {string} */ specifier) => {
        const { table } = __ToolpenModule;
        const bundled = table.size > 0 ? table.get(requireFile.resolve(specifier)) : undefined;
        return bundled?.require ? bundled.require() : requireFile(specifier);
      };
      const main = { get: () => __ToolpenModule.main, enumerable: true, configurable: true };
      this.#require = Object.defineProperty(Object.assign(require, requireFile), "main", main);
    }
    return this.#require;
  }

  set require(replacement) {
    this.#require = replacement;
  }

  /**
   * @param {unknown} specifier
   * @param {ImportCallOptions} [options]
   */
  async import(specifier, options) {
    const url = this.meta.resolve(String(specifier));
    const bundled = /^file:[^?#]*$/.test(url) ? __ToolpenModule.table.get(__toolpenFileUrlToPath(url)) : undefined;
    return bundled ? bundled.import() : import(url, options);
  }

  /**
   * Completes the `module` object that esbuild creates, which has only `exports`.
   * @param {unknown} module
   */
  initialize(module) {
    if (typeof module === "object" && module !== null && "exports" in module) {
      this.#addModuleFields(module, this.#isEntry() ? null : __ToolpenModule.main);
      if (this.#isEntry()) __ToolpenModule.main = module;
    }
  }

  #isEntry() {
    return this.filename === __ToolpenModule.main?.filename;
  }

  /**
   * @param {CommonJsModule} module
   * @param {CommonJsModule | null | undefined} parent
   */
  #addModuleFields(module, parent) {
    const { dirname, filename } = this;
    const directories = dirname.split("/").map((_, index, names) => names.slice(0, names.length - index).join("/"));
    const paths = directories.filter((path) => !path.endsWith("/node_modules")).map((path) => `${path}/node_modules`);
    const require = (/** @type {string} */ specifier) => this.require(specifier);
    const id = parent ? filename : ".";
    return Object.assign(module, { id, path: dirname, filename, parent, children: [], paths, require });
  }
}
