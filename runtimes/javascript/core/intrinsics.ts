// Runs before wasm-rquickjs, which wraps these functions. The wrappers slow down every call, and add only a partial
// AsyncLocalStorage and details in util.inspect.

const NATIVE_FUNCTIONS: [object, ...string[]][] = [
  [Math, "random"],
  [Object, "setPrototypeOf"],
  [Promise.prototype, "then", "catch", "finally"],
  [Reflect, "setPrototypeOf"],
  [String.prototype, "repeat"],
  [WeakMap.prototype, "set", "delete"],
  [WeakSet.prototype, "add", "delete"],
];

const originals = NATIVE_FUNCTIONS.flatMap(([owner, ...names]) =>
  names.map((name) => ({ owner, name, value: Reflect.get(owner, name) })),
);

export default function restoreIntrinsics(): void {
  for (const { owner, name, value } of originals) Reflect.set(owner, name, value);
}
