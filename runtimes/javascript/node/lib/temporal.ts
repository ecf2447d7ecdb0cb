export { Temporal } from "temporal-polyfill/implementation";
