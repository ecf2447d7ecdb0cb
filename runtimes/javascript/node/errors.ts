/** Errors in Node's format, and the errors of APIs that the sandbox lacks. */

import os from "node:os";
import { type CodedError, createError, reportUnsupported } from "../core/index.ts";

export { type CodedError, createArgumentTypeError, createError } from "../core/index.ts";

export type UnsupportedFeature = keyof typeof UNSUPPORTED_CAUSES;

const UNSUPPORTED_CAUSES = {
  subprocess: "toolpen's sandbox cannot start subprocesses",
  "native-code": "toolpen's sandbox cannot load native code or WebAssembly modules",
  thread: "toolpen's sandbox cannot start threads",
  "listening-socket": "toolpen's sandbox cannot listen on a socket",
  api: "not supported by toolpen's JavaScript runtime",
};

const RESOLVER_ERRNOS: Record<string, number> = { EAI_AGAIN: 3001, ENOTFOUND: 3008, ENOTIMP: 38 };

export function createAbortError(signal: AbortSignal): CodedError {
  const error = new Error("The operation was aborted", { cause: signal.reason });
  return Object.assign(error, { name: "AbortError", code: "ABORT_ERR" });
}

/** Returns an error such as `connect ECONNREFUSED 127.0.0.1:80`, where `target` is the last part. */
export function createSystemError(code: string, syscall: string, target = "", properties: object = {}): CodedError {
  const errno = -(RESOLVER_ERRNOS[code] ?? os.constants.errno[code as "EIO"]);
  return Object.assign(new Error(`${syscall} ${code} ${target}`.trimEnd()), { errno, code, syscall, ...properties });
}

/** Reports `name` to the host, and appends the cause to the message of `error`. */
export function markUnsupported<T extends Error>(error: T, feature: UnsupportedFeature, name: string): T {
  reportUnsupported(feature, name);
  error.message += `: ${UNSUPPORTED_CAUSES[feature]}`;
  return error;
}

export function createUnsupportedError(name: string, feature: UnsupportedFeature = "api"): CodedError {
  return markUnsupported(createError("ERR_FEATURE_UNAVAILABLE_ON_PLATFORM", name), feature, name);
}

/** Returns a function that throws when it is called or constructed. It can be subclassed. */
export function createUnsupportedFunction(name: string, feature: UnsupportedFeature = "api"): () => never {
  function throwUnsupported(): never {
    throw createUnsupportedError(name, feature);
  }
  return Object.defineProperty(throwUnsupported, "name", { value: name.split(".").at(-1) });
}

/** Returns an unsupported function for each of the space-separated `names`, which are members of `owner`. */
export function createUnsupportedFunctions(
  owner: string,
  names: string,
  feature: UnsupportedFeature = "api",
): Record<string, () => never> {
  const entries = names.split(" ").map((name) => [name, createUnsupportedFunction(`${owner}.${name}`, feature)]);
  return Object.fromEntries(entries);
}
