/** The local time zone, which the variable `TZ` selects, and the zone data of `Intl.DateTimeFormat`. */

import { getBinding, onStart } from "../../core/index.ts";

type Period = [startSeconds: number, abbreviation: string, offsetSeconds: number, isDst: boolean];

const binding = getBinding<{
  setLocalTimeZone(name: string): string;
  listTimeZones(): string[];
  listTransitions(name: string, endSeconds: number): Period[];
}>("timeZone");

/** Daylight saving time is projected up to this time. */
const LAST_TRANSITION_SECONDS = Date.UTC(2400, 0) / 1000;

/** Applies the current value of `TZ` to `Date`, and returns the zone's name. */
export function refreshLocalTimeZone(): string {
  return binding.setLocalTimeZone(process.env.TZ?.replace(/^:/, "") ?? "UTC");
}

/** Returns FormatJS's `tzData`, which computes a zone's periods at their first use. */
export function createTimeZoneTable(): Record<string, Period[]> {
  const periodsByZone = new Map<string, Period[]>();
  const listPeriods = (name: string) => binding.listTransitions(name, LAST_TRANSITION_SECONDS);
  const table = {};
  for (const name of binding.listTimeZones()) {
    Object.defineProperty(table, name, {
      enumerable: true,
      get: () => periodsByZone.getOrInsertComputed(name, listPeriods),
    });
  }
  return table;
}

onStart(refreshLocalTimeZone);
