export { DisplayNames } from "@formatjs/intl-displaynames";
export { DurationFormat } from "@formatjs/intl-durationformat";
export { default as ListFormat } from "@formatjs/intl-listformat";
export { default as RelativeTimeFormat } from "@formatjs/intl-relativetimeformat";
