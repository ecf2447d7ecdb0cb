// The commands `prepare` and `run`, which runtimes/README.md specifies.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { runEventLoop } from "./event-loop.ts";
import { exit, handleUncaughtError } from "./exit.ts";
import { runStartCallbacks } from "./host.ts";
import { compileFile, evaluateBytecodeFile, setModuleHooks } from "./modules/engine.ts";
import { createModuleHooks } from "./modules/esm.ts";
import { getArguments, refreshProcess } from "./process.ts";
import { writeOutput } from "./stdio.ts";
import { runTask } from "./ticks.ts";

const PACKAGE_DIRECTORY = "/toolpen/package";
const BYTECODE_PATH = "/toolpen/cache/bundle.bytecode";
const USAGE_ERROR_STATUS = 2;
const UNSETTLED_AWAIT_STATUS = 13;

export function runCommandLine(): never {
  const [, command, entry, ...scriptArguments] = getArguments();
  if ((command !== "prepare" && command !== "run") || entry === undefined) {
    writeOutput(2, "usage: javascript prepare ENTRY | javascript run ENTRY ARGS...\n");
    exit(USAGE_ERROR_STATUS);
  }
  const entryPath = join(PACKAGE_DIRECTORY, entry);
  refreshProcess([entryPath, ...scriptArguments]);
  if (command === "prepare") runTask(undefined, () => writeBytecode(entryPath));
  else runBundle(entryPath);
  return exit();
}

function writeBytecode(entryPath: string): void {
  // The compiler loads each static import, but bytecode records only its specifier.
  setModuleHooks({ resolve: (specifier) => `unlinked:${specifier}`, load: () => [], initializeImportMeta() {} });
  writeFileSync(BYTECODE_PATH, compileFile(entryPath, true));
}

function runBundle(entryPath: string): void {
  let isSettled = false;
  setModuleHooks(createModuleHooks(entryPath));
  runTask(undefined, async () => {
    try {
      runStartCallbacks();
      await evaluateBytecodeFile(BYTECODE_PATH);
    } catch (error) {
      handleUncaughtError(error);
    }
    isSettled = true;
  });
  runEventLoop();
  if (!isSettled && process.exitCode === undefined) {
    writeOutput(2, "Warning: Detected unsettled top-level await\n");
    process.exitCode = UNSETTLED_AWAIT_STATUS;
  }
}
