const date = new Date("2026-07-04T15:05:09.123Z");
const LOCALES = ["en-US", "en", "de-DE", "ja-JP"];
const mapLocales = (format) => () => LOCALES.map(format);

export const intlCases = {
  defaults: () => [
    date.toLocaleString(),
    date.toLocaleDateString(),
    date.toLocaleTimeString(),
    new Intl.DateTimeFormat().format(date),
  ],
  localZone: () => [
    Intl.DateTimeFormat().resolvedOptions().timeZone,
    date.getHours(),
    date.getTimezoneOffset(),
    new Date(2026, 0, 1).toISOString(),
  ],
  dates: mapLocales((locale) => date.toLocaleString(locale, { timeZone: "Asia/Kolkata" })),
  dateStyles: mapLocales((locale) =>
    date.toLocaleString(locale, { dateStyle: "long", timeStyle: "short", timeZone: "UTC" }),
  ),
  dateFields: mapLocales((locale) =>
    date.toLocaleDateString(locale, { weekday: "long", month: "short", day: "numeric" }),
  ),
  zoneNames: () =>
    ["short", "long", "shortOffset", "longOffset"].map((timeZoneName) =>
      date.toLocaleTimeString("en-US", { timeZone: "America/New_York", timeZoneName }),
    ),
  parts() {
    const fields = { year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit" };
    return new Intl.DateTimeFormat("en-US", { ...fields, hour12: false, timeZone: "Europe/Kyiv" }).formatToParts(date);
  },
  invalidZone: () =>
    Promise.try(() => date.toLocaleString("en", { timeZone: "Mars/Olympus" })).catch((error) => error.name),
  defaultNumbers: () =>
    [0, -0, 1234567, -1234.5, 0.12345, 1e21, Number.NaN, 10n ** 20n].map((value) => value.toLocaleString()),
  numbers: mapLocales((locale) => (1234567.891).toLocaleString(locale, { maximumFractionDigits: 2 })),
  currencies: mapLocales((locale) =>
    new Intl.NumberFormat(locale, { style: "currency", currency: "EUR" }).format(-1234.5),
  ),
  numberStyles: () =>
    [{ style: "percent" }, { notation: "compact" }, { style: "unit", unit: "megabyte" }].map((options) =>
      Intl.NumberFormat("en", options).format(12345.678),
    ),
  collation: () => [
    ["b", "Z", "ä", "A", "a", "_c", "10", "9"].sort((a, b) => a.localeCompare(b)),
    ["z", "ä", "a"].sort(new Intl.Collator("sv").compare),
    ["a10", "a9"].sort((a, b) => a.localeCompare(b, undefined, { numeric: true })),
    "a".localeCompare("Á", "en", { sensitivity: "base" }),
  ],
  text: () => [
    new Intl.RelativeTimeFormat("de", { numeric: "auto" }).format(-2, "day"),
    new Intl.ListFormat("en", { type: "disjunction" }).format(["a", "b", "c"]),
    new Intl.PluralRules("en", { type: "ordinal" }).select(22),
    new Intl.DisplayNames(["fr"], { type: "region" }).of("US"),
    new Intl.DurationFormat("en").format({ hours: 1, minutes: 5 }),
    Array.from(new Intl.Segmenter().segment("e\u0301👨‍👩‍👧"), (item) => item.segment),
    "i".toLocaleUpperCase("tr"),
  ],
  locales: () => [
    Intl.getCanonicalLocales(["EN-us", "iw"]),
    new Intl.Locale("zh-TW").maximize().toString(),
    new Intl.NumberFormat("xx").resolvedOptions().locale,
    Intl.DateTimeFormat.supportedLocalesOf(["de-DE", "xx"]),
    new Intl.NumberFormat() instanceof Intl.NumberFormat,
    Intl.supportedValuesOf("timeZone").includes("Europe/Berlin"),
  ],
  temporal: () => date.toTemporalInstant().toZonedDateTimeISO("Europe/Berlin").add({ months: 6 }).toString(),
};
