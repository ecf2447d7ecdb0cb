// Enforces the `timeout` option of `node:vm`, which wasm-rquickjs only validates.

import vm from "node:vm";
import { getBinding } from "./host.ts";

const { callWithTimeout } = getBinding<{
  callWithTimeout: (run: () => unknown, timeoutMs: number) => unknown;
}>("interrupts");

function enforceTimeout(owner: object, name: string, optionsIndex: number): void {
  const original = Reflect.get(owner, name);
  Reflect.set(owner, name, function (this: unknown, ...args: ({ timeout?: unknown } | undefined)[]) {
    const timeout = args[optionsIndex]?.timeout;
    const run = () => Reflect.apply(original, this, args);
    return typeof timeout === "number" && timeout >>> 0 === timeout ? callWithTimeout(run, timeout) : run();
  });
}

for (const name of ["runInContext", "runInNewContext", "runInThisContext"]) {
  const contextParameterCount = name === "runInThisContext" ? 0 : 1;
  enforceTimeout(vm.Script.prototype, name, contextParameterCount);
  enforceTimeout(vm, name, contextParameterCount + 1);
}
