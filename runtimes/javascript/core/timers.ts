// Timeouts, intervals and immediates, and their phases of the event loop.

import { type Callback, getAsyncContext } from "./async-context.ts";
import { validateFunction } from "./errors.ts";
import { getBinding } from "./host.ts";
import { runTask } from "./ticks.ts";
import { type HeapEntry, TimerHeap } from "./timer-heap.ts";

const MAX_DELAY_MS = 2 ** 31 - 1;

const { getMonotonicTime } = getBinding<{ getMonotonicTime: () => number }>("pollables");

const timeouts = new TimerHeap<HeapEntry & { timeout: Timeout }>();
/** The timeouts that were converted to a number, which `clearTimeout` accepts too. */
const timeoutsById = new Map<number, Timeout>();
let immediates: Immediate[] = [];
let lastTimeoutId = 0;
let referencedTimerCount = 0;

/** Keeps the event loop alive while it is both pending and referenced. */
class Timer {
  _destroyed = false;
  #isPending = false;
  #isReferenced = true;

  ref(): this {
    this.#update(this.#isPending, true);
    return this;
  }

  unref(): this {
    this.#update(this.#isPending, false);
    return this;
  }

  hasRef(): boolean {
    return this.#isReferenced;
  }

  _setPending(isPending: boolean): void {
    this.#update(isPending, this.#isReferenced);
    this._destroyed = !isPending;
  }

  #update(isPending: boolean, isReferenced: boolean): void {
    referencedTimerCount += Number(isPending && isReferenced) - Number(this.#isPending && this.#isReferenced);
    this.#isPending = isPending;
    this.#isReferenced = isReferenced;
  }
}

class Timeout extends Timer {
  _idleTimeout: number;
  _onTimeout: Callback | null;
  _repeat: number | null;
  readonly #args: unknown[];
  readonly #context = getAsyncContext();
  readonly #entry = { deadline: 0, sequence: 0, heapIndex: -1, timeout: this };
  #id = 0;

  constructor(callback: Callback, delay: unknown, args: unknown[], isRepeating: boolean) {
    super();
    validateFunction(callback, "callback");
    this._idleTimeout = normalizeDelay(delay);
    this._onTimeout = callback;
    this._repeat = isRepeating ? this._idleTimeout : null;
    this.#args = args;
    this.refresh();
  }

  refresh(): this {
    if (this._onTimeout === null) return this;
    if (this.#entry.heapIndex >= 0) timeouts.remove(this.#entry);
    this.#entry.deadline = getMonotonicTime() + this._idleTimeout;
    timeouts.insert(this.#entry);
    this._setPending(true);
    return this;
  }

  close(): this {
    this._onTimeout = null;
    this.#stop();
    return this;
  }

  _run(): void {
    if (this._repeat === null || this._onTimeout === null) this.#stop();
    else this.refresh();
    if (this._onTimeout !== null) runTask(this.#context, this._onTimeout, this, this.#args);
  }

  [Symbol.dispose](): void {
    this.close();
  }

  [Symbol.toPrimitive](): number {
    this.#id ||= ++lastTimeoutId;
    if (!this._destroyed) timeoutsById.set(this.#id, this);
    return this.#id;
  }

  #stop(): void {
    if (this.#entry.heapIndex >= 0) timeouts.remove(this.#entry);
    if (this.#id !== 0) timeoutsById.delete(this.#id);
    this._setPending(false);
  }
}

class Immediate extends Timer {
  readonly _onImmediate: Callback;
  readonly #args: unknown[];
  readonly #context = getAsyncContext();

  constructor(callback: Callback, args: unknown[]) {
    super();
    validateFunction(callback, "callback");
    this._onImmediate = callback;
    this.#args = args;
    this._setPending(true);
    immediates.push(this);
  }

  _run(): void {
    if (this._destroyed) return;
    this._setPending(false);
    runTask(this.#context, this._onImmediate, this, this.#args);
  }

  [Symbol.dispose](): void {
    this._setPending(false);
  }
}

function normalizeDelay(delay: unknown): number {
  const milliseconds = Number(delay);
  if (milliseconds > MAX_DELAY_MS) {
    const message = `${milliseconds} does not fit into a 32-bit signed integer.\nTimeout duration was set to 1.`;
    process.emitWarning(message, "TimeoutOverflowWarning");
  }
  return milliseconds >= 1 && milliseconds <= MAX_DELAY_MS ? Math.trunc(milliseconds) : 1;
}

function clearTimer(timer: unknown): void {
  if (timer instanceof Timeout) timer.close();
  else if (typeof timer === "number" || typeof timer === "string") timeoutsById.get(Number(timer))?.close();
}

export const timerFunctions = {
  setTimeout: (callback: Callback, delay?: unknown, ...args: unknown[]) => new Timeout(callback, delay, args, false),
  setInterval: (callback: Callback, delay?: unknown, ...args: unknown[]) => new Timeout(callback, delay, args, true),
  setImmediate: (callback: Callback, ...args: unknown[]) => new Immediate(callback, args),
  clearTimeout: (timer: unknown) => clearTimer(timer),
  clearInterval: (timer: unknown) => clearTimer(timer),
  clearImmediate(immediate: unknown): void {
    if (immediate instanceof Immediate) immediate._setPending(false);
  },
};
Object.assign(globalThis, timerFunctions);

export function hasReferencedTimers(): boolean {
  return referencedTimerCount > 0;
}

/** Returns the milliseconds until a timer is due, which is infinite without one. */
export function getNextTimerDelay(): number {
  if (immediates.length > 0) return 0;
  const entry = timeouts.peek();
  return entry === undefined ? Number.POSITIVE_INFINITY : Math.max(0, entry.deadline - getMonotonicTime());
}

export function runDueTimeouts(): void {
  if (timeouts.peek() === undefined) return;
  const now = getMonotonicTime();
  for (let entry = timeouts.peek(); entry !== undefined && entry.deadline <= now; entry = timeouts.peek()) {
    entry.timeout._run();
  }
}

export function runImmediates(): void {
  if (immediates.length === 0) return;
  const batch = immediates;
  immediates = [];
  for (let index = 0; index < batch.length; index++) batch[index]._run();
}
