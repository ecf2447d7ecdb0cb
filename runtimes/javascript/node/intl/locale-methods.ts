/** The `toLocale…` methods. Their most common calls, without arguments, do not load FormatJS. */

import { defineHidden } from "../properties.ts";
import { getCanonicalLocales } from "./locale-data.ts";

type Locales = string | string[] | undefined;

const DATE_DEFAULTS = { year: "numeric", month: "numeric", day: "numeric" } as const;
const TIME_DEFAULTS = { hour: "numeric", minute: "numeric", second: "numeric" } as const;
const DATE_OPTIONS = ["weekday", "year", "month", "day", "dateStyle"] as const;
const TIME_OPTIONS = ["dayPeriod", "hour", "minute", "second", "fractionalSecondDigits", "timeStyle"] as const;
const MAX_CACHED_FORMATS = 32;

const cachedFormats = new Map<string, Intl.DateTimeFormat | Intl.NumberFormat>();

/** Creating a format is slow, and a loop usually repeats the same arguments. */
function getFormat(className: "DateTimeFormat" | "NumberFormat", locales: Locales, options: object | undefined) {
  if (cachedFormats.size >= MAX_CACHED_FORMATS) cachedFormats.clear();
  const key = `${className} ${locales} ${JSON.stringify(options)} ${process.env.TZ}`;
  return cachedFormats.getOrInsertComputed(key, () => Reflect.construct(Intl[className], [locales, options]));
}

function usesDefaults(locales: Locales, options: object | undefined): boolean {
  return options === undefined && (locales === undefined || locales === "en-US" || locales === "en");
}

function formatDefaultDate(date: Date): string {
  return `${date.getMonth() + 1}/${date.getDate()}/${date.getFullYear()}`;
}

function formatDefaultTime(date: Date): string {
  const hours = date.getHours();
  return `${hours % 12 || 12}${date.toTimeString().slice(2, 8)} ${hours < 12 ? "AM" : "PM"}`;
}

function createDateMethod(defaults: object, fieldNames: readonly string[], formatDefault: (date: Date) => string) {
  return function formatDate(this: Date, locales?: Locales, options?: Record<string, unknown>): string {
    if (Number.isNaN(this.getTime())) return "Invalid Date";
    if (usesDefaults(locales, options) && this.getFullYear() > 0) return formatDefault(this);
    const hasFields = fieldNames.some((name) => options?.[name] !== undefined);
    return getFormat("DateTimeFormat", locales, hasFields ? options : { ...options, ...defaults }).format(
      this.getTime(),
    );
  };
}

function formatNumber(this: number | bigint, locales?: Locales, options?: object): string {
  const value = this.valueOf();
  const digits = String(value);
  if (usesDefaults(locales, options) && value !== 0 && /^-?\d+(\.\d{1,3})?$/.test(digits)) {
    return digits.replace(/\d+/, (integer) => integer.replace(/\B(?=(\d{3})+$)/g, ","));
  }
  return getFormat("NumberFormat", locales, options).format(value as number);
}

function isTurkic(locales: Locales): boolean {
  return /^(tr|az)\b/.test(getCanonicalLocales(locales)[0] ?? "");
}

defineHidden(Date.prototype, {
  toLocaleDateString: createDateMethod(DATE_DEFAULTS, DATE_OPTIONS, formatDefaultDate),
  toLocaleTimeString: createDateMethod(TIME_DEFAULTS, TIME_OPTIONS, formatDefaultTime),
  toLocaleString: createDateMethod(
    { ...DATE_DEFAULTS, ...TIME_DEFAULTS },
    [...DATE_OPTIONS, ...TIME_OPTIONS],
    (date) => `${formatDefaultDate(date)}, ${formatDefaultTime(date)}`,
  ),
});
defineHidden(Number.prototype, { toLocaleString: formatNumber });
defineHidden(BigInt.prototype, { toLocaleString: formatNumber });
defineHidden(Array.prototype, {
  toLocaleString(this: (number | null)[], locales?: Locales, options?: object): string {
    return Array.from(this, (item) => item?.toLocaleString(locales, options)).join(",");
  },
});
defineHidden(String.prototype, {
  toLocaleLowerCase(this: string, locales?: Locales): string {
    return (isTurkic(locales) ? `${this}`.replaceAll("I", "ı").replaceAll("İ", "i") : `${this}`).toLowerCase();
  },
  toLocaleUpperCase(this: string, locales?: Locales): string {
    return (isTurkic(locales) ? `${this}`.replaceAll("i", "İ") : `${this}`).toUpperCase();
  },
});
