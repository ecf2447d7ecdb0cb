/** `http.Agent` and `https.Agent`. They only hold options, since the host pools the connections. */

import { EventEmitter } from "node:events";
import type { AgentOptions } from "node:https";
import { createUnsupportedFunction } from "../errors.ts";
import { connect } from "../net/socket.ts";
import { connectTls } from "../net/tls-socket.ts";

export interface Agent {
  options?: AgentOptions;
  defaultPort?: number;
}

type AgentConstructor = new (options?: AgentOptions) => Agent;

/** Returns a function, not a class, because packages call `Agent.call(this)` and `Agent()`. */
function createAgentConstructor(Parent: new () => object, protocol: string, defaultPort: number): AgentConstructor {
  function Agent(this: object | undefined, options: AgentOptions = {}): object {
    if (!(this instanceof EventEmitter)) return Reflect.construct(Agent, [options]);
    Reflect.apply(EventEmitter, this, []);
    return Object.assign(this, {
      defaultPort,
      protocol,
      options: { ...options },
      requests: {},
      sockets: {},
      freeSockets: {},
      keepAlive: options?.keepAlive ?? false,
      keepAliveMsecs: options?.keepAliveMsecs ?? 1000,
      maxSockets: options?.maxSockets ?? Number.POSITIVE_INFINITY,
      maxFreeSockets: options?.maxFreeSockets ?? 256,
      maxTotalSockets: options?.maxTotalSockets ?? Number.POSITIVE_INFINITY,
      scheduling: options?.scheduling ?? "lifo",
      totalSocketCount: 0,
    });
  }
  Object.setPrototypeOf(Agent.prototype, Parent.prototype);
  return Object.setPrototypeOf(Agent, Parent);
}

export const HttpAgent = createAgentConstructor(EventEmitter, "http:", 80);
export const HttpsAgent = createAgentConstructor(HttpAgent, "https:", 443);

Object.assign(HttpAgent, { defaultMaxSockets: Number.POSITIVE_INFINITY });
Object.assign(HttpAgent.prototype, {
  addRequest: createUnsupportedFunction("http.Agent.addRequest"),
  createSocket: createUnsupportedFunction("http.Agent.createSocket"),
  createConnection: connect,
  getName: (options: AgentOptions = {}) => `${options.host || "localhost"}:${options.port ?? ""}:`,
  destroy() {},
});
Object.assign(HttpsAgent.prototype, { createConnection: connectTls });
