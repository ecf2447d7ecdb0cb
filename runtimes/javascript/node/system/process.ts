/** What `process` and `node:os` say about the system. The sandbox presents itself as Node 26 on x64 Linux. */

import fs from "node:fs";
import os from "node:os";
import util from "node:util";
import { exitImmediately } from "../../core/index.ts";
import { createError, createSystemError, createUnsupportedFunctions, markUnsupported } from "../errors.ts";
import { defineHidden } from "../properties.ts";

/** All that 32-bit WebAssembly can address. The plugin's `memory` limit is usually lower. */
export const ADDRESS_SPACE_BYTES = 2 ** 32;

const NODE_VERSION = "26.15.1";
const HOSTNAME = "localhost";

function getFreeMemory(): number {
  return ADDRESS_SPACE_BYTES - process.memoryUsage.rss();
}

function createPermissionDeniedFunction(syscall: string): () => never {
  return () => {
    throw createSystemError("EPERM", syscall);
  };
}

function loadEnvFile(path: fs.PathLike = ".env"): void {
  for (const [name, value] of Object.entries(util.parseEnv(fs.readFileSync(path, "utf8")))) process.env[name] ??= value;
}

/** There is one process, so a signal either reaches its listeners or terminates it. */
function kill(pid: number, signal: NodeJS.Signals | number = "SIGTERM"): true {
  if (Number(pid) !== process.pid && Number(pid) !== 0) throw createSystemError("ESRCH", "kill");
  if (signal === 0) return true;
  const entry = Object.entries(os.constants.signals).find((nameAndNumber) => nameAndNumber.includes(signal));
  if (!entry) throw createError("ERR_UNKNOWN_SIGNAL", `Unknown signal: ${signal}`, TypeError);
  const [name, number] = entry;
  if (name !== "SIGKILL" && process.listenerCount(name) > 0) setImmediate(() => process.emit(name, name, number));
  else if (!["SIGCHLD", "SIGCONT", "SIGPIPE", "SIGURG", "SIGWINCH"].includes(name)) exitImmediately(128 + number);
  return true;
}

function createReferenceFunction(name: "ref" | "unref") {
  return (target?: Record<string | symbol, (() => void) | undefined>) =>
    void (target?.[Symbol.for(`nodejs.${name}`)] ?? target?.[name])?.call(target);
}

Object.assign(process, {
  version: `v${NODE_VERSION}`,
  platform: "linux",
  arch: "x64",
  title: "node",
  kill,
  moduleLoadList: [],
  // Packages select code paths by these versions, so they name the APIs on offer, not the implementation.
  versions: {
    node: NODE_VERSION,
    brotli: "1.2.1",
    icu: "78.3",
    modules: "147",
    napi: "10",
    openssl: "3.5.10",
    undici: "8.14.1",
    uv: "1.52.1",
    v8: "14.6.202.34",
    zlib: "1.4",
    zstd: "1.6.0",
  },
  release: { name: "node", lts: "Lithium" },
  features: { ...process.features, tls: true, tls_alpn: true, tls_sni: true },
  sourceMapsEnabled: false,
  setSourceMapsEnabled() {},
  availableMemory: getFreeMemory,
  loadEnvFile,
  openStdin: () => process.stdin.resume(),
  ref: createReferenceFunction("ref"),
  unref: createReferenceFunction("unref"),
  dlopen(_module: object, filename: string): never {
    throw markUnsupported(createError("ERR_DLOPEN_FAILED", filename), "native-code", filename);
  },
  finalization: createUnsupportedFunctions("process.finalization", "register registerBeforeExit unregister"),
  ...createUnsupportedFunctions("process", "resourceUsage"),
  ...createUnsupportedFunctions("process", "addUncaughtExceptionCaptureCallback getActiveResourcesInfo"),
  ...createUnsupportedFunctions("process", "execve", "subprocess"),
  ...Object.fromEntries(
    "setuid setgid seteuid setegid setgroups initgroups"
      .split(" ")
      .map((name) => [name, createPermissionDeniedFunction(name)]),
  ),
});

Object.assign(process.report, {
  getReport: () => ({
    header: { nodejsVersion: process.version, arch: process.arch, platform: process.platform, cwd: process.cwd() },
    sharedObjects: [],
  }),
  ...createUnsupportedFunctions("process.report", "writeReport"),
});

const osFunctions = {
  arch: () => process.arch,
  platform: () => process.platform,
  machine: () => "x86_64",
  type: () => "Linux",
  release: () => "0.0.0-toolpen",
  version: () => "toolpen sandbox",
  hostname: () => HOSTNAME,
  totalmem: () => ADDRESS_SPACE_BYTES,
  freemem: getFreeMemory,
  uptime: () => process.uptime(),
};
for (const [name, getValue] of Object.entries(osFunctions)) {
  defineHidden(getValue, { [Symbol.toPrimitive]: getValue });
  Reflect.set(os, name, getValue);
}
Object.assign(os, {
  userInfo: () => ({ uid: 0, gid: 0, username: process.env.USER ?? "toolpen", homedir: os.homedir(), shell: null }),
  ...createUnsupportedFunctions("os", "setPriority"),
});
Object.assign(os.constants, { dlopen: { RTLD_LAZY: 1, RTLD_NOW: 2, RTLD_GLOBAL: 256, RTLD_LOCAL: 0 } });
Reflect.deleteProperty(os, "userinfo");
