/** The package `thread-stream`, on which pino runs its transports. This version runs them in the main thread. */

import { EventEmitter } from "node:events";
import type { Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import { defineBuiltin, getBuiltin } from "../../core/index.ts";

interface ThreadStreamOptions {
  filename: string;
  workerData?: unknown;
}

/** Calls the default export of the module `filename`, which returns a stream. */
async function createDestination({ filename, workerData }: ThreadStreamOptions): Promise<Writable> {
  const path = filename.startsWith("file:") ? fileURLToPath(filename) : filename;
  let create = getBuiltin<typeof import("node:module")>("module").createRequire(path)(path);
  while (typeof create === "object") create = create?.default;
  return create(workerData);
}

class ThreadStream extends EventEmitter {
  ready = false;
  closed = false;
  destroyed = false;
  writableEnded = false;
  #destination: Writable | undefined;
  #pendingText = "";

  constructor(options: ThreadStreamOptions) {
    super();
    const fail = (error: unknown) => process.nextTick(() => this.emit("error", error));
    createDestination(options).then((destination) => {
      this.#destination = destination.on("error", fail).on("close", () => {
        this.closed = this.destroyed = true;
        this.emit("finish");
        this.emit("close");
      });
      if (this.#pendingText) destination.write(this.#pendingText);
      if (this.writableEnded) destination.end();
      this.#pendingText = "";
      this.ready = true;
      this.emit("ready");
    }, fail);
  }

  get writable(): boolean {
    return !this.destroyed && !this.writableEnded;
  }

  write(text: string): boolean {
    if (this.#destination) this.#destination.write(text);
    else this.#pendingText += text;
    return true;
  }

  end(): void {
    if (!this.writableEnded) this.#destination?.end();
    this.writableEnded = true;
  }

  /** As in the package, text counts as flushed once the destination has received it. */
  flush(callback?: () => void): void {
    if (callback && this.ready) process.nextTick(callback);
    else if (callback) this.once("ready", callback);
  }

  flushSync(): void {}

  ref(): void {}

  unref(): void {}
}

defineBuiltin("thread-stream", () => ThreadStream);
