/** `http.ClientRequest`. Whatever agent it is given, the host sends the request. */

import http, { type OutgoingHttpHeader } from "node:http";
import type { RequestOptions } from "node:https";
import { Writable } from "node:stream";
import { urlToHttpOptions } from "node:url";
import {
  createAbortError,
  createError,
  createSystemError,
  createUnsupportedError,
  markUnsupported,
} from "../errors.ts";
import type { Socket, StreamCallback } from "../net/socket.ts";
import type { Agent } from "./agent.ts";
import { HttpExchange, type RequestHead, type ResponseHead } from "./exchange.ts";
import { IncomingMessage, RequestSocket } from "./incoming-message.ts";
import { requestUpgrade } from "./upgrade.ts";

type ResponseListener = (response: IncomingMessage) => void;

const METHODS_WITHOUT_BODY = ["GET", "HEAD", "DELETE", "OPTIONS", "TRACE", "CONNECT"];

/** Merges the arguments `([url], [options], [listener])`. */
export function normalizeRequestArguments(args: unknown[]): [RequestOptions, ResponseListener | undefined] {
  const options: RequestOptions = {};
  for (const argument of args) {
    const isUrl = typeof argument === "string" || argument instanceof URL;
    if (typeof argument !== "function") Object.assign(options, isUrl ? urlToHttpOptions(new URL(argument)) : argument);
  }
  return [options, args.find((argument) => typeof argument === "function") as ResponseListener | undefined];
}

export class ClientRequest extends Writable {
  method: string;
  protocol: string;
  host: string;
  path: string;
  agent: Agent | undefined;
  socket: RequestSocket;
  res: IncomingMessage | null = null;
  aborted = false;
  headersSent = false;
  reusedSocket = false;
  #options: RequestOptions;
  #authority: string;
  #headers = new Map<string, [name: string, value: OutgoingHttpHeader]>();
  /** The length of a body that was passed to `end` in one piece. */
  #bodyLength: number | undefined;
  #exchange: HttpExchange | undefined;
  #upgradeSocket: Socket | undefined;

  constructor(...args: unknown[]) {
    super({ autoDestroy: false });
    const [options, listener] = normalizeRequestArguments(args);
    this.#options = options;
    this.agent = (options.agent || options._defaultAgent || http.globalAgent) as Agent;
    this.method = (options.method || "GET").toUpperCase();
    this.protocol = options.protocol || "http:";
    this.host = options.hostname || options.host || "localhost";
    this.path = options.path || "/";
    if (/[^\u0021-\u00ff]/.test(this.path)) {
      throw createError("ERR_UNESCAPED_CHARACTERS", "Request path contains unescaped characters", TypeError);
    }
    const defaultPort = this.protocol === "https:" ? 443 : 80;
    const port = Number(options.port || options.defaultPort || defaultPort);
    const host = /^[^[].*:.*:|^::/.test(this.host) ? `[${this.host}]` : this.host;
    this.#authority = port === defaultPort ? host : `${host}:${port}`;
    this.#setInitialHeaders(options);

    this.socket = new RequestSocket(this.protocol === "https:", (error) => this.destroy(error));
    this.socket.on("timeout", () => {
      this.emit("timeout");
      this.res?.emit("timeout");
    });
    const timeout = options.timeout ?? this.agent.options?.timeout;
    if (timeout) this.socket.setTimeout(timeout);
    if (listener) this.once("response", listener);
    if (options.signal) this.#destroyOnAbort(options.signal);
    process.nextTick(() => {
      if (this.destroyed) return;
      this.emit("socket", this.socket);
      // The host does not relay interim responses.
      if (this.hasHeader("expect")) this.emit("continue");
    });
  }

  #setInitialHeaders({ headers, auth, setHost }: RequestOptions): void {
    if (Array.isArray(headers)) {
      const items: string[] = headers.flat();
      for (let index = 0; index < items.length; index += 2)
        this.appendHeader(String(items[index]), items[index + 1] ?? "");
    } else {
      for (const [name, value] of Object.entries(headers ?? {})) this.setHeader(name, value as OutgoingHttpHeader);
    }
    if (setHost !== false && !this.hasHeader("host")) this.setHeader("Host", this.#authority);
    if (auth && !this.hasHeader("authorization")) {
      this.setHeader("Authorization", `Basic ${Buffer.from(auth).toString("base64")}`);
    }
  }

  #destroyOnAbort(signal: AbortSignal): void {
    const abort = () => this.destroy(createAbortError(signal));
    if (signal.aborted) process.nextTick(abort);
    signal.addEventListener("abort", abort);
    this.once("close", () => signal.removeEventListener("abort", abort));
  }

  get connection(): RequestSocket {
    return this.socket;
  }

  get finished(): boolean {
    return this.writableEnded;
  }

  #assertHeadersUnsent(action: string): void {
    if (!this.headersSent) return;
    throw createError("ERR_HTTP_HEADERS_SENT", `Cannot ${action} headers after they are sent to the client`);
  }

  setHeader(name: string, value: OutgoingHttpHeader): this {
    this.#assertHeadersUnsent("set");
    http.validateHeaderName(name);
    http.validateHeaderValue(name, value as string);
    this.#headers.set(name.toLowerCase(), [name, value]);
    return this;
  }

  setHeaders(headers: Iterable<[string, OutgoingHttpHeader]>): this {
    for (const [name, value] of headers) this.setHeader(name, value);
    return this;
  }

  appendHeader(name: string, value: OutgoingHttpHeader): this {
    const [firstName, previous] = this.#headers.get(name.toLowerCase()) ?? [name];
    return this.setHeader(firstName, previous === undefined ? value : [previous, value].flat().map(String));
  }

  removeHeader(name: string): void {
    this.#assertHeadersUnsent("remove");
    this.#headers.delete(name.toLowerCase());
  }

  getHeader(name: string): OutgoingHttpHeader | undefined {
    return this.#headers.get(name.toLowerCase())?.[1];
  }

  hasHeader(name: string): boolean {
    return this.#headers.has(name.toLowerCase());
  }

  getHeaders(): Record<string, OutgoingHttpHeader> {
    const entries = Array.from(this.#headers, ([key, [, value]]) => [key, value]);
    return Object.setPrototypeOf(Object.fromEntries(entries), null);
  }

  getHeaderNames(): string[] {
    return [...this.#headers.keys()];
  }

  getRawHeaderNames(): string[] {
    return Array.from(this.#headers.values(), ([name]) => name);
  }

  #buildHead(): RequestHead {
    const rawHeaders: string[] = [];
    for (const [key, [name, value]] of this.#headers) {
      const values = key === "cookie" ? [[value].flat().join("; ")] : [value].flat();
      if (key !== "expect") rawHeaders.push(...values.flatMap((item) => [name, String(item).trim()]));
    }
    const expectsBody = !METHODS_WITHOUT_BODY.includes(this.method);
    const isFramed = this.hasHeader("content-length") || this.hasHeader("transfer-encoding");
    if (!isFramed && (this.#bodyLength || (this.#bodyLength === 0 && expectsBody))) {
      rawHeaders.push("Content-Length", String(this.#bodyLength));
    }
    const hasBody = this.#bodyLength === undefined ? expectsBody || this.writableLength > 0 : this.#bodyLength > 0;
    // An absolute URL as the path addresses a proxy. The host applies its own proxy settings instead.
    const target = /^https?:\/\//.test(this.path) ? new URL(this.path) : undefined;
    return {
      method: this.method,
      isSecure: (target ?? this).protocol === "https:",
      authority: target?.host ?? this.#authority,
      path: target ? target.pathname + target.search : this.path,
      rawHeaders,
      hasBody,
    };
  }

  #findUnsupportedOption(): Error | undefined {
    const { socketPath, cert, pfx } = { ...this.#options, ...this.agent?.options };
    if (socketPath)
      return markUnsupported(createSystemError("ENOENT", "connect", socketPath), "api", "Unix domain sockets");
    if (this.protocol === "https:" && (cert || pfx)) return createUnsupportedError("HTTPS client certificates");
    return this.method === "CONNECT" ? createUnsupportedError("HTTP CONNECT") : undefined;
  }

  flushHeaders(): void {
    if (this.headersSent || this.destroyed) return;
    this.headersSent = true;
    const error = this.#findUnsupportedOption();
    const onError = (cause: Error) => this.destroy(this.res ? undefined : cause);
    if (error) {
      this.destroy(error);
    } else if (this.hasHeader("upgrade")) {
      this.#upgradeSocket = requestUpgrade(this.#buildHead(), (head) => this.#handleUpgrade(head), onError);
    } else {
      this.#exchange = new HttpExchange(this.#buildHead(), (head) => this.#handleResponse(head), onError);
    }
  }

  #createResponse({ status, rawHeaders }: ResponseHead): IncomingMessage {
    const onChunk = (chunk: Buffer | null) => {
      this.socket.idleTimer.refresh();
      response.complete = chunk === null;
      if (response.complete) this.socket.idleTimer.set(0);
      response.push(chunk);
    };
    const response = new IncomingMessage(this.socket, () =>
      this.#exchange ? this.#exchange.read(onChunk) : onChunk(null),
    );
    response._addHeaderLines(rawHeaders);
    this.res = Object.assign(response, {
      statusCode: status,
      statusMessage: http.STATUS_CODES[status] ?? "",
      req: this,
    });
    return response;
  }

  #handleResponse(head: ResponseHead): void {
    this.socket.idleTimer.refresh();
    const response = this.#createResponse(head);
    if (!this.emit("response", response)) response.resume();
    // As in Node, the body is buffered before anything reads it, which completes a short response.
    else response.read(0);
  }

  #handleUpgrade(head: ResponseHead): void {
    const socket = this.#upgradeSocket;
    if (head.status !== 101 || this.listenerCount("upgrade") === 0) {
      this.#handleResponse(head);
      return;
    }
    this.#upgradeSocket = undefined;
    this.emit("upgrade", Object.assign(this.#createResponse(head), { complete: true }), socket, Buffer.alloc(0));
    this.destroy();
  }

  override end(...args: unknown[]): this {
    const [chunk, encoding] = typeof args[0] === "function" ? [] : args;
    if (!this.headersSent && this.writableLength === 0 && !this.writableEnded) {
      this.#bodyLength = chunk ? Buffer.byteLength(chunk as string, encoding as BufferEncoding) : 0;
    }
    return Reflect.apply(super.end, this, chunk === "" ? args.filter((item) => typeof item === "function") : args);
  }

  override _write(chunk: Buffer, _encoding: string, callback: StreamCallback): void {
    this.flushHeaders();
    this.socket.idleTimer.refresh();
    if (this.#exchange && chunk.length > 0) this.#exchange.write(chunk, callback);
    else callback();
  }

  override _final(callback: StreamCallback): void {
    this.flushHeaders();
    this.#exchange?.finishBody();
    callback();
  }

  override _destroy(error: Error | null, callback: StreamCallback): void {
    this.#exchange?.close();
    this.#upgradeSocket?.destroy();
    this.socket.destroy();
    if (this.res && !this.res.complete) this.res.destroy(createError("ECONNRESET", "aborted"));
    callback(error ?? (this.res ? null : createError("ECONNRESET", "socket hang up")));
  }

  abort(): void {
    if (!this.aborted) process.nextTick(() => this.emit("abort"));
    this.aborted = true;
    this.destroy();
  }

  setTimeout(milliseconds: number, listener?: () => void): this {
    if (listener) this.once("timeout", listener);
    this.socket.setTimeout(milliseconds);
    return this;
  }

  setNoDelay(): void {}

  setSocketKeepAlive(): void {}
}
