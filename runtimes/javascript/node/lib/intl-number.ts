export { NumberFormat } from "@formatjs/intl-numberformat";
export { PluralRules } from "@formatjs/intl-pluralrules";
