/** Retries the non-blocking operations of one native resource until they complete. */

import { onceReady } from "../../core/index.ts";
import type { CodedError } from "../errors.ts";

export interface NativeByteStreams {
  getReadPollable(): number;
  /** Returns `undefined` if no bytes are available yet, and `null` at the end of the stream. */
  read(): Uint8Array | null | undefined;
  getWritePollable(): number;
  /** Returns the number of bytes written, or `undefined` while an earlier write is pending. */
  write(chunk: Uint8Array): number | undefined;
}

type ErrorHandler = (error: CodedError) => void;

export class Poller {
  #waits = new Set<ReturnType<typeof onceReady>>();
  #isReferenced = true;

  /** Calls `attempt` until it returns something other than `undefined`. The first call is synchronous. */
  poll<T>(
    attempt: () => T | undefined,
    getPollable: () => number,
    onResult: (result: T) => void,
    onError: ErrorHandler,
  ) {
    let result: T | undefined;
    try {
      result = attempt();
    } catch (error) {
      onError(error as CodedError);
      return;
    }
    if (result === undefined) this.wait(getPollable(), () => this.poll(attempt, getPollable, onResult, onError));
    else onResult(result);
  }

  wait(pollable: number, callback: () => void): void {
    const wait = onceReady(pollable, () => {
      this.#waits.delete(wait);
      callback();
    });
    if (!this.#isReferenced) wait.unref();
    this.#waits.add(wait);
  }

  /** Passes the next chunk to `onChunk`, or `null` at the end of the stream. */
  read(streams: NativeByteStreams, onChunk: (chunk: Buffer | null) => void, onError: ErrorHandler): void {
    this.poll(
      () => streams.read(),
      () => streams.getReadPollable(),
      (bytes) => onChunk(bytes && Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)),
      onError,
    );
  }

  /** Calls `callback` once the host has sent all of `chunk`, so that closing the stream loses nothing. */
  write(streams: NativeByteStreams, chunk: Uint8Array, callback: (error?: CodedError) => void): void {
    let remaining = chunk;
    const writeRemaining = () => {
      for (let count = streams.write(remaining); count !== undefined; count = streams.write(remaining)) {
        if (remaining.length === 0) return true;
        remaining = remaining.subarray(count);
      }
      return undefined;
    };
    this.poll(
      writeRemaining,
      () => streams.getWritePollable(),
      () => callback(),
      callback,
    );
  }

  /** Sets whether pending operations keep the event loop alive. */
  setReferenced(isReferenced: boolean): void {
    this.#isReferenced = isReferenced;
    for (const wait of this.#waits) isReferenced ? wait.ref() : wait.unref();
  }

  /** Abandons all pending operations. Call it before closing the resource. */
  cancel(): void {
    for (const wait of this.#waits) wait.cancel();
    this.#waits.clear();
  }
}
