/** `node:worker_threads`. Channels work within the one thread, and a `Worker` fails to start. */

import { EventEmitter } from "node:events";
import { Readable } from "node:stream";
import workerThreads from "node:worker_threads";
import { createError, createUnsupportedFunctions, markUnsupported } from "../errors.ts";
import { defineHidden } from "../properties.ts";

const environmentData = new Map<unknown, unknown>();
const openChannels = new Set<BroadcastChannel>();

class Worker extends EventEmitter {
  threadId = -1;
  stdin = null;
  stdout = Readable.from([]);
  stderr = Readable.from([]);

  constructor(filename: string | URL, options?: { eval?: boolean }) {
    super();
    const error = createError("ERR_WORKER_INIT_FAILED", "Worker initialization failure");
    markUnsupported(error, "thread", options?.eval ? "Worker" : String(filename));
    setImmediate(() => {
      this.emit("error", error);
      this.emit("exit", 1);
    });
  }

  /** As in Node, a worker that has stopped ignores messages. */
  postMessage(): void {}

  ref(): void {}

  unref(): void {}

  async terminate(): Promise<number> {
    return 1;
  }
}

class BroadcastChannel extends EventTarget {
  readonly name: string;
  onmessage: ((event: MessageEvent) => void) | null = null;

  constructor(name: string) {
    super();
    this.name = String(name);
    this.addEventListener("message", (event) => this.onmessage?.(event as MessageEvent));
    openChannels.add(this);
  }

  postMessage(message: unknown): void {
    if (!openChannels.has(this)) throw new DOMException("BroadcastChannel is closed.", "InvalidStateError");
    for (const channel of openChannels) {
      if (channel === this || channel.name !== this.name) continue;
      const event = new MessageEvent("message", { data: structuredClone(message) });
      setImmediate(() => openChannels.has(channel) && channel.dispatchEvent(event));
    }
  }

  close(): void {
    openChannels.delete(this);
  }

  ref(): this {
    return this;
  }

  unref(): this {
    return this;
  }
}

Object.assign(workerThreads, {
  BroadcastChannel,
  Worker,
  SHARE_ENV: Symbol.for("nodejs.worker_threads.SHARE_ENV"),
  isInternalThread: false,
  threadName: "",
  getEnvironmentData: (key: unknown) => environmentData.get(key),
  setEnvironmentData: (key: unknown, value: unknown) => void environmentData.set(key, value),
  locks: createUnsupportedFunctions("worker_threads.locks", "request query"),
  ...createUnsupportedFunctions("worker_threads", "postMessageToThread", "thread"),
});
defineHidden(globalThis, { BroadcastChannel });
