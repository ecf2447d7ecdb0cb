/** The `undici` package and the globals that Node takes from it: `fetch`, its classes and `WebSocket`. */

import undici from "undici";
import symbols from "undici/lib/core/symbols.js";
import { defineBuiltin } from "../../core/index.ts";
import { createUnsupportedFunction } from "../errors.ts";
import { defineHidden } from "../properties.ts";
import { type DispatchOptions, dispatchThroughHost } from "./undici-dispatch.ts";

type Dispatcher = Record<symbol, unknown>;

const { fetch: fetchAsNode, FormData, Headers, Request, Response } = undici;
const { WebSocket, CloseEvent, ErrorEvent, MessageEvent } = undici;
const dispatchWithRedirects = undici.interceptors.redirect()((options: DispatchOptions, handler: object) =>
  dispatchThroughHost({ ...options, maxRedirections: 0 }, handler),
);

function dispatch(this: Dispatcher, requestOptions: DispatchOptions, handler: object): boolean {
  const optionsKey = Object.getOwnPropertySymbols(this).find((key) => key.description === "options");
  const { connect, socketPath, headersTimeout, bodyTimeout } = ((optionsKey && this[optionsKey]) ??
    {}) as DispatchOptions;
  const options = { connect, socketPath, headersTimeout, bodyTimeout, ...requestOptions };
  options.origin ??= this[symbols.kUrl] as URL;
  // Servers that depend on undici 7 or older pass `maxRedirections` and the handlers of that version.
  const send = options.maxRedirections ? dispatchWithRedirects : dispatchThroughHost;
  return send(options, undici.Dispatcher1Wrapper.wrapHandler(handler));
}

for (const name of "Agent Client EnvHttpProxyAgent Pool ProxyAgent RoundRobinPool Socks5ProxyAgent".split(" ")) {
  undici[name].prototype[symbols.kDispatch] = dispatch;
}

/** The package's `fetch` differs from Node's only in its default `User-Agent`. */
undici.fetch = async function fetch(input: string, init?: RequestInit) {
  const request = new Request(input, init);
  if (!request.headers.has("user-agent")) request.headers.set("user-agent", "undici");
  return fetchAsNode(request, { dispatcher: init?.dispatcher });
};

// The bundler renames classes whose names collide, and packages compare `constructor.name`.
for (const name of ["Agent", "Client", "FormData", "Headers", "Pool", "Request", "Response", "WebSocket"]) {
  Object.defineProperty(undici[name], "name", { value: name });
}

// Exports of undici 6 and older.
Object.assign(undici, { File, FileReader: createUnsupportedFunction("undici.FileReader") });
undici.createRedirectInterceptor = undici.interceptors.redirect;

defineBuiltin("undici", () => undici);
defineHidden(globalThis, { FormData, Headers, Request, Response, WebSocket, CloseEvent, ErrorEvent, MessageEvent });
Object.assign(globalThis, { fetch: fetchAsNode });
