/** `WebAssembly`. The runtime is itself WebAssembly, and cannot compile more. */

import { nonFatalReasons } from "../../core/index.ts";
import { createUnsupportedError, createUnsupportedFunctions } from "../errors.ts";
import { defineHidden } from "../properties.ts";

/** Some packages start to compile when they load, and await the result only if they come to need it. */
function markNonFatal<T extends Error>(error: T): T {
  nonFatalReasons.add(error);
  return error;
}

/** Emscripten replaces the error of a failed compilation with this one. */
class RuntimeError extends Error {
  constructor(message?: string) {
    super(message);
    markNonFatal(this);
  }
}

const asyncFunctions = ["compile", "compileStreaming", "instantiate", "instantiateStreaming"].map((name) => [
  name,
  () => Promise.reject(markNonFatal(createUnsupportedError(`WebAssembly.${name}`, "native-code"))),
]);

defineHidden(globalThis, {
  WebAssembly: {
    ...Object.fromEntries(asyncFunctions),
    ...createUnsupportedFunctions("WebAssembly", "Exception Global Instance Memory Module Table Tag", "native-code"),
    // Packages call it to detect features.
    validate: () => false,
    CompileError: class CompileError extends Error {},
    LinkError: class LinkError extends Error {},
    RuntimeError,
  },
});
