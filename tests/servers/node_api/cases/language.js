import crypto from "node:crypto";
import { once } from "node:events";
import util from "node:util";
import vm from "node:vm";

export const languageCases = {
  identity: () => [process.version.split(".")[0], process.platform, process.release.name, navigator.userAgent],
  unicodeProperties: () => [
    "é1漢😀".match(/\p{L}|\p{Emoji_Presentation}/gu),
    /[\p{Script=Han}--\p{N}]/v.test("漢"),
    /^\p{RGI_Emoji}$/v.test("👨‍👩‍👧"),
  ],
  legacyRegExpProperties() {
    /(b)(x)?(c)/.test("abcd");
    const afterTest = [RegExp.$1, RegExp.$2, RegExp.$3, RegExp.$9, RegExp.lastMatch, RegExp.lastParen];
    const contexts = [RegExp.leftContext, RegExp.rightContext, RegExp.input];
    "a1b2".replace(/(\d)/g, "");
    return [afterTest, contexts, RegExp.$1];
  },
  callSites: function getCallSites() {
    const { prepareStackTrace } = Error;
    Error.prepareStackTrace = (_, sites) => sites;
    const holder = {};
    Error.captureStackTrace(holder);
    const [site] = holder.stack;
    Error.prepareStackTrace = prepareStackTrace;
    return [site.getFunctionName(), typeof site.getFileName(), typeof site.getLineNumber(), site.isEval()];
  },
  stackHeader: () => new TypeError("message").stack.split("\n")[0],
  recentBuiltins: () => [
    RegExp.escape("a.b"),
    Uint8Array.fromBase64("aGk=").toHex(),
    Iterator.concat([1], [2]).toArray(),
    JSON.stringify({ value: JSON.rawJSON("1e1000") }),
    new Map().getOrInsert("key", 1),
    Error.isError(new DOMException()),
  ],
  atomics() {
    const array = new Int32Array(new SharedArrayBuffer(8));
    return [Atomics.add(array, 0, 5), Atomics.compareExchange(array, 0, 5, 7), Atomics.wait(array, 0, 7, 1), array[0]];
  },
  async compressionStreams() {
    const compressed = new Blob(["text"]).stream().pipeThrough(new CompressionStream("gzip"));
    return new Response(compressed.pipeThrough(new DecompressionStream("gzip"))).text();
  },
  abortSignal() {
    const controller = new AbortController();
    const signal = AbortSignal.any([controller.signal]);
    controller.abort();
    return [signal instanceof EventTarget, signal.reason.name, signal.reason.message];
  },
  async broadcastChannel() {
    const [sender, receiver] = [new BroadcastChannel("name"), new BroadcastChannel("name")];
    sender.postMessage({ value: 1 });
    const [event] = await once(receiver, "message");
    for (const channel of [sender, receiver]) channel.close();
    return event.data;
  },
  async performanceObserver() {
    const { promise, resolve } = Promise.withResolvers();
    new PerformanceObserver(resolve).observe({ entryTypes: ["measure"] });
    performance.mark("start", { startTime: 1 });
    performance.measure("span", { start: "start", duration: 2 });
    return (await promise).getEntries().map(({ name, startTime, duration }) => [name, startTime, duration]);
  },
  async cpuUsage() {
    const [usage, utilization] = [process.cpuUsage(), performance.eventLoopUtilization()];
    await new Promise((resolve) => setTimeout(resolve, 20));
    return [usage.user > 0, process.cpuUsage(usage).user >= 0, performance.eventLoopUtilization(utilization).idle > 0];
  },
  urlPattern: () => new URLPattern({ pathname: "/users/:id" }).exec("https://a.test/users/7").pathname.groups,
  urls: () => [URL.parse("a", "https://bücher.test/x/y")?.href, URL.canParse("a"), new URLSearchParams("a=1&a=2").size],
  context: () => vm.runInNewContext("value + typeof process", { value: 1 }),
  inspection: () => util.inspect({ map: new Map([[1, [new Set()]]]), bytes: Buffer.from("a"), url: 1n }),
  async signatures() {
    const { privateKey, publicKey } = crypto.generateKeyPairSync("ec", { namedCurve: "P-256" });
    const signature = crypto
      .createSign("SHA256")
      .update("data")
      .sign(privateKey.export({ type: "pkcs8", format: "pem" }));
    const key = await crypto.subtle.importKey("raw", Buffer.from("key"), { name: "HMAC", hash: "SHA-256" }, false, [
      "sign",
    ]);
    const digest = await crypto.subtle.sign("HMAC", key, Buffer.from("data"));
    return [
      crypto.verify("SHA256", Buffer.from("data"), publicKey, signature),
      Buffer.from(digest).toString("base64url"),
    ];
  },
};
