/**
 * ECMAScript keeps the target of a new or dereferenced `WeakRef` alive until the current job ends. QuickJS counts
 * references, and would free it at once.
 */

const keptObjects = new Set<WeakKey>();

function keepDuringJob(target: WeakKey | undefined): void {
  if (target === undefined) return;
  if (keptObjects.size === 0) process.nextTick(() => keptObjects.clear());
  keptObjects.add(target);
}

const { deref: readTarget } = WeakRef.prototype;
WeakRef.prototype.deref = function deref() {
  const target = readTarget.call(this);
  keepDuringJob(target);
  return target;
};

globalThis.WeakRef = WeakRef.prototype.constructor = new Proxy(WeakRef, {
  construct(NativeWeakRef, args, newTarget) {
    const reference = Reflect.construct(NativeWeakRef, args, newTarget);
    keepDuringJob(args[0]);
    return reference;
  },
});

export {};
