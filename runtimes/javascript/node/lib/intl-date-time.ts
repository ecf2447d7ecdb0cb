export { DateTimeFormat } from "@formatjs/intl-datetimeformat";
