// The properties of `process` that come from the command line and the environment.

import { constants } from "node:os";
import { getBuiltin, isBuiltin } from "./builtins.ts";
import { exitImmediately } from "./exit.ts";
import { getBinding } from "./host.ts";

const EXECUTABLE_PATH = "/usr/bin/node";

export const { getArguments, getEnvironment } = getBinding<{
  getArguments: () => string[];
  getEnvironment: () => [string, string][];
}>("process");

/** Replaces the snapshot's arguments, environment and working directory. */
export function refreshProcess(scriptArguments: string[]): void {
  const refresh = Reflect.get(process, Symbol.for("__wasm_rquickjs_refresh_process_state"));
  refresh([EXECUTABLE_PATH, ...scriptArguments], Object.fromEntries(getEnvironment()));
}

Object.assign(process, {
  abort: () => exitImmediately(128 + constants.signals.SIGABRT),
  execPath: EXECUTABLE_PATH,
  getBuiltinModule: (name: string) => (isBuiltin(name) ? getBuiltin(name) : undefined),
});
