/** `Intl`, on FormatJS, and `Temporal`. A library or a locale's data loads at its first use. */

import { defineHidden } from "../properties.ts";
import "./collator.ts";
import "./locale-methods.ts";
import { isLoadingLibrary, loadIntlLibrary } from "./libraries.ts";
import {
  findDataLocale,
  getCanonicalLocales,
  getSupportedLocales,
  type LocaleData,
  readLocaleData,
  removeExtensions,
  selectLocale,
} from "./locale-data.ts";
import { createTimeZoneTable, refreshLocalTimeZone } from "./time-zones.ts";

interface FormatClass {
  new (locale: string, options: object): object;
  __addLocaleData?(data: LocaleData): void;
  __setDefaultTimeZone?(name: string): void;
  tzData?: object;
  localeData: Record<string, unknown>;
  availableLocales: Set<string>;
}

const MEMBERS_BY_LIBRARY = {
  "intl-date-time": ["DateTimeFormat"],
  "intl-locale": ["Locale", "supportedValuesOf"],
  "intl-number": ["NumberFormat", "PluralRules"],
  "intl-text": ["DisplayNames", "DurationFormat", "ListFormat", "RelativeTimeFormat"],
};

type LibraryName = keyof typeof MEMBERS_BY_LIBRARY;

const installedLibraries = new Set<LibraryName>();

/** Returns `implementation`, changed to load the data of the requested locale before it constructs a format. */
function addLocaleLoading(className: string, implementation: FormatClass): object {
  // `DurationFormat` has no data files, and formats through `NumberFormat`.
  const dataClassName = className === "DurationFormat" ? "NumberFormat" : className;
  const preparedDataByLocale = new Map<string | undefined, unknown>();

  /** Locales with the same data, such as `en` and `en-US`, share its prepared form. */
  function addLocale(locale: string): void {
    const prepareData = () => {
      implementation.__addLocaleData?.(readLocaleData(className, locale));
      return implementation.localeData[locale];
    };
    implementation.localeData[locale] = preparedDataByLocale.getOrInsertComputed(
      findDataLocale(className, locale),
      prepareData,
    );
    implementation.availableLocales.add(locale);
  }

  function construct(_target: unknown, [locales, options]: unknown[], newTarget: object = implementation): object {
    const locale = selectLocale(dataClassName, locales);
    if (implementation.__addLocaleData) addLocale(removeExtensions(locale));
    implementation.__setDefaultTimeZone?.(refreshLocalTimeZone());
    const lookupOptions = Object.create(Object(options), { localeMatcher: { value: "lookup" } });
    return Reflect.construct(implementation, [locale, lookupOptions], newTarget as FormatClass);
  }

  if (implementation.tzData) implementation.tzData = createTimeZoneTable();
  defineHidden(implementation, {
    supportedLocalesOf: (locales: unknown) => getSupportedLocales(dataClassName, locales),
  });
  return new Proxy(implementation, { construct, apply: (target, _this, args) => construct(target, args) });
}

function installLibrary(name: LibraryName): void {
  if (installedLibraries.has(name)) return;
  installedLibraries.add(name);
  if (name === "intl-date-time" || name === "intl-text") installLibrary("intl-number");
  const library = loadIntlLibrary<Record<string, FormatClass>>(name);
  for (const member of MEMBERS_BY_LIBRARY[name]) {
    const value = library[member] as FormatClass;
    defineHidden(Intl, { [member]: name === "intl-locale" ? value : addLocaleLoading(member, value) });
  }
}

/** Defines a property that `install` replaces with its value at the first access. */
function defineLazyProperty(target: object, name: string, install: () => void): void {
  Object.defineProperty(target, name, {
    configurable: true,
    enumerable: false,
    get() {
      if (isLoadingLibrary) return undefined;
      install();
      return Reflect.get(target, name);
    },
    set(value) {
      install();
      defineHidden(target, { [name]: value });
    },
  });
}

for (const name of Object.keys(MEMBERS_BY_LIBRARY) as LibraryName[]) {
  for (const member of MEMBERS_BY_LIBRARY[name]) defineLazyProperty(Intl, member, () => installLibrary(name));
}
defineHidden(Intl, { getCanonicalLocales });

defineLazyProperty(globalThis, "Temporal", () => {
  installLibrary("intl-date-time");
  defineHidden(globalThis, { Temporal: loadIntlLibrary<{ Temporal: object }>("temporal").Temporal });
});
defineHidden(Date.prototype, {
  toTemporalInstant(this: Date) {
    return Temporal.Instant.fromEpochMilliseconds(this.getTime());
  },
});

// Preparing a locale's date patterns takes most of a second, so the snapshot holds those of the default locale.
new Intl.DateTimeFormat();
