/** Small exports that the crate omits from its modules. */

import assert from "node:assert";
import buffer from "node:buffer";
import crypto from "node:crypto";
import diagnosticsChannel from "node:diagnostics_channel";
import os from "node:os";
import url from "node:url";
import util from "node:util";
import vm from "node:vm";
import { createSystemError, createUnsupportedFunctions } from "../errors.ts";
import { defineHidden } from "../properties.ts";

function getSystemErrorName(errno: number): string {
  return (
    Object.entries(os.constants.errno).find(([, value]) => value === -errno)?.[0] ?? `Unknown system error ${errno}`
  );
}

function randomUUIDv7(): string {
  const time = Date.now().toString(16).padStart(12, "0");
  return `${time.slice(0, 8)}-${time.slice(8)}-7${crypto.randomUUID().slice(15)}`;
}

for (const target of [assert, assert.strict]) Object.assign(target, createUnsupportedFunctions("assert", "Assert"));

// These methods are undocumented, but parsers call them for speed.
for (const encoding of ["ascii", "base64", "base64url", "hex", "latin1", "ucs2", "utf8"] as const) {
  const { toString: decode } = Buffer.prototype;
  defineHidden(Buffer.prototype, {
    [`${encoding}Slice`](this: Buffer, start?: number, end?: number) {
      return decode.call(this, encoding, start, end);
    },
  });
}

Object.assign(buffer, {
  transcode: (source: Uint8Array, from: BufferEncoding, to: BufferEncoding) =>
    Buffer.from(Buffer.from(source).toString(from), to),
  ...createUnsupportedFunctions("buffer", "isLatin1"),
});
Object.assign(crypto, {
  randomUUIDv7,
  ...createUnsupportedFunctions(
    "crypto",
    "argon2 argon2Sync createMac decapsulate encapsulate getMacs parsePKCS12 setEngine secureHeapUsed X509Certificate",
  ),
});
Object.assign(diagnosticsChannel, createUnsupportedFunctions("diagnostics_channel", "boundedChannel BoundedChannel"));
Object.assign(vm, createUnsupportedFunctions("vm", "measureMemory"));
// Without an inspector, these do nothing in Node either.
for (const name of ["profile", "profileEnd", "timeStamp"]) Reflect.set(console, name, () => {});
Object.assign(console, { context: () => console, createTask: () => ({ run: (task: () => unknown) => task() }) });
Object.assign(url, { fileURLToPathBuffer: (location: string | URL) => Buffer.from(url.fileURLToPath(location)) });
Object.assign(util, {
  debug: util.debuglog,
  getSystemErrorName,
  _errnoException: (errno: number, syscall: string) => createSystemError(getSystemErrorName(errno), syscall),
  convertProcessSignalToExitCode: (signal: NodeJS.Signals) => 128 + os.constants.signals[signal],
  markPromiseAsHandled: (promise: Promise<unknown>) => void promise.catch(() => {}),
  ...createUnsupportedFunctions(
    "util",
    "_exceptionWithHostPort debounce diff getSystemErrorMap getSystemErrorMessage isPartialDeepStrictEqual MIMEParams " +
      "MIMEType setTraceSigInt throttle",
  ),
});
