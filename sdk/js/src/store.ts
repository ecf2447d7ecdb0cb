/** The plugin's key-value store of JSON values. It persists across calls and restarts, and needs no grant. */

import * as atomics from "wasi:keyvalue/atomics@0.2.0-draft2";
import { type Bucket, open } from "wasi:keyvalue/store@0.2.0-draft2";
import { Failed } from "./errors.js";
import { getErrorPayload, type Variant } from "./wit.js";

type StoreError = { tag: string; val?: string };

let cachedBucket: Bucket | undefined;

const toFailedError = (error: StoreError) => new Failed(error.val ?? "The plugin's store is not available.");
const encodeValue = (value: unknown) => new TextEncoder().encode(JSON.stringify(value ?? null));
const decodeValue = (stored?: Uint8Array) => stored && JSON.parse(new TextDecoder().decode(stored));

function withBucket<Value>(use: (bucket: Bucket) => Value): Value {
  try {
    cachedBucket ??= open("");
    return use(cachedBucket);
  } catch (error) {
    throw toFailedError(getErrorPayload(error));
  }
}

export function get<Value = unknown>(key: string): Value | undefined {
  return decodeValue(withBucket((bucket) => bucket.get(key)));
}

export function set(key: string, value: unknown): void {
  withBucket((bucket) => bucket.set(key, encodeValue(value)));
}

function deleteKey(key: string): void {
  withBucket((bucket) => bucket.delete(key));
}

export { deleteKey as delete };

/** Returns every key, in byte order. */
export function keys(): string[] {
  return withBucket((bucket) => {
    const pages = [];
    let cursor: string | undefined;
    do {
      const page = bucket.listKeys(cursor);
      pages.push(page.keys);
      cursor = page.cursor;
    } while (cursor !== undefined);
    return pages.flat();
  });
}

/** Stores and returns `change(value)`. `change` runs again if another call wrote in between. */
export function update<Value>(key: string, change: (value: Value | undefined) => Value): Value {
  let snapshot = withBucket((bucket) => atomics.Cas.new(bucket, key));
  for (;;) {
    const value = change(decodeValue(withBucket(() => snapshot.current())));
    if (value instanceof Promise) throw new TypeError("the function given to store.update cannot be async");
    try {
      atomics.swap(snapshot, encodeValue(value));
      return value;
    } catch (error) {
      const failure = getErrorPayload<Variant<"cas-failed", atomics.Cas> | Variant<"store-error", StoreError>>(error);
      if (failure.tag === "store-error") throw toFailedError(failure.val);
      snapshot = failure.val;
    }
  }
}

/** Adds `by` to a counter, which starts at zero, and returns the new value. */
export function increment(key: string, by = 1): number {
  // This avoids `atomics.increment`, because the engine traps on a negative 64-bit argument.
  return update<number>(key, (count = 0) => {
    if (!Number.isSafeInteger(by)) throw new TypeError(`the increment must be a safe integer, not ${by}`);
    if (!Number.isInteger(count) || !Number.isSafeInteger(count + by)) {
      throw new Failed(`The value of ${key} is not a counter, or the sum exceeds the safe integer range.`);
    }
    return count + by;
  });
}
