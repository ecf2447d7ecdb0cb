import childProcess from "node:child_process";
import dns from "node:dns/promises";
import { once } from "node:events";
import http from "node:http";
import http2 from "node:http2";
import util from "node:util";
import { Worker } from "node:worker_threads";

export const unsupportedCases = {
  spawn: () => once(childProcess.spawn("git", ["status"]), "close"),
  async spawnWithoutErrorListener() {
    const child = childProcess.spawn(process.execPath, ["check.js"], { detached: true, stdio: "ignore" });
    throw { code: await new Promise((resolve) => child.on("exit", resolve)) };
  },
  exec: () => util.promisify(childProcess.exec)("git status"),
  execSync: () => childProcess.execSync("git status"),
  worker: () => once(new Worker("/worker.js"), "online"),
  listen: () => once(http.createServer().listen(8080), "listening"),
  async webAssembly() {
    // Neither rejection is handled, as in undici and Emscripten, and the server must survive both.
    WebAssembly.compile(new Uint8Array()).catch();
    Promise.reject(new WebAssembly.RuntimeError("abort"));
    await new Promise(setImmediate);
    return WebAssembly.compile(new Uint8Array());
  },
  addon: () => process.dlopen({}, "addon.node"),
  http2: () => http2.connect("https://a.test"),
  dnsRecord: () => dns.resolveSrv("a.test"),
  resourceUsage: () => process.resourceUsage(),
  locale: () => (1).toLocaleString("yo"),
};
