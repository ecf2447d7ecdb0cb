/** Sends undici's requests through the host, in place of its own sockets and WebAssembly parser. */

import http from "node:http";
import undici from "undici";
import UndiciRequest from "undici/lib/core/request.js";
import { createUnsupportedError } from "../errors.ts";
import { HttpExchange, type RequestHead, type ResponseHead } from "./exchange.ts";
import { requestUpgrade } from "./upgrade.ts";

export interface DispatchOptions {
  origin?: string | URL;
  maxRedirections?: number;
  headersTimeout?: number;
  bodyTimeout?: number;
  socketPath?: string;
  connect?: { cert?: unknown; pfx?: unknown; socketPath?: string };
}

type Chunks = AsyncIterable<Uint8Array | string> | Iterable<Uint8Array | string>;

const METHODS_WITH_BODY = ["PUT", "POST", "PATCH", "QUERY", "PROPFIND", "PROPPATCH"];

/** Returns the chunks of the request's body, and adds the headers that depend on it to `rawHeaders`. */
async function encodeBody({ body, contentLength, contentType, method }: UndiciRequest, rawHeaders: string[]) {
  let chunks = body as Chunks | null;
  let length = body === null ? 0 : contentLength;
  if (body instanceof Uint8Array) {
    [chunks, length] = [[body], body.length];
  } else if (body instanceof Blob || body instanceof FormData) {
    const encoded = new Response(body);
    const [bytes, type] = [await encoded.bytes(), encoded.headers.get("content-type")];
    [chunks, length] = [[bytes], bytes.length];
    if (type && contentType === null) rawHeaders.push("content-type", type);
  }
  if (length || (length === 0 && METHODS_WITH_BODY.includes(method))) rawHeaders.push("content-length", String(length));
  return length === 0 ? null : chunks;
}

class UndiciExchange {
  #request: UndiciRequest;
  #closeConnection: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(request: UndiciRequest) {
    this.#request = request;
  }

  get #isSettled(): boolean {
    return this.#request.aborted || this.#request.completed;
  }

  abort = (error: Error = new undici.errors.RequestAbortedError()): void => {
    if (this.#isSettled) return;
    this.#close();
    this.#request.onResponseError(error);
  };

  #close(): void {
    clearTimeout(this.#timer);
    this.#closeConnection?.();
  }

  #restartTimer(milliseconds: number | undefined, TimeoutError: new () => Error): void {
    clearTimeout(this.#timer);
    if (milliseconds) this.#timer = setTimeout(() => this.abort(new TimeoutError()), milliseconds).unref();
  }

  async send(origin: URL): Promise<void> {
    const request = this.#request;
    request.onRequestStart(this.abort, null);
    const rawHeaders: string[] = [];
    for (let index = 0; index < request.headers.length; index += 2) {
      for (const value of [request.headers[index + 1] ?? ""].flat())
        rawHeaders.push(String(request.headers[index]), value);
    }
    const chunks = await encodeBody(request, rawHeaders);
    if (this.#isSettled) return;
    const { method, path, upgrade } = request;
    const isSecure = origin.protocol === "https:";
    const head = { method, isSecure, authority: origin.host, path, rawHeaders, hasBody: chunks !== null };
    if (upgrade) {
      rawHeaders.push("host", origin.host, "connection", "upgrade", "upgrade", upgrade);
      this.#upgrade(head);
      return;
    }
    const exchange: HttpExchange = new HttpExchange(head, (response) => this.#receive(exchange, response), this.abort);
    this.#closeConnection = () => exchange.close();
    this.#restartTimer(request.headersTimeout, undici.errors.HeadersTimeoutError);
    if (chunks) {
      for await (const chunk of chunks) {
        if (this.#isSettled) return;
        await new Promise<void>((resolve) =>
          exchange.write(typeof chunk === "string" ? Buffer.from(chunk) : chunk, resolve),
        );
        request.onBodySent(chunk);
      }
      exchange.finishBody();
    }
    request.onRequestSent();
  }

  #upgrade(head: RequestHead): void {
    const onResponse = ({ status, rawHeaders }: ResponseHead) => {
      if (status === 101) this.#request.onRequestUpgrade(status, rawHeaders, socket);
      else this.abort(new undici.errors.SocketError("bad upgrade"));
    };
    const socket = requestUpgrade(head, onResponse, this.abort);
    this.#closeConnection = () => socket.destroy();
  }

  #receive(exchange: HttpExchange, { status, rawHeaders }: ResponseHead): void {
    const request = this.#request;
    let isReading = false;
    const onChunk = (chunk: Buffer | null) => {
      isReading = false;
      clearTimeout(this.#timer);
      if (chunk === null) {
        this.#close();
        request.onResponseEnd([]);
      } else if (request.onResponseData(chunk)) {
        resume();
      }
    };
    const resume = () => {
      if (isReading || this.#isSettled) return;
      isReading = true;
      this.#restartTimer(request.bodyTimeout, undici.errors.BodyTimeoutError);
      // A handler may resume from inside its own callback.
      queueMicrotask(() => exchange.read(onChunk));
    };
    clearTimeout(this.#timer);
    request.onResponseStarted();
    if (request.onResponseStart(status, rawHeaders, resume, http.STATUS_CODES[status] ?? "")) resume();
  }
}

/** `options` merges those of the dispatcher and of the request. */
export function dispatchThroughHost(options: DispatchOptions, handler: object): boolean {
  if (options.socketPath || options.connect?.socketPath) throw createUnsupportedError("Unix domain sockets");
  if (options.connect?.cert || options.connect?.pfx) throw createUnsupportedError("HTTPS client certificates");
  const origin = new URL(options.origin ?? "");
  const exchange = new UndiciExchange(new UndiciRequest(origin.origin, options, handler));
  exchange.send(origin).catch(exchange.abort);
  return true;
}
