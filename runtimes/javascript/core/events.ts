// A fast path for EventEmitter's `emit`, which wasm-rquickjs wraps for `node:domain` even if nothing uses that.

import { EventEmitter } from "node:events";

type Listener = (...args: unknown[]) => unknown;
type Emitter = { _events?: Record<string | symbol, Listener | Listener[] | undefined>; _captureRejections?: boolean };

const emitSlowly = EventEmitter.prototype.emit;

EventEmitter.prototype.emit = function emit(this: EventEmitter & Emitter, type: string | symbol, ...args: unknown[]) {
  if (type !== "error" && !this._captureRejections && !EventEmitter.captureRejections) {
    const listener = this._events?.[type];
    if (listener === undefined) return false;
    if (typeof listener === "function") {
      Reflect.apply(listener, this, args);
      return true;
    }
  }
  return emitSlowly.call(this, type, ...args);
};
