/** `node:perf_hooks`: marks, measures, their observers, and the time that the event loop is active. */

import perfHooks from "node:perf_hooks";
import { idleTimeMs } from "../../core/index.ts";
import { createUnsupportedFunction, createUnsupportedFunctions } from "../errors.ts";
import { defineHidden } from "../properties.ts";

type EventLoopTimes = { idle: number; active: number };
type Time = string | number | undefined;

const { performance: clock } = perfHooks;
const observers = new Map<PerformanceObserver, string[]>();
let entries: PerformanceEntry[] = [];

class PerformanceEntry {
  name = "";
  entryType = "";
  startTime = 0;
  duration = 0;
  detail: unknown = null;

  toJSON(): object {
    return { ...this };
  }
}

class PerformanceMark extends PerformanceEntry {
  constructor(name: string, { startTime = clock.now(), detail = null }: { startTime?: number; detail?: unknown } = {}) {
    super();
    Object.assign(this, { name: String(name), entryType: "mark", startTime, detail });
  }
}

class PerformanceMeasure extends PerformanceEntry {}

class PerformanceObserverEntryList {
  #getEntries: () => PerformanceEntry[];

  constructor(getEntries: () => PerformanceEntry[]) {
    this.#getEntries = getEntries;
  }

  getEntries(): PerformanceEntry[] {
    return this.#getEntries().toSorted((a, b) => a.startTime - b.startTime);
  }

  getEntriesByType(type: string): PerformanceEntry[] {
    return this.getEntries().filter((entry) => entry.entryType === type);
  }

  getEntriesByName(name: string, type?: string): PerformanceEntry[] {
    return (type ? this.getEntriesByType(type) : this.getEntries()).filter((entry) => entry.name === name);
  }
}

class PerformanceObserver {
  static supportedEntryTypes = ["mark", "measure"];
  #callback: (list: PerformanceObserverEntryList, observer: PerformanceObserver) => void;
  #records: PerformanceEntry[] = [];

  constructor(callback: (list: PerformanceObserverEntryList, observer: PerformanceObserver) => void) {
    this.#callback = callback;
  }

  static notifyAll(entry: PerformanceEntry): void {
    for (const [observer, types] of observers) {
      if (!types.includes(entry.entryType) || observer.#records.push(entry) > 1) continue;
      setImmediate(() => {
        const records = observer.takeRecords();
        if (records.length > 0) observer.#callback(new PerformanceObserverEntryList(() => records), observer);
      });
    }
  }

  observe({ entryTypes, type = "" }: { entryTypes?: string[]; type?: string }): void {
    observers.set(this, entryTypes ?? [...(observers.get(this) ?? []), type]);
  }

  disconnect(): void {
    observers.delete(this);
    this.takeRecords();
  }

  takeRecords(): PerformanceEntry[] {
    return this.#records.splice(0);
  }
}

function recordEntry<T extends PerformanceEntry>(entry: T): T {
  entries.push(entry);
  PerformanceObserver.notifyAll(entry);
  return entry;
}

function resolveTime(time: Time): number | undefined {
  if (typeof time !== "string") return time;
  const mark = entries.findLast((entry) => entry.entryType === "mark" && entry.name === time);
  if (!mark) throw new DOMException(`The "${time}" performance mark has not been set`, "SyntaxError");
  return mark.startTime;
}

function clearEntries(type: string, name: string | undefined): void {
  entries = entries.filter((entry) => entry.entryType !== type || (name !== undefined && entry.name !== name));
}

class Performance extends PerformanceObserverEntryList {
  now = clock.now;

  get timeOrigin(): number {
    return clock.timeOrigin;
  }

  mark(name: string, options?: object): PerformanceMark {
    return recordEntry(new PerformanceMark(name, options));
  }

  measure(name: string, start?: Time | { start?: Time; end?: Time; duration?: number; detail?: unknown }, end?: Time) {
    const options = typeof start === "object" ? start : { start, end };
    const [from, to] = [resolveTime(options.start), resolveTime(options.end)];
    const endTime =
      to ?? (from !== undefined && options.duration !== undefined ? from + options.duration : clock.now());
    const startTime = from ?? endTime - (options.duration ?? endTime);
    const fields = {
      name,
      entryType: "measure",
      startTime,
      duration: endTime - startTime,
      detail: options.detail ?? null,
    };
    return recordEntry(Object.assign(new PerformanceMeasure(), fields));
  }

  clearMarks(name?: string): void {
    clearEntries("mark", name);
  }

  clearMeasures(name?: string): void {
    clearEntries("measure", name);
  }

  /** `fetch` calls it. The host makes the connections, so there is no resource timing to record. */
  markResourceTiming(): void {}

  clearResourceTimings(): void {}

  setResourceTimingBufferSize(): void {}

  toJSON(): object {
    return { timeOrigin: this.timeOrigin };
  }
}

function measureEventLoop() {
  return { idle: idleTimeMs, active: clock.now() - idleTimeMs };
}

/** With two earlier results, it returns their difference. With one, it returns the difference from now. */
function eventLoopUtilization(first?: EventLoopTimes, second?: EventLoopTimes): object {
  const [end, start] = first && second ? [first, second] : [measureEventLoop(), first];
  const [idle, active] = [end.idle - (start?.idle ?? 0), end.active - (start?.active ?? 0)];
  return { idle, active, utilization: active / (idle + active) };
}

/** WASI has no CPU clock. The one thread runs whenever the event loop is not waiting. */
function cpuUsage(previous = { user: 0 }): NodeJS.CpuUsage {
  return { user: Math.round(measureEventLoop().active * 1000) - previous.user, system: 0 };
}

Object.assign(process, { cpuUsage, threadCpuUsage: cpuUsage });

const sharedMethods = { eventLoopUtilization, ...createUnsupportedFunctions("performance", "timerify") };
const performance = Object.assign(new Performance(() => entries), sharedMethods);
const classes = {
  Performance,
  PerformanceEntry,
  PerformanceMark,
  PerformanceMeasure,
  PerformanceObserver,
  PerformanceObserverEntryList,
  PerformanceResourceTiming: createUnsupportedFunction("PerformanceResourceTiming"),
};

defineHidden(globalThis, classes);
Object.assign(globalThis, { performance });
Object.assign(perfHooks, classes, sharedMethods, {
  performance,
  ...createUnsupportedFunctions(
    "perf_hooks",
    "monitorEventLoopDelay createHistogram createSlidingWindowHistogram importHistogram",
  ),
});
