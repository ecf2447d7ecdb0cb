/** Finds and loads the CLDR data of a locale. `recipes/javascript_locales.py` packs it. */

import zlib from "node:zlib";
import { getBinding } from "../../core/index.ts";
import { markUnsupported } from "../errors.ts";
import { loadIntlLibrary } from "./libraries.ts";

export const DEFAULT_LOCALE = "en-US";

export interface LocaleData {
  locale: string;
}

/** Maps each locale of CLDR to whether the runtime includes its data. */
type LocaleIndex = Record<string, boolean | undefined>;

const DATA_DIRECTORY = "/toolpen/runtime/intl";

// Unlike `node:fs`, this function also works while the snapshot is taken.
const { readFile } = getBinding<{ readFile(path: string): ArrayBuffer }>("files");
const indexes = new Map<string, LocaleIndex>();

export function getCanonicalLocales(locales: unknown): string[] {
  if (locales === undefined) return [];
  // The common forms need no alias tables, which are slow to load.
  if (typeof locales === "string" && /^(?!i[nw]|ji|mo|no|sh|tl)[a-z]{2}(-[A-Z]{2})?$/.test(locales)) return [locales];
  return loadIntlLibrary<{ getCanonicalLocales(locales: unknown): string[] }>("intl-locale").getCanonicalLocales(
    locales,
  );
}

export function removeExtensions(locale: string): string {
  return locale.replace(/-[a-z]-.*/, "");
}

function getIndex(className: string): LocaleIndex {
  const readIndex = () => JSON.parse(new TextDecoder().decode(readFile(`${DATA_DIRECTORY}/${className}/index.json`)));
  return indexes.getOrInsertComputed(className, readIndex);
}

/** Returns the CLDR locale that holds the data of `locale`, such as `de` for `de-DE`. */
export function findDataLocale(className: string, locale: string): string | undefined {
  const index = getIndex(className);
  const subtags = removeExtensions(locale)
    .replace(/^zh-(?=TW|HK|MO)/, "zh-Hant-")
    .split("-");
  const candidates = subtags.map((_, count) => subtags.slice(0, subtags.length - count).join("-"));
  return candidates.find((candidate) => Object.hasOwn(index, candidate));
}

export function getSupportedLocales(className: string, locales: unknown): string[] {
  return getCanonicalLocales(locales).filter((locale) => getIndex(className)[findDataLocale(className, locale) ?? ""]);
}

/** Returns the first of `locales` that CLDR knows, or the default locale. */
export function selectLocale(className: string, locales: unknown): string {
  return getCanonicalLocales(locales).find((locale) => findDataLocale(className, locale)) ?? DEFAULT_LOCALE;
}

/** Throws if the runtime does not include the data, since that of another locale would format differently from Node. */
export function readLocaleData(className: string, locale: string): LocaleData {
  const dataLocale = findDataLocale(className, locale) ?? "";
  if (!getIndex(className)[dataLocale]) {
    const name = `Intl.${className} for the locale ${locale}`;
    throw markUnsupported(new RangeError(name), "api", name);
  }
  const source = zlib.inflateSync(readFile(`${DATA_DIRECTORY}/${className}/${dataLocale}.js.zlib`));
  // Each file is a script that passes its data to `Intl.CLASS.__addLocaleData`.
  const entries: LocaleData[] = [];
  new Function("Intl", String(source))({
    [className]: { __addLocaleData: (entry: LocaleData) => entries.push(entry) },
  });
  return { ...entries[0], locale };
}
