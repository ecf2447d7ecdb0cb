/** Adds the remaining globals of Node 26, and removes those that Node lacks. */

import { Blob, File } from "node:buffer";
import url from "node:url";
import { loadLibrary } from "../../core/index.ts";
import { createUnsupportedFunction } from "../errors.ts";
import { defineHidden } from "../properties.ts";

class Navigator {
  hardwareConcurrency = 1;
  language = "en-US";
  languages = ["en-US"];
  platform = "linux";
  userAgent = `Node.js/${Number.parseInt(process.versions.node, 10)}`;
}

class QuotaExceededError extends DOMException {
  quota: number | null;
  requested: number | null;

  constructor(message?: string, options: { quota?: number; requested?: number } = {}) {
    super(message, "QuotaExceededError");
    this.quota = options.quota ?? null;
    this.requested = options.requested ?? null;
  }
}

/** A function, so that `node:url` can export it without loading the implementation. */
function URLPattern(...args: unknown[]): object {
  const Implementation = loadLibrary<typeof import("../lib/url-pattern.ts")>("url-pattern").URLPattern;
  Object.setPrototypeOf(Implementation.prototype, URLPattern.prototype);
  return Reflect.construct(Implementation, args);
}

const { abort } = AbortController.prototype;
Object.setPrototypeOf(AbortSignal.prototype, EventTarget.prototype);
// The crate's abort reasons have other messages than Node's.
defineHidden(AbortController.prototype, {
  abort(this: AbortController, reason: unknown = new DOMException("This operation was aborted", "AbortError")) {
    abort.call(this, reason);
  },
});

defineHidden(AbortSignal, {
  timeout(milliseconds: number): AbortSignal {
    const controller = new AbortController();
    const abortWithTimeout = () =>
      controller.abort(new DOMException("The operation was aborted due to timeout", "TimeoutError"));
    setTimeout(abortWithTimeout, milliseconds).unref();
    return controller.signal;
  },
});

// Packages detect browsers and other runtimes by these names.
for (const name of ["XMLHttpRequest", "self", "worker_threads", "InternalError"]) {
  Reflect.deleteProperty(globalThis, name);
}

defineHidden(globalThis, {
  Blob,
  File,
  Navigator,
  QuotaExceededError,
  URLPattern,
  Storage: createUnsupportedFunction("Storage"),
});
Object.assign(globalThis, { navigator: new Navigator() });
// `localStorage` is undefined in Node too, unless a command-line option names its file.
defineHidden(globalThis, { localStorage: undefined, sessionStorage: undefined });
Object.assign(url, { URLPattern });
