import fs from "node:fs";
import { createRequire } from "node:module";
import os from "node:os";
import path from "node:path";
import { pathToFileURL } from "node:url";

const EXPORTS = {
  ".": { import: "./main.mjs", require: "./main.cjs" },
  "./lib/*": "./lib/*.js",
  "./lib/private/*": null,
};

const FILES = {
  "package.json": JSON.stringify({ imports: { "#data": "./data.json" } }),
  "data.json": '\uFEFF{"value": 1}',
  "sloppy.js": "#!/usr/bin/env node\r\nwith ({ value: 2 }) exports.value = value;",
  "cycle/index.js": "exports.early = 1; exports.seen = require('./other').seen;",
  "cycle/other.js": "exports.seen = Object.keys(require('./'));",
  "detected.js": "import { sep } from 'path'; export const value = sep + import.meta.main;",
  "awaiting.mjs": "export const value = await import('mapped').then((module) => module.value);",
  "throwing.mjs": "throw Object.assign(new Error(), { code: 'THROWN' });",
  "node_modules/mapped/package.json": JSON.stringify({ exports: EXPORTS }),
  "node_modules/mapped/main.mjs": "export const value = 'import';",
  "node_modules/mapped/main.cjs": "exports.value = 'require';",
  "node_modules/mapped/lib/a/b.js": "exports.value = require('path').basename(__dirname);",
  "node_modules/mapped/lib/private/c.js": "",
  "node_modules/@scope/plain/package.json": JSON.stringify({ main: "lib" }),
  "node_modules/@scope/plain/lib/index.js": "exports.value = 'main';",
};

/** Loads files that the bundle does not contain. */
export async function dynamicModules() {
  const directory = fs.mkdtempSync(path.join(os.tmpdir(), "modules-"));
  for (const [name, contents] of Object.entries(FILES)) {
    fs.mkdirSync(path.dirname(path.join(directory, name)), { recursive: true });
    fs.writeFileSync(path.join(directory, name), contents);
  }
  const requireFile = createRequire(path.join(directory, "main.js"));
  const importFile = (name) => import(pathToFileURL(path.join(directory, name)).href);
  const results = {};
  const record = async (load, name) => {
    const outcome = Promise.try(load, name).then(({ value, seen }) => value ?? seen);
    results[`${load === importFile ? "import" : "require"} ${name}`] = await outcome.catch((error) => error.code);
  };
  for (const name of ["./data", "#data", "./sloppy", "./cycle", "./detected", "./missing", "node:missing"]) {
    await record(requireFile, name);
  }
  for (const name of ["mapped", "mapped/lib/a/b", "mapped/lib/private/c", "mapped/main.cjs", "@scope/plain"]) {
    await record(requireFile, name);
  }
  for (const name of ["sloppy.js", "detected.js", "awaiting.mjs", "throwing.mjs", "missing.js"]) {
    await record(importFile, name);
  }
  fs.rmSync(directory, { recursive: true });
  return results;
}
