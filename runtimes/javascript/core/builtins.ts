// The registry of built-in modules. A module that is not defined here comes from wasm-rquickjs.

import { createError } from "./errors.ts";
import { setBundleRequire } from "./host.ts";

/** Without the `node:` prefix, these names refer to packages. */
const PREFIXED_NAMES = new Set(["sea", "sqlite", "test", "test/reporters"]);

const getTemplateModule = process.getBuiltinModule as (name: string) => object | undefined;
const factories = new Map<string, () => object>();
const instances = new Map<string, object>();

function stripPrefix(specifier: string): string {
  return specifier.startsWith("node:") ? specifier.slice(5) : specifier;
}

/** Adds or replaces the module `name`. `create` runs at its first use. */
export function defineBuiltin(name: string, create: () => object): void {
  factories.set(name, create);
  instances.delete(name);
}

export function getBuiltin<Exports = object>(specifier: string): Exports {
  const name = stripPrefix(specifier);
  let instance = instances.get(name);
  if (instance === undefined) {
    const create = factories.get(name);
    if (create === undefined) throw createError("ERR_UNKNOWN_BUILTIN_MODULE", `No such built-in module: ${specifier}`);
    instance = create();
    instances.set(name, instance);
  }
  return instance as Exports;
}

export function isBuiltin(specifier: string): boolean {
  return factories.has(stripPrefix(specifier)) && !PREFIXED_NAMES.has(specifier);
}

export function listBuiltins(): string[] {
  return [...factories.keys()].map((name) => (PREFIXED_NAMES.has(name) ? `node:${name}` : name)).sort();
}

// Loading this wraps the timer functions and `emit`, so it must happen before the core replaces those.
getTemplateModule("node:domain");

const templateFactories = new Map<string, () => object>();
const { builtinModules } = getTemplateModule("node:module") as { builtinModules: string[] };
for (const name of [...builtinModules.map(stripPrefix), "test"]) {
  const create = () => getTemplateModule(`node:${name}`) as object;
  templateFactories.set(name, create);
  factories.set(name, create);
}

/** Loads the modules of wasm-rquickjs that were not replaced. They need its module loader, which is replaced next. */
export function loadTemplateModules(): void {
  for (const [name, create] of templateFactories) {
    if (factories.get(name) === create && getBuiltin(name) === undefined) factories.delete(name);
  }
}

setBundleRequire(getBuiltin);
// The modules of wasm-rquickjs load each other through this global.
Object.assign(globalThis, { require: getBuiltin });
