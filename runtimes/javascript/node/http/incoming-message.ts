/** `http.IncomingMessage`, and the socket that a request and its response expose. */

import { EventEmitter } from "node:events";
import { Readable } from "node:stream";
import { IdleTimer } from "../net/idle-timer.ts";
import type { StreamCallback } from "../net/socket.ts";

/** Node keeps only the first value of these headers. */
const SINGLE_VALUE_HEADERS = new Set(
  `age authorization content-length content-type etag expires from host if-modified-since if-unmodified-since
  last-modified location max-forwards proxy-authorization referer retry-after server user-agent`.split(/\s+/),
);

/** Stands for the host's connection. It carries timeouts and `destroy`, but no data. */
export class RequestSocket extends EventEmitter {
  readonly idleTimer = new IdleTimer(this);
  readonly connecting = false;
  readonly encrypted: true | undefined;
  destroyed = false;
  readable = true;
  writable = true;
  timeout: number | undefined;
  #onDestroy: (error?: Error) => void;

  constructor(isSecure: boolean, onDestroy: (error?: Error) => void) {
    super();
    this.encrypted = isSecure || undefined;
    this.#onDestroy = onDestroy;
  }

  setTimeout(milliseconds: number, listener?: () => void): this {
    this.timeout = milliseconds;
    if (!this.destroyed) this.idleTimer.set(milliseconds, listener);
    return this;
  }

  destroy(error?: Error): this {
    if (this.destroyed) return this;
    [this.destroyed, this.readable, this.writable] = [true, false, false];
    this.idleTimer.set(0);
    this.#onDestroy(error);
    return this;
  }

  end(): this {
    return this.destroy();
  }
}

// The host sets the options of its connections.
for (const name of ["setKeepAlive", "setNoDelay", "ref", "unref"]) {
  Reflect.set(RequestSocket.prototype, name, function (this: RequestSocket) {
    return this;
  });
}

export class IncomingMessage extends Readable {
  httpVersion = "1.1";
  httpVersionMajor = 1;
  httpVersionMinor = 1;
  aborted = false;
  complete = false;
  url = "";
  method: string | null = null;
  statusCode: number | null = null;
  statusMessage: string | null = null;
  rawHeaders: string[] = [];
  headers: Record<string, string | string[]> = {};
  headersDistinct: Record<string, string[]> = Object.create(null);
  rawTrailers: string[] = [];
  trailers = {};
  socket: RequestSocket | undefined;
  #readChunk: (() => void) | undefined;

  constructor(socket?: RequestSocket, readChunk?: () => void) {
    super();
    this.socket = socket;
    this.#readChunk = readChunk;
  }

  get connection(): RequestSocket | undefined {
    return this.socket;
  }

  set connection(socket: RequestSocket | undefined) {
    this.socket = socket;
  }

  _addHeaderLines(rawHeaders: string[]): void {
    this.rawHeaders = rawHeaders;
    for (let index = 0; index < rawHeaders.length; index += 2) {
      const name = String(rawHeaders[index]).toLowerCase();
      this.headersDistinct[name] = [...(this.headersDistinct[name] ?? []), String(rawHeaders[index + 1])];
    }
    for (const [name, values] of Object.entries(this.headersDistinct)) {
      const keptValues = SINGLE_VALUE_HEADERS.has(name) ? values.slice(0, 1) : values;
      this.headers[name] = name === "set-cookie" ? values : keptValues.join(name === "cookie" ? "; " : ", ");
    }
  }

  setTimeout(milliseconds: number, listener?: () => void): this {
    if (listener) this.on("timeout", listener);
    this.socket?.setTimeout(milliseconds);
    return this;
  }

  override _read(): void {
    this.#readChunk?.();
  }

  override _destroy(error: Error | null, callback: StreamCallback): void {
    if (!this.complete || !this.readableEnded) {
      this.aborted = true;
      this.emit("aborted");
    }
    this.socket?.destroy();
    callback(this.listenerCount("error") > 0 ? error : null);
  }
}
