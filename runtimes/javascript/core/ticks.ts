// What runs after every callback: `process.nextTick` callbacks, microtasks and reports of unhandled rejections.

import { inspect } from "node:util";
import { type AsyncContext, type Callback, callInContext, getAsyncContext, setAsyncContext } from "./async-context.ts";
import { createError, validateFunction } from "./errors.ts";
import { handleUncaughtError } from "./exit.ts";
import { getBinding } from "./host.ts";

interface Tick {
  callback: Callback;
  args: unknown[];
  context: AsyncContext;
}

const { runMicrotasks } = getBinding<{ runMicrotasks: () => void }>("engine");
const emitter: NodeJS.EventEmitter = process;
const queueEngineMicrotask = queueMicrotask;

let ticks: Tick[] = [];
const unhandledRejections = new Map<Promise<unknown>, unknown>();
/** Rejections with these reasons do not end the process when nothing handles them. */
export const nonFatalReasons = new WeakSet<object>();
const reportedRejections = new WeakSet<Promise<unknown>>();

export function nextTick(callback: Callback, ...args: unknown[]): void {
  if (typeof callback !== "function") validateFunction(callback, "callback");
  ticks.push({ callback, args, context: getAsyncContext() });
}

/** Calls a callback of the event loop, and then everything that it queued. */
export function runTask(context: AsyncContext, callback: Callback, receiver?: unknown, args: unknown[] = []): void {
  invokeCallback(context, callback, receiver, args);
  runQueuedCallbacks();
}

export function runQueuedCallbacks(): void {
  for (;;) {
    while (ticks.length > 0) {
      const batch = ticks;
      ticks = [];
      for (let index = 0; index < batch.length; index++) {
        const tick = batch[index];
        invokeCallback(tick.context, tick.callback, undefined, tick.args);
      }
    }
    try {
      runMicrotasks();
    } catch (error) {
      handleUncaughtError(error);
      continue;
    }
    if (ticks.length > 0) continue;
    if (unhandledRejections.size === 0) return;
    reportUnhandledRejections();
  }
}

/** Drops the warnings that loading every built-in module has queued for the snapshot. */
export function discardTicks(): void {
  ticks = [];
}

function invokeCallback(context: AsyncContext, callback: Callback, receiver: unknown, args: unknown[]): void {
  setAsyncContext(context);
  try {
    Reflect.apply(callback, receiver, args);
  } catch (error) {
    handleUncaughtError(error);
  }
}

function reportUnhandledRejections(): void {
  for (const [promise, reason] of [...unhandledRejections]) {
    if (!unhandledRejections.delete(promise)) continue;
    reportedRejections.add(promise);
    invokeCallback(undefined, reportUnhandledRejection, undefined, [reason, promise]);
  }
}

function reportUnhandledRejection(reason: unknown, promise: Promise<unknown>): void {
  if (emitter.emit("unhandledRejection", reason, promise) || nonFatalReasons.has(reason as object)) return;
  const isErrorLike = typeof reason === "object" && reason !== null && "stack" in reason;
  const message = `A promise was rejected with the reason ${inspect(reason)}, and the rejection was not handled.`;
  handleUncaughtError(isErrorLike ? reason : createError("ERR_UNHANDLED_REJECTION", message), "unhandledRejection");
}

function trackRejection(promise: Promise<unknown>, reason: unknown, isHandled: boolean): void {
  if (!isHandled) unhandledRejections.set(promise, reason);
  else if (!unhandledRejections.delete(promise) && reportedRejections.delete(promise)) {
    nextTick(() => emitter.emit("rejectionHandled", promise));
  }
}

process.nextTick = nextTick;
Object.assign(globalThis, {
  // The engine's rejection tracker, which wasm-rquickjs installs, calls this global.
  __wasm_rquickjs_rejection_tracker: trackRejection,
  queueMicrotask(callback: () => void): void {
    validateFunction(callback, "callback");
    const context = getAsyncContext();
    queueEngineMicrotask(context === undefined ? callback : () => callInContext(context, callback, undefined, []));
  },
});
