import { getBinding } from "./host.ts";

/** The store of each AsyncLocalStorage. The engine carries it across promise reactions. */
export type AsyncContext = ReadonlyMap<object, unknown> | undefined;

export const { getAsyncContext, setAsyncContext } = getBinding<{
  getAsyncContext: () => AsyncContext;
  /** Returns the previous context. */
  setAsyncContext: (context: AsyncContext) => AsyncContext;
}>("engine");

export type Callback = (...parameters: never[]) => unknown;

export function callInContext(context: AsyncContext, callback: Callback, receiver: unknown, args: unknown[]): unknown {
  const previousContext = setAsyncContext(context);
  try {
    return Reflect.apply(callback, receiver, args);
  } finally {
    setAsyncContext(previousContext);
  }
}
