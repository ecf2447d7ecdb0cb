/** One HTTP request and its response. The host owns the connection, TLS and proxies, and checks the `net` grant. */

import { getBinding } from "../../core/index.ts";
import { type CodedError, createError, createSystemError } from "../errors.ts";
import { type NativeByteStreams, Poller } from "../net/poller.ts";

export interface RequestHead {
  method: string;
  isSecure: boolean;
  /** The host, and the port unless it is the default. */
  authority: string;
  path: string;
  /** Alternating names and values. */
  rawHeaders: string[];
  hasBody: boolean;
}

export interface ResponseHead {
  status: number;
  rawHeaders: string[];
}

interface NativeExchange extends NativeByteStreams {
  finishBody(): void;
  getResponsePollable(): number;
  takeResponse(): ResponseHead | undefined;
  close(): void;
}

const { HttpExchange: NativeExchange } = getBinding<{ HttpExchange: new (head: RequestHead) => NativeExchange }>(
  "http",
);

/** Returns the host name, without brackets, and the port of `head`. */
export function parseAuthority({ authority, isSecure }: RequestHead): [string, number] {
  const [, hostname = "", port] = /^(.*?)(?::(\d+))?$/.exec(authority) ?? [];
  return [hostname.replace(/^\[|\]$/g, ""), Number(port ?? (isSecure ? 443 : 80))];
}

function convertError(error: CodedError, head: RequestHead): Error {
  const { code } = error;
  const [address, port] = parseAuthority(head);
  if (code === "ECONNRESET") return createError(code, "socket hang up");
  if (code === "ENOTFOUND" || code === "EAI_AGAIN") {
    return createSystemError(code, "getaddrinfo", address, { hostname: address });
  }
  const isConnectError = ["EACCES", "ECONNREFUSED", "EHOSTUNREACH", "ETIMEDOUT"].includes(code);
  return isConnectError ? createSystemError(code, "connect", `${address}:${port}`, { address, port }) : error;
}

export class HttpExchange {
  #poller = new Poller();
  #native: NativeExchange | undefined;
  #isUploadRejected = false;
  #fail: (error: CodedError) => void;

  /** Sends `head`. Neither callback is called synchronously or after `close`. */
  constructor(head: RequestHead, onResponse: (response: ResponseHead) => void, onError: (error: Error) => void) {
    this.#fail = (error) => {
      this.close();
      onError(convertError(error, head));
    };
    try {
      this.#native = new NativeExchange(head);
    } catch (error) {
      process.nextTick(this.#fail, error);
      return;
    }
    const native = this.#native;
    const getPollable = () => native.getResponsePollable();
    const takeResponse = () => this.#poller.poll(() => native.takeResponse(), getPollable, onResponse, this.#fail);
    this.#poller.wait(getPollable(), takeResponse);
  }

  /** A peer may respond before it has read the body, so the response, not this method, reports a failure. */
  write(chunk: Uint8Array, callback: () => void): void {
    if (!this.#native || this.#isUploadRejected) {
      callback();
      return;
    }
    this.#poller.write(this.#native, chunk, (error) => {
      this.#isUploadRejected = error !== undefined;
      callback();
    });
  }

  finishBody(): void {
    try {
      if (!this.#isUploadRejected) this.#native?.finishBody();
    } catch (error) {
      this.#fail(error as CodedError);
    }
  }

  /** Passes the next chunk of the response body to `onChunk`, or `null` at its end. */
  read(onChunk: (chunk: Buffer | null) => void): void {
    if (this.#native) this.#poller.read(this.#native, onChunk, this.#fail);
  }

  close(): void {
    this.#poller.cancel();
    this.#native?.close();
    this.#native = undefined;
  }
}
