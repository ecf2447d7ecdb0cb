// `process.stdin`, `process.stdout` and `process.stderr`, which behave as pipes do in Node.

import { Readable, Writable } from "node:stream";
import { createError } from "./errors.ts";
import { onceReady, type Watcher } from "./event-loop.ts";
import { getBinding } from "./host.ts";
import { nextTick } from "./ticks.ts";

type WriteCallback = (error?: Error | null) => void;

export const { getInputPollableId, readInput, writeOutput } = getBinding<{
  getInputPollableId: () => number;
  /** Returns `undefined` if no bytes are available yet, and `null` at the end. */
  readInput: () => Uint8Array | null | undefined;
  /** Blocks until `chunk` is written. Returns false if the stream is closed. */
  writeOutput: (descriptor: number, chunk: string | Uint8Array) => boolean;
}>("stdio");

export function createBrokenPipeError(): Error {
  return Object.assign(createError("EPIPE", "write EPIPE"), { errno: -32, syscall: "write" });
}

class InputStream extends Readable {
  declare readonly _readableState: { flowing: boolean | null; length: number; decoder: object | null };
  readonly fd = 0;
  #watcher: Watcher | undefined;
  #isReferenced = true;

  override _read(): void {
    this.#watcher = onceReady(getInputPollableId(), this.#receive);
    this.#watcher.hasRef = this.#hasRef;
  }

  readonly #receive = (): void => {
    const bytes = readInput();
    const chunk = bytes && Buffer.from(bytes.buffer);
    const state = this._readableState;
    const isDirect = chunk && state.flowing && state.length === 0 && !state.decoder && this.listenerCount("data") > 0;
    if (chunk !== undefined && !isDirect) {
      this.push(chunk);
      return;
    }
    // `push` would emit the chunk too, and then spend a tick on calling `_read` again.
    this.#watcher?.restart();
    if (chunk) this.emit("data", chunk);
  };

  override _destroy(error: Error | null, callback: WriteCallback): void {
    this.#watcher?.cancel();
    callback(error);
  }

  ref(): this {
    this.#isReferenced = true;
    return this;
  }

  unref(): this {
    this.#isReferenced = false;
    return this;
  }

  /** A paused stream does not keep the process alive, unless something waits for `readable`. */
  readonly #hasRef = (): boolean =>
    this.#isReferenced && (this._readableState.flowing !== false || this.listenerCount("readable") > 0);
}

class OutputStream extends Writable {
  readonly fd: number;
  readonly _isStdio = true;

  constructor(descriptor: number) {
    super({ autoDestroy: false });
    this.fd = descriptor;
  }

  /** Writes are synchronous, so a plain string needs none of Writable's buffering. */
  override write(chunk: unknown, encoding?: BufferEncoding | WriteCallback, callback?: WriteCallback): boolean {
    const isPlainString = typeof chunk === "string" && typeof encoding !== "string";
    if (!isPlainString || this.writableCorked > 0 || !writeOutput(this.fd, chunk)) {
      return super.write(chunk, encoding as BufferEncoding, callback);
    }
    const onWritten = encoding ?? callback;
    if (typeof onWritten === "function") nextTick(onWritten, null);
    return true;
  }

  /** The stream stays open, so that a `pipe` to it does not end all later output. */
  override end(...args: unknown[]): this {
    if (typeof args.at(-1) === "function") this.once("finish", args.pop() as () => void);
    if (args[0] !== undefined && args[0] !== null) this.write(args[0], args[1] as BufferEncoding);
    nextTick(() => this.emit("finish"));
    return this;
  }

  override _write(chunk: Buffer, _encoding: string, callback: WriteCallback): void {
    callback(writeOutput(this.fd, chunk) ? null : createBrokenPipeError());
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}

Object.assign(process, { stdin: new InputStream(), stdout: new OutputStream(1), stderr: new OutputStream(2) });
