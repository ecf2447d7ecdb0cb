// The bundle's entry. Its top level runs when the snapshot is taken, and its default export at each start.

import "./builtins.ts";
import "./ticks.ts";
import "./timer-modules.ts";
import "./async-hooks.ts";
import "./buffer.ts";
import "./events.ts";
import "./paths.ts";
import "./files.ts";
import "./stdio.ts";
import "./stdio-descriptors.ts";
import "./process.ts";
import "./vm-timeout.ts";
import "./modules/commonjs.ts";
import "./sqlite/index.ts";
import "../node/index.ts";
import { loadTemplateModules } from "./builtins.ts";
import { runCommandLine } from "./command-line.ts";
import { discardTicks } from "./ticks.ts";

loadTemplateModules();
discardTicks();

// wasm-rquickjs defines these globals, which Node.js does not have. Its modules still need the hidden ones.
for (const name of ["buffer", "gc"]) Reflect.deleteProperty(globalThis, name);
for (const name of Object.keys(globalThis).filter((name) => name.startsWith("__") || name === "require")) {
  Reflect.defineProperty(globalThis, name, { enumerable: false });
}

export default runCommandLine;
