// `node:async_hooks`. Hooks can be created and enabled, but only AsyncLocalStorage and AsyncResource track context.

import { type Callback, callInContext, getAsyncContext, setAsyncContext } from "./async-context.ts";
import { defineBuiltin } from "./builtins.ts";
import { validateFunction } from "./errors.ts";
import { reportUnsupported } from "./host.ts";

let lastAsyncId = 1;
let currentResource: AsyncResource | undefined;
const topLevelResource = {};

class AsyncResource {
  readonly #context = getAsyncContext();
  readonly #asyncId = ++lastAsyncId;
  readonly #triggerAsyncId: number;

  constructor(_type: string, options?: number | { triggerAsyncId?: number }) {
    this.#triggerAsyncId = (typeof options === "number" ? options : options?.triggerAsyncId) ?? executionAsyncId();
  }

  static bind(callback: Callback, type?: string, receiver?: unknown): Callback {
    return new AsyncResource(type ?? "bound-anonymous-fn").bind(callback, receiver);
  }

  runInAsyncScope(callback: Callback, receiver?: unknown, ...args: unknown[]): unknown {
    const previousResource = currentResource;
    currentResource = this;
    try {
      return callInContext(this.#context, callback, receiver, args);
    } finally {
      currentResource = previousResource;
    }
  }

  bind(callback: Callback, receiver?: unknown): Callback {
    validateFunction(callback, "fn");
    const resource = this;
    function bound(this: unknown, ...args: unknown[]): unknown {
      return resource.runInAsyncScope(callback, receiver === undefined ? this : receiver, ...args);
    }
    return Object.defineProperty(bound, "length", { value: callback.length });
  }

  emitDestroy(): this {
    return this;
  }

  asyncId(): number {
    return this.#asyncId;
  }

  triggerAsyncId(): number {
    return this.#triggerAsyncId;
  }
}

class AsyncLocalStorage {
  readonly #defaultValue: unknown;
  readonly #name: string;

  constructor(options: { defaultValue?: unknown; name?: string } = {}) {
    this.#defaultValue = options.defaultValue;
    this.#name = options.name ?? "";
  }

  static bind(callback: Callback): Callback {
    return AsyncResource.bind(callback);
  }

  static snapshot(): Callback {
    return AsyncResource.bind((callback: (...args: unknown[]) => unknown, ...args: unknown[]) => callback(...args));
  }

  get name(): string {
    return this.#name;
  }

  getStore(): unknown {
    const context = getAsyncContext();
    return context?.has(this) ? context.get(this) : this.#defaultValue;
  }

  enterWith(store: unknown): void {
    setAsyncContext(new Map(getAsyncContext()).set(this, store));
  }

  run(store: unknown, callback: Callback, ...args: unknown[]): unknown {
    return callInContext(new Map(getAsyncContext()).set(this, store), callback, null, args);
  }

  exit(callback: Callback, ...args: unknown[]): unknown {
    return this.run(undefined, callback, ...args);
  }

  withScope(store: unknown): Disposable & { dispose: () => void } {
    const previousStore = this.getStore();
    this.enterWith(store);
    const dispose = () => this.enterWith(previousStore);
    return { dispose, [Symbol.dispose]: dispose };
  }

  disable(): void {
    const context = new Map(getAsyncContext());
    context.delete(this);
    setAsyncContext(context);
  }
}

class AsyncHook {
  /** Tracing libraries enable a hook while they load, so this reports the missing events instead of throwing. */
  enable(): this {
    reportUnsupported("api", "async_hooks.createHook");
    return this;
  }

  disable(): this {
    return this;
  }
}

function executionAsyncId(): number {
  return currentResource?.asyncId() ?? 0;
}

const asyncHooks = {
  AsyncLocalStorage,
  AsyncResource,
  asyncWrapProviders: Object.freeze({}),
  createHook: () => new AsyncHook(),
  executionAsyncId,
  executionAsyncResource: () => currentResource ?? topLevelResource,
  triggerAsyncId: () => currentResource?.triggerAsyncId() ?? 0,
};
defineBuiltin("async_hooks", () => asyncHooks);
