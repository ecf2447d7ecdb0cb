/** Defines properties with the attributes of built-in ones. */

/** Defines each entry of `values` on `target` as writable, configurable and not enumerable. */
export function defineHidden(target: object, values: object): void {
  for (const name of Reflect.ownKeys(values)) {
    const value: unknown = Reflect.get(values, name);
    Object.defineProperty(target, name, { value, writable: true, configurable: true, enumerable: false });
  }
}
