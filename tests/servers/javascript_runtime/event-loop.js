import { AsyncLocalStorage, AsyncResource } from "node:async_hooks";
import { EventEmitter } from "node:events";
import { setTimeout as sleep, setImmediate as waitForImmediate } from "node:timers/promises";
import { promisify } from "node:util";
import { createRandom } from "./helpers.js";

export function callbackOrder() {
  const order = [];
  const queueAll = (label) => {
    Promise.resolve().then(() => {
      order.push(`${label} promise`);
      process.nextTick(() => order.push(`${label} tick from promise`));
    });
    queueMicrotask(() => order.push(`${label} microtask`));
    process.nextTick(() => {
      order.push(`${label} tick`);
      process.nextTick(() => order.push(`${label} nested tick`));
    });
  };
  return new Promise((resolve) => {
    setTimeout(() => {
      setTimeout(() => resolve(order));
      setImmediate(queueAll, "first immediate");
      clearImmediate(setImmediate(queueAll, "cleared immediate"));
      setImmediate(queueAll, "second immediate");
      queueAll("timeout");
    });
  });
}

/** Returns, for each delay, the timeouts in the order in which they ran. */
export async function randomTimeouts() {
  const { getInteger } = createRandom(1);
  const indexesByDelay = Array.from({ length: 8 }, () => []);
  const timeouts = Array.from({ length: 300 }, (_, index) => {
    const delay = 1 + getInteger(7);
    return setTimeout(() => indexesByDelay[delay].push(index), delay);
  });
  for (let count = 0; count < 150; count++) {
    const timeout = timeouts[getInteger(timeouts.length)];
    clearTimeout(count % 2 ? timeout : Number(timeout));
  }
  await sleep(8);
  await sleep(1);
  return indexesByDelay;
}

export async function timerMethods() {
  let count = 0;
  await new Promise((resolve) => {
    const interval = setInterval(() => ++count === 3 && resolve(clearInterval(interval)), 1);
  });
  await new Promise((resolve) => {
    const timeout = setTimeout(() => (++count < 6 ? timeout.refresh() : resolve()), 1);
  });
  const unreferenced = setTimeout(() => count++, 60_000).unref();
  const aborted = await sleep(60_000, 0, { signal: AbortSignal.timeout(1) }).catch((error) => [error.name, error.code]);
  return [count, unreferenced.hasRef(), aborted, await promisify(setTimeout)(1, "value")];
}

export function asyncContext() {
  const storage = new AsyncLocalStorage({ defaultValue: "none" });
  const readIn = (schedule) => new Promise((resolve) => schedule(() => resolve(storage.getStore())));
  async function* generateStores() {
    await null;
    yield storage.getStore();
  }
  const readEverywhere = async () => {
    await waitForImmediate();
    const bound = AsyncResource.bind(() => storage.getStore());
    return [
      storage.getStore(),
      await Promise.all([setTimeout, setImmediate, process.nextTick, queueMicrotask].map(readIn)),
      // biome-ignore lint/suspicious/noThenProperty: the context must reach a thenable.
      await { then: (resolve) => resolve(storage.getStore()) },
      await Promise.reject().catch(() => storage.getStore()),
      await Array.fromAsync(generateStores()),
      storage.run("inner", bound),
      await storage.exit(readIn, setImmediate),
    ];
  };
  return Promise.all([storage.run("a", readEverywhere), storage.run("b", readEverywhere), readEverywhere()]);
}

export async function handledErrors() {
  const events = [];
  const emitter = new EventEmitter();
  for (const name of ["uncaughtException", "unhandledRejection", "rejectionHandled"]) {
    process.once(name, (error) => events.push([name, error.message]));
  }
  const rejected = Promise.reject(new Error("late"));
  Promise.reject(new Error("in time")).catch(() => {});
  await waitForImmediate();
  rejected.catch(() => {});
  await waitForImmediate();
  setImmediate(() => emitter.emit("error", new Error("thrown")));
  await waitForImmediate();
  return events;
}
