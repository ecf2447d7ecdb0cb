/** `node:http`, `node:https` and `node:http2`. */

import http from "node:http";
import { defineBuiltin } from "../../core/index.ts";
import { createError, createUnsupportedFunctions } from "../errors.ts";
import { createServer, Server } from "../net/server.ts";
import { type Agent, HttpAgent, HttpsAgent } from "./agent.ts";
import { ClientRequest, normalizeRequestArguments } from "./client-request.ts";
import { IncomingMessage } from "./incoming-message.ts";

function createClientFunctions(protocol: string, getGlobalAgent: () => Agent) {
  function request(...args: unknown[]): ClientRequest {
    const [options, listener] = normalizeRequestArguments(args);
    // With an agent, its protocol counts. Packages pass an HTTPS agent to `http.request`.
    const isAllowed = options.agent ? /^https?:$/.test(options.protocol ?? "") : options.protocol === protocol;
    if (options.protocol && !isAllowed) {
      const message = `Protocol "${options.protocol}" not supported. Expected "${protocol}"`;
      throw createError("ERR_INVALID_PROTOCOL", message, TypeError);
    }
    return new ClientRequest(
      { ...options, protocol: options.protocol || protocol, _defaultAgent: getGlobalAgent() },
      listener,
    );
  }
  return { request, get: (...args: unknown[]) => request(...args).end() };
}

function isAccepted(validate: () => void): boolean {
  try {
    validate();
    return true;
  } catch {
    return false;
  }
}

Object.assign(http, {
  Agent: HttpAgent,
  ClientRequest,
  IncomingMessage,
  Server,
  createServer,
  globalAgent: new HttpAgent({ keepAlive: true }),
  ...createClientFunctions("http:", () => http.globalAgent as Agent),
  isValidHeaderName: (name: string) => isAccepted(() => http.validateHeaderName(name)),
  isValidHeaderValue: (value: string) => isAccepted(() => http.validateHeaderValue("name", value)),
  // The host parses responses and applies its own proxy settings.
  setMaxIdleHTTPParsers() {},
  setGlobalProxyFromEnv: () => () => {},
  ...createUnsupportedFunctions("http", "websocketMask websocketUnmask"),
});

const https = {
  Agent: HttpsAgent,
  Server,
  createServer,
  globalAgent: new HttpsAgent({ keepAlive: true }),
  ...createClientFunctions("https:", (): Agent => https.globalAgent),
};
defineBuiltin("https", () => https);

/** Packages destructure these constants when they load, even if they never use HTTP/2. */
function createHttp2Constants(): Record<string, string | number> {
  const toConstantName = (text: string) => text.replace(":", "").replace(/\W+/g, "_").toUpperCase();
  const headers = `:authority :method :path :protocol :scheme :status accept accept-encoding authorization connection
    content-encoding content-length content-type cookie host location set-cookie te user-agent`;
  const errors = `NO_ERROR PROTOCOL_ERROR INTERNAL_ERROR FLOW_CONTROL_ERROR SETTINGS_TIMEOUT STREAM_CLOSED FRAME_SIZE_ERROR
    REFUSED_STREAM CANCEL COMPRESSION_ERROR CONNECT_ERROR ENHANCE_YOUR_CALM INADEQUATE_SECURITY HTTP_1_1_REQUIRED`;
  return Object.fromEntries([
    ...headers.split(/\s+/).map((name) => [`HTTP2_HEADER_${toConstantName(name)}`, name]),
    ...errors.split(/\s+/).map((name, code) => [`NGHTTP2_${name}`, code]),
    ...http.METHODS.map((method) => [`HTTP2_METHOD_${toConstantName(method)}`, method]),
    ...Object.entries(http.STATUS_CODES).map(([code, text = ""]) => [
      `HTTP_STATUS_${toConstantName(text)}`,
      Number(code),
    ]),
  ]);
}

defineBuiltin("http2", () => ({
  constants: createHttp2Constants(),
  sensitiveHeaders: Symbol("sensitiveHeaders"),
  createServer,
  createSecureServer: createServer,
  ...createUnsupportedFunctions("http2", "connect getDefaultSettings getPackedSettings getUnpackedSettings"),
  ...createUnsupportedFunctions("http2", "performServerHandshake Http2ServerRequest Http2ServerResponse"),
}));
