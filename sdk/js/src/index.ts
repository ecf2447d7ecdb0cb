/**
 * Write a toolpen plugin as ordinary functions.
 *
 * Top-level code runs once, at build time. Each call then starts from that state, in a fresh instance.
 */

export * as asks from "./asks.js";
export * as client from "./client.js";
export type { Content, Extra, Message } from "./content.js";
export { assistant, audio, embedded, image, link, promptResult, text, toolResult, user } from "./content.js";
export { complete, plugin, prompt, resource, tool } from "./declare.js";
export { env } from "./env.js";
export { BadArguments, Failed, NotFound } from "./errors.js";
export * as files from "./files.js";
export * as http from "./http.js";
export { listChanged, log, progress, resourceChanged } from "./report.js";
export * as store from "./store.js";
