// The event loop. Like Node's, each iteration runs due timeouts, then I/O callbacks, then immediates.

import { getAsyncContext } from "./async-context.ts";
import { getBinding } from "./host.ts";
import { runTask } from "./ticks.ts";
import { getNextTimerDelay, hasReferencedTimers, runDueTimeouts, runImmediates } from "./timers.ts";

const { waitForPollables } = getBinding<{
  waitForPollables: (ids: number[], timeoutMs: number) => number[];
}>("pollables");

const watchers: Watcher[] = [];
// Servers may replace the global.
const clock = performance;

/** The total time that the loop has waited for timers and I/O. */
export let idleTimeMs = 0;
/** The `pollableId` of each watcher. */
const pollableIds: number[] = [];

/** A wait for one pollable. It keeps the event loop alive unless it is unreferenced. */
export class Watcher {
  readonly pollableId: number;
  readonly callback: () => void;
  readonly context = getAsyncContext();
  #isReferenced = true;

  constructor(pollableId: number, callback: () => void) {
    this.pollableId = pollableId;
    this.callback = callback;
  }

  ref(): void {
    this.#isReferenced = true;
  }

  unref(): void {
    this.#isReferenced = false;
  }

  hasRef(): boolean {
    return this.#isReferenced;
  }

  /** Returns whether the watcher was still waiting. */
  cancel(): boolean {
    const index = watchers.indexOf(this);
    if (index < 0) return false;
    watchers.splice(index, 1);
    pollableIds.splice(index, 1);
    return true;
  }

  /** Waits again, after the callback has been called. */
  restart(): this {
    watchers.push(this);
    pollableIds.push(this.pollableId);
    return this;
  }
}

/** Calls `callback` once, when the pollable that the native crate registered as `pollableId` is ready. */
export function onceReady(pollableId: number, callback: () => void): Watcher {
  return new Watcher(pollableId, callback).restart();
}

/** Runs until no referenced timer or watcher is left, even after `beforeExit`. */
export function runEventLoop(): void {
  do {
    while (isAlive()) {
      runDueTimeouts();
      if (!isAlive()) break;
      runReadyWatchers(getNextTimerDelay());
      runImmediates();
    }
    runTask(undefined, () => process.emit("beforeExit", Number(process.exitCode ?? 0)));
  } while (isAlive());
}

function isAlive(): boolean {
  for (let index = 0; index < watchers.length; index++) if (watchers[index].hasRef()) return true;
  return hasReferencedTimers();
}

function runReadyWatchers(timeoutMs: number): void {
  if (timeoutMs === 0 && watchers.length === 0) return;
  const waitStart = clock.now();
  const readyIds = waitForPollables(pollableIds, timeoutMs);
  idleTimeMs += clock.now() - waitStart;
  // A callback may add and cancel watchers.
  const candidates = watchers.slice();
  for (let index = 0; index < candidates.length; index++) {
    const watcher = candidates[index];
    if (readyIds.includes(watcher.pollableId) && watcher.cancel()) runTask(watcher.context, watcher.callback);
  }
}
