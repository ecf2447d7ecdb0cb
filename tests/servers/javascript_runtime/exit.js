// Each case ends the process, and prints a line that starts with "marker" to stderr.

import { writeSync } from "node:fs";

const neverSettled = new Promise(() => {});

export function exitCall() {
  process.on("exit", (status) => writeSync(2, `marker exit ${status}\n`));
  process.exit(3);
}

export function uncaughtError() {
  setImmediate(() => {
    throw new TypeError("marker uncaught");
  });
  return neverSettled;
}

export function unhandledRejection() {
  Promise.reject(new RangeError("marker rejected"));
  return neverSettled;
}

export function failingHandler() {
  process.on("uncaughtException", () => {
    throw new Error("marker handler");
  });
  return uncaughtError();
}

export function emptyEventLoop() {
  process.stdin.pause();
  setInterval(() => {}, 1).unref();
  process.once("beforeExit", () =>
    setTimeout(() => {
      console.error("marker before exit");
      process.exitCode = 5;
    }),
  );
  return neverSettled;
}

export function outOfMemory() {
  const arrays = [];
  for (;;) arrays.push(new Array(1 << 20).fill(0));
}
