/** `Intl.Collator` and `String.prototype.localeCompare`, on ICU4X. */

import { getBinding } from "../../core/index.ts";
import { defineHidden } from "../properties.ts";
import { DEFAULT_LOCALE, getCanonicalLocales, removeExtensions } from "./locale-data.ts";

interface NativeCollator {
  compare(left: string, right: string): number;
}

const { Collator: NativeCollator } = getBinding<{
  Collator: new (locale: string, sensitivity: string, ignoresPunctuation: boolean) => NativeCollator;
}>("collation");

class Collator {
  #native: NativeCollator;
  #options: Intl.ResolvedCollatorOptions;

  constructor(locales?: unknown, options: Intl.CollatorOptions = {}) {
    const [locale = DEFAULT_LOCALE] = getCanonicalLocales(locales);
    const getKeyword = (key: string) => new RegExp(`-u(?:-\\w+)*-${key}(?:-(\\w{3,})|\\b)`).exec(locale);
    const { usage = "sort", sensitivity = "variant", ignorePunctuation = false } = options;
    if (!["base", "accent", "case", "variant"].includes(sensitivity)) {
      throw new RangeError(`Value ${sensitivity} out of range for Intl.Collator options property sensitivity`);
    }
    const collation = options.collation ?? getKeyword("co")?.[1] ?? "default";
    const numeric = Boolean(options.numeric ?? (getKeyword("kn") && getKeyword("kn")?.[1] !== "false"));
    const caseFirst = options.caseFirst ?? getKeyword("kf")?.[1] ?? "false";
    const keywords = `${collation === "default" ? "" : `co-${collation}-`}kf-${caseFirst}-kn-${numeric}`;
    this.#native = new NativeCollator(
      `${removeExtensions(locale)}-u-${keywords}`,
      sensitivity,
      Boolean(ignorePunctuation),
    );
    this.#options = { locale, usage, sensitivity, ignorePunctuation, collation, numeric, caseFirst };
  }

  static supportedLocalesOf(locales: unknown): string[] {
    return getCanonicalLocales(locales);
  }

  get compare(): (left: unknown, right: unknown) => number {
    return (left, right) => this.#native.compare(`${left}`.toWellFormed(), `${right}`.toWellFormed());
  }

  resolvedOptions(): Intl.ResolvedCollatorOptions {
    return { ...this.#options };
  }
}

const compareByDefault = new Collator().compare;
// A sort passes the same arguments to each comparison.
let lastComparison = { key: "", compare: compareByDefault };

defineHidden(Intl, { Collator: new Proxy(Collator, { apply: (_, __, args) => Reflect.construct(Collator, args) }) });
defineHidden(String.prototype, {
  localeCompare(this: string, other: unknown, locales?: unknown, options?: Intl.CollatorOptions): number {
    if (locales === undefined && options === undefined) return compareByDefault(this, other);
    const key = `${locales} ${JSON.stringify(options)}`;
    if (lastComparison.key !== key) lastComparison = { key, compare: new Collator(locales, options).compare };
    return lastComparison.compare(this, other);
  },
});
