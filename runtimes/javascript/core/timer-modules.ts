// `node:timers` and `node:timers/promises`.

import { promisify } from "node:util";
import { defineBuiltin } from "./builtins.ts";
import { timerFunctions } from "./timers.ts";

interface TimerOptions {
  ref?: boolean;
  signal?: AbortSignal;
}

type CreateTimer = (callback: () => void) => Disposable & { unref: () => unknown };

function waitForTimer<Value>(createTimer: CreateTimer, value: Value, options: TimerOptions = {}): Promise<Value> {
  const { signal } = options;
  return new Promise((resolve, reject) => {
    const abort = () => {
      timer[Symbol.dispose]();
      const error = new Error("The operation was aborted", { cause: signal?.reason });
      reject(Object.assign(error, { name: "AbortError", code: "ABORT_ERR" }));
    };
    const timer = createTimer(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    });
    if (options.ref === false) timer.unref();
    if (signal?.aborted) abort();
    else signal?.addEventListener("abort", abort, { once: true });
  });
}

const promises = {
  setTimeout: <Value>(delay?: number, value?: Value, options?: TimerOptions) =>
    waitForTimer((callback) => timerFunctions.setTimeout(callback, delay), value, options),
  setImmediate: <Value>(value?: Value, options?: TimerOptions) =>
    waitForTimer(timerFunctions.setImmediate, value, options),
  async *setInterval<Value>(delay = 1, value?: Value, options?: TimerOptions): AsyncGenerator<Value | undefined> {
    for (let deadline = performance.now() + delay; ; deadline += delay) {
      yield await promises.setTimeout(deadline - performance.now(), value, options);
    }
  },
  scheduler: {
    wait: (delay: number, options?: TimerOptions): Promise<undefined> => promises.setTimeout(delay, undefined, options),
    yield: (): Promise<undefined> => promises.setImmediate(undefined),
  },
};

Object.defineProperty(timerFunctions.setTimeout, promisify.custom, { value: promises.setTimeout });
Object.defineProperty(timerFunctions.setImmediate, promisify.custom, { value: promises.setImmediate });
defineBuiltin("timers", () => ({ ...timerFunctions, promises }));
defineBuiltin("timers/promises", () => promises);
