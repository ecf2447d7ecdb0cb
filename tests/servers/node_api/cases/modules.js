export const moduleCases = {
  /** A missing export is worse than one that throws: an `import` of it stops the server from starting. */
  async missingExports({ exportsByModule }) {
    const missingNames = [];
    for (const [name, exportNames] of Object.entries(exportsByModule)) {
      const namespace = await import(`node:${name}`).catch(() => ({}));
      missingNames.push(...exportNames.filter((key) => !(key in namespace)).map((key) => `${name}.${key}`));
    }
    return missingNames;
  },
  globals: () =>
    Object.getOwnPropertyNames(globalThis)
      // The crate's modules need their internal globals and `require`, which are not enumerable.
      .filter((name) => !name.startsWith("__") && name !== "require")
      .sort(),
};
