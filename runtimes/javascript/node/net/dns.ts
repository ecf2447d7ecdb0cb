/** `node:dns`. The host resolves addresses only, and only for granted hosts. */

import type { LookupAddress, LookupOptions } from "node:dns";
import net from "node:net";
import util from "node:util";
import { defineBuiltin, getBinding } from "../../core/index.ts";
import {
  type CodedError,
  createArgumentTypeError,
  createSystemError,
  createUnsupportedFunction,
  markUnsupported,
} from "../errors.ts";
import { Poller } from "./poller.ts";

interface NameLookup {
  getPollable(): number;
  takeAddresses(): string[] | undefined;
}

type Callback = (error: Error | null, ...results: unknown[]) => void;

const { NameLookup } = getBinding<{ NameLookup: new (hostname: string) => NameLookup }>("tcp");
const ERROR_NAMES = `NODATA FORMERR SERVFAIL NOTFOUND NOTIMP REFUSED BADQUERY BADNAME BADFAMILY BADRESP CONNREFUSED
  TIMEOUT FILE NOMEM DESTRUCTION BADSTR BADFLAGS NONAME BADHINTS NOTINITIALIZED LOADIPHLPAPI ADDRGETNETWORKPARAMS
  CANCELLED`.split(/\s+/);
const RECORD_TYPES = ["Any", "Caa", "Cname", "Mx", "Naptr", "Ns", "Ptr", "Soa", "Srv", "Tlsa", "Txt"];

let defaultResultOrder = "verbatim";

function resolveAddresses(hostname: string): Promise<string[]> {
  if (net.isIP(hostname)) return Promise.resolve([hostname]);
  return new Promise((resolve, reject) => {
    const nameLookup = new NameLookup(hostname);
    new Poller().poll(
      () => nameLookup.takeAddresses(),
      () => nameLookup.getPollable(),
      resolve,
      reject,
    );
  });
}

export function lookup(hostname: string, ...args: [Callback] | [LookupOptions | number | undefined, Callback]): void {
  if (typeof hostname !== "string") throw createArgumentTypeError("hostname", "string", hostname);
  const [familyOrOptions, callback] = args.length === 1 ? [undefined, args[0]] : args;
  const options = typeof familyOrOptions === "number" ? { family: familyOrOptions } : (familyOrOptions ?? {});
  const family = Number(String(options.family ?? 0).replace("IPv", ""));
  const order = options.order ?? (options.verbatim === false ? "ipv4first" : defaultResultOrder);
  const fail = (code: string) => {
    const error = createSystemError(code === "EINVAL" ? "ENOTFOUND" : code, "getaddrinfo", hostname, { hostname });
    process.nextTick(callback, error);
  };
  resolveAddresses(hostname).then(
    (addresses) => {
      const results = addresses
        .map((address): LookupAddress => ({ address, family: net.isIP(address) }))
        .filter((result) => family === 0 || result.family === family);
      if (order !== "verbatim") results.sort((a, b) => (a.family - b.family) * (order === "ipv4first" ? 1 : -1));
      const [first] = results;
      if (!first) fail("ENOTFOUND");
      else if (options.all) process.nextTick(callback, null, results);
      else process.nextTick(callback, null, first.address, first.family);
    },
    (error: CodedError) => fail(error.code),
  );
}

function lookupAsync(hostname: string, options?: LookupOptions | number): Promise<unknown> {
  return new Promise((resolve, reject) => {
    lookup(hostname, options, (error, address, family) => {
      if (error) reject(error);
      else resolve(Array.isArray(address) ? address : { address, family });
    });
  });
}

function createUnsupportedQuery(name: string, syscall: string) {
  return (hostname: string, ...args: unknown[]) => {
    const error = createSystemError("ENOTIMP", syscall, hostname, { hostname });
    process.nextTick(args.at(-1) as Callback, markUnsupported(error, "api", `dns.${name}`));
  };
}

function createAddressQuery(family: 4 | 6) {
  return (hostname: string, ...args: [Callback] | [{ ttl?: boolean }, Callback]) => {
    const callback = args.at(-1) as Callback;
    if (args.length === 2 && args[0]?.ttl) {
      createUnsupportedQuery(`resolve${family} with ttl`, family === 4 ? "queryA" : "queryAaaa")(hostname, callback);
      return;
    }
    lookup(hostname, { family, all: true }, (error, results) => {
      callback(error, error ? undefined : (results as LookupAddress[]).map((result) => result.address));
    });
  };
}

const recordQueries: Record<string, (hostname: string, callback: Callback) => void> = {
  resolve4: createAddressQuery(4),
  resolve6: createAddressQuery(6),
  ...Object.fromEntries(
    RECORD_TYPES.map((type) => [`resolve${type}`, createUnsupportedQuery(`resolve${type}`, `query${type}`)]),
  ),
};

function resolve(hostname: string, ...args: [Callback] | [string, Callback]): void {
  const [type, callback] = args.length === 1 ? ["A", args[0]] : args;
  const name = `resolve${{ A: "4", AAAA: "6" }[type] ?? type[0] + type.slice(1).toLowerCase()}`;
  (recordQueries[name] ?? createUnsupportedQuery(name, "query"))(hostname, callback);
}

function createModule(queries: object, lookupFunction: unknown, lookupService: unknown): object {
  const resolverMethods = {
    ...queries,
    getServers: createUnsupportedFunction("dns.getServers"),
    setServers: createUnsupportedFunction("dns.setServers"),
  };
  class Resolver {
    cancel = createUnsupportedFunction("dns.Resolver.cancel");
  }
  Object.assign(Resolver.prototype, resolverMethods);
  return {
    ...Object.fromEntries(ERROR_NAMES.map((name) => [name, `E${name}`])),
    EOF: "EOF",
    ...resolverMethods,
    Resolver,
    lookup: lookupFunction,
    lookupService,
    getDefaultResultOrder: () => defaultResultOrder,
    setDefaultResultOrder(order: string) {
      defaultResultOrder = order;
    },
  };
}

const queries = { ...recordQueries, resolve, reverse: createUnsupportedQuery("reverse", "getHostByAddr") };
const lookupService = createUnsupportedQuery("lookupService", "getnameinfo");
const promiseQueries = Object.fromEntries(
  Object.entries(queries).map(([name, query]) => [name, util.promisify(query)]),
);
const promises = createModule(promiseQueries, lookupAsync, util.promisify(lookupService));
const dns = { ...createModule(queries, lookup, lookupService), ADDRCONFIG: 32, ALL: 16, V4MAPPED: 8, promises };
Object.defineProperty(lookup, util.promisify.custom, { value: lookupAsync });

defineBuiltin("dns", () => dns);
defineBuiltin("dns/promises", () => promises);
