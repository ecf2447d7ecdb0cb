/** The modules that inspect or embed V8, which this runtime does not contain. */

import { EventEmitter } from "node:events";
import { defineBuiltin } from "../../core/index.ts";
import { createUnsupportedError, createUnsupportedFunctions } from "../errors.ts";
import { ADDRESS_SPACE_BYTES } from "./process.ts";

function getHeapStatistics(): object {
  const { heapTotal, heapUsed, external, rss } = process.memoryUsage();
  return {
    total_heap_size: heapTotal,
    total_physical_size: rss,
    total_available_size: ADDRESS_SPACE_BYTES - rss,
    used_heap_size: heapUsed,
    heap_size_limit: ADDRESS_SPACE_BYTES,
    external_memory: external,
  };
}

defineBuiltin("v8", () => ({
  getHeapStatistics,
  // QuickJS has no heap spaces, and ignores flags as V8 ignores unknown ones.
  getHeapSpaceStatistics: () => [],
  setFlagsFromString() {},
  isStringOneByteRepresentation: (text: string) => !/[\u0100-\uffff]/.test(text),
  startupSnapshot: { isBuildingSnapshot: () => false },
  promiseHooks: createUnsupportedFunctions("v8.promiseHooks", "createHook onInit onBefore onAfter onSettled"),
  ...createUnsupportedFunctions(
    "v8",
    "cachedDataVersionTag getHeapSnapshot getHeapCodeStatistics getCppHeapStatistics Serializer Deserializer " +
      "DefaultSerializer DefaultDeserializer serialize deserialize takeCoverage stopCoverage writeHeapSnapshot " +
      "queryObjects setHeapSnapshotNearHeapLimit setHeapProfileNearHeapLimit GCProfiler startCpuProfile startHeapProfile",
  ),
}));

class Session extends EventEmitter {
  connect(): never {
    throw createUnsupportedError("inspector.Session");
  }

  disconnect(): void {}
}
Object.assign(Session.prototype, createUnsupportedFunctions("inspector.Session", "connectToMainThread post"));

for (const name of ["inspector", "inspector/promises"]) {
  defineBuiltin(name, () => ({
    Session,
    console,
    close() {},
    url: () => undefined,
    Network: {},
    NetworkResources: {},
    DOMStorage: {},
    ...createUnsupportedFunctions("inspector", "open waitForDebugger"),
  }));
}

defineBuiltin("sea", () => ({
  isSea: () => false,
  ...createUnsupportedFunctions("sea", "getAsset getRawAsset getAssetAsBlob getAssetKeys"),
}));
defineBuiltin("repl", () => createUnsupportedFunctions("repl", "start writer REPLServer Recoverable"));
defineBuiltin("trace_events", () => ({
  getEnabledCategories: () => undefined,
  ...createUnsupportedFunctions("trace_events", "createTracing"),
}));
defineBuiltin("wasi", () => createUnsupportedFunctions("wasi", "WASI", "native-code"));
defineBuiltin("ffi", () => createUnsupportedFunctions("ffi", "DynamicLibrary dlopen dlclose dlsym", "native-code"));
