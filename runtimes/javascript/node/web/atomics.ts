/** `Atomics`, which QuickJS omits on WASI. With one thread, every operation is atomic. */

import { createUnsupportedError } from "../errors.ts";
import { defineHidden } from "../properties.ts";

/** The operators also work on the elements of a `BigInt64Array`. */
type IntegerArray = Int32Array;

const asyncWaiters = new Set<{ buffer: ArrayBufferLike; byteOffset: number; wake(result: string): void }>();

function load(array: IntegerArray, index: number): number {
  const value = array[index];
  if (value === undefined) throw new RangeError("Invalid atomic access index");
  return value;
}

function createUpdate(compute: (previous: number, operand: number, replacement: number) => number) {
  return (array: IntegerArray, index: number, operand: number, replacement = 0) => {
    const previous = load(array, index);
    array[index] = compute(previous, operand, replacement);
    return previous;
  };
}

/** Packages use it as a synchronous sleep. No other thread exists to end the wait. */
function wait(array: IntegerArray, index: number, expected: number, timeout = Number.POSITIVE_INFINITY): string {
  if (load(array, index) !== expected) return "not-equal";
  if (!Number.isFinite(timeout)) throw createUnsupportedError("Atomics.wait without a timeout", "thread");
  for (const deadline = performance.now() + timeout; performance.now() < deadline;);
  return "timed-out";
}

function waitAsync(array: IntegerArray, index: number, expected: number, timeout = Number.POSITIVE_INFINITY): object {
  if (load(array, index) !== expected) return { async: false, value: "not-equal" };
  if (timeout <= 0) return { async: false, value: "timed-out" };
  const { promise, resolve } = Promise.withResolvers();
  const wake = (result: string) => asyncWaiters.delete(waiter) && resolve(result);
  const waiter = { buffer: array.buffer, byteOffset: array.byteOffset + index * array.BYTES_PER_ELEMENT, wake };
  asyncWaiters.add(waiter);
  if (Number.isFinite(timeout)) setTimeout(wake, timeout, "timed-out").unref();
  return { async: true, value: promise };
}

function notify(array: IntegerArray, index: number, count = Number.POSITIVE_INFINITY): number {
  const byteOffset = array.byteOffset + index * array.BYTES_PER_ELEMENT;
  const waiters = [...asyncWaiters].filter(
    (waiter) => waiter.buffer === array.buffer && waiter.byteOffset === byteOffset,
  );
  return waiters.slice(0, count).map((waiter) => waiter.wake("ok")).length;
}

const atomics = {};
defineHidden(atomics, {
  load,
  store(array: IntegerArray, index: number, value: number): number {
    load(array, index);
    array[index] = value;
    return value;
  },
  add: createUpdate((previous, operand) => previous + operand),
  sub: createUpdate((previous, operand) => previous - operand),
  and: createUpdate((previous, operand) => previous & operand),
  or: createUpdate((previous, operand) => previous | operand),
  xor: createUpdate((previous, operand) => previous ^ operand),
  exchange: createUpdate((_previous, operand) => operand),
  compareExchange: createUpdate((previous, expected, replacement) => (previous === expected ? replacement : previous)),
  isLockFree: (size: number) => [1, 2, 4, 8].includes(size),
  pause() {},
  wait,
  waitAsync,
  notify,
  [Symbol.toStringTag]: "Atomics",
});
defineHidden(globalThis, { Atomics: atomics });
