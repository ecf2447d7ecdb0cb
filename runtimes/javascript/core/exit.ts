// Ends the process: `process.exit` and uncaught exceptions.

import { inspect } from "node:util";
import { createArgumentTypeError } from "./errors.ts";
import { getBinding } from "./host.ts";

const EXCEPTION_HANDLER_FAILURE_STATUS = 7;

export const { exit: exitImmediately } = getBinding<{ exit: (status: number) => never }>("process");
const { writeOutput } = getBinding<{ writeOutput: (descriptor: number, text: string) => boolean }>("stdio");

const internalProcess = process as NodeJS.Process & { _exiting: boolean; reallyExit: (status: number) => never };
const emitter: NodeJS.EventEmitter = process;
let captureCallback: ((error: unknown) => void) | null = null;

export function exit(status?: number | string | null): never {
  if (status !== undefined) {
    if (status !== null && !Number.isInteger(Number(status))) throw createArgumentTypeError("code", "number", status);
    process.exitCode = status;
  }
  if (!internalProcess._exiting) {
    internalProcess._exiting = true;
    emitter.emit("exit", Number(process.exitCode ?? 0));
  }
  return internalProcess.reallyExit(Number(process.exitCode ?? 0));
}

/** Passes `error` to the process's handlers. Without any, it prints the error and exits. */
export function handleUncaughtError(error: unknown, origin = "uncaughtException"): void {
  try {
    emitter.emit("uncaughtExceptionMonitor", error, origin);
    if (captureCallback !== null) captureCallback(error);
    else if (!emitter.emit("uncaughtException", error, origin)) exitWithError(error);
  } catch (handlerError) {
    printError(handlerError);
    exitImmediately(EXCEPTION_HANDLER_FAILURE_STATUS);
  }
}

function exitWithError(error: unknown): never {
  printError(error);
  return exit(1);
}

function printError(error: unknown): void {
  writeOutput(2, `${typeof error === "string" ? error : inspect(error)}\n`);
}

Object.assign(process, {
  exit,
  exitCode: undefined,
  reallyExit: exitImmediately,
  hasUncaughtExceptionCaptureCallback: () => captureCallback !== null,
  setUncaughtExceptionCaptureCallback(callback: typeof captureCallback) {
    captureCallback = callback;
  },
});
// The modules of wasm-rquickjs report the errors of callbacks through this global.
Object.assign(globalThis, { __wasm_rquickjs_handleUncaughtError: (error: unknown) => handleUncaughtError(error) });
