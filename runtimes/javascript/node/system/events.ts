/** The parts of `node:events`, `Event` and `MessagePort` that the crate omits. */

import { AsyncResource } from "node:async_hooks";
import events from "node:events";
import { createAbortError } from "../errors.ts";
import { defineHidden } from "../properties.ts";

type Listener = (...args: unknown[]) => void;
type PausableEmitter = events & { pause?(): void; resume?(): void };

class EventEmitterAsyncResource extends events {
  readonly asyncResource: AsyncResource;

  constructor(options: { name?: string; captureRejections?: boolean } = {}) {
    super(options);
    this.asyncResource = new AsyncResource(options.name ?? new.target.name);
  }

  override emit(name: string | symbol, ...args: unknown[]): boolean {
    return this.asyncResource.runInAsyncScope(() => super.emit(name, ...args));
  }

  emitDestroy(): void {
    this.asyncResource.emitDestroy();
  }
}

const iterateTargetEvents = events.on;

/** `events.on`, with the options `close` and `highWaterMark`. */
function iterateEvents(
  emitter: PausableEmitter,
  name: string,
  options: { signal?: AbortSignal; close?: string[]; highWaterMark?: number } = {},
) {
  const { signal, close = [], highWaterMark = Number.POSITIVE_INFINITY } = options;
  if (typeof emitter.on !== "function") return iterateTargetEvents(emitter, name, options);
  if (signal?.aborted) throw createAbortError(signal);
  let queue: unknown[][] = [];
  let ending: { error?: unknown } | undefined;
  let wake = () => {};
  const end = (reason: { error?: unknown }) => {
    ending ??= reason;
    wake();
  };
  const enqueue: Listener = (...args) => {
    if (!ending && queue.push(args) === highWaterMark) emitter.pause?.();
    wake();
  };
  const listeners = new Map<string, Listener>([
    ["error", (error) => end({ error })],
    [name, enqueue],
  ]);
  for (const closeName of close) listeners.set(closeName, () => end({}));
  for (const [eventName, listener] of listeners) emitter.on(eventName, listener);
  const abort = () => signal && end({ error: createAbortError(signal) });
  signal?.addEventListener("abort", abort);

  async function* generateEvents() {
    try {
      while (queue.length > 0 || !ending) {
        if (queue.length === 0) {
          await new Promise<void>((resolve) => {
            wake = resolve;
          });
        }
        const batch = queue;
        queue = [];
        yield* batch;
        if (batch.length >= highWaterMark && !ending) emitter.resume?.();
      }
      if ("error" in ending) throw ending.error;
    } finally {
      for (const [eventName, listener] of listeners) emitter.off(eventName, listener);
      signal?.removeEventListener("abort", abort);
    }
  }
  return generateEvents();
}

Object.assign(events, { EventEmitterAsyncResource, on: iterateEvents, usingDomains: false });

const wrappersByListener = new WeakMap<object, Listener>();
defineHidden(MessagePort.prototype, {
  addEventListener(this: events, type: string, listener: (event: Event) => void, options?: { once?: boolean }) {
    const wrapper = wrappersByListener.getOrInsert(listener, (data) => listener(new MessageEvent(type, { data })));
    this[options?.once ? "once" : "on"](type, wrapper);
  },
  removeEventListener(this: events, type: string, listener: object) {
    this.off(type, wrappersByListener.get(listener) as Listener);
  },
});
