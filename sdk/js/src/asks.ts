/** Permission requests for `plugin({ asks })`. Each takes a `reason`, such as "to read your notes". */

import type { Right } from "./wit.js";

export type Ask = { right: Right; reason: string };

export const readFiles = (reason: string): Ask => ({ right: { tag: "read-files" }, reason });

/** Includes read access. */
export const writeFiles = (reason: string): Ask => ({ right: { tag: "write-files" }, reason });

/** `pattern` is `host`, `*.domain`, `host:port`, or `*` for every public address. */
export const host = (pattern: string, reason: string): Ask => ({ right: { tag: "host", val: pattern }, reason });

/** A secret header that toolpen adds to requests, so that the plugin never sees it. `prefix` precedes the secret. */
export function header(host: string, name: string, prefix: string, reason: string): Ask {
  return { right: { tag: "header", val: { host, name, prefix } }, reason };
}

/** An environment variable. */
export function variable(name: string, reason: string): Ask {
  return { right: { tag: "variable", val: { name, secret: false } }, reason };
}

/** An environment variable that `toolpen grant` reads without echo and stores under `secrets/`. */
export function secret(name: string, reason: string): Ask {
  return { right: { tag: "variable", val: { name, secret: true } }, reason };
}

/** Permission to use the client's model through `client.sample`. */
export const sampling = (reason: string): Ask => ({ right: { tag: "sampling" }, reason });
