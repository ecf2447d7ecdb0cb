/** In Node, a read or write at a given `position` leaves the file's current position unchanged. The crate moves it. */

import { nativeFileFunctions, replaceModuleExport } from "../../core/index.ts";

type NativeTransfer = (descriptor: number, ...args: unknown[]) => { bytesRead?: number; bytesWritten?: number };

/** `isDisplaced` is set while the native position differs from `current`. */
const positionsByDescriptor = new Map<number, { current: number; isDisplaced: boolean }>();

// The last argument of each function is the position.
for (const name of ["fs_read", "fs_write_buffer", "fs_write_string"]) {
  const transfer = nativeFileFunctions[name] as NativeTransfer;
  replaceModuleExport(nativeFileFunctions, name, (descriptor: number, ...args: unknown[]) => {
    const position = positionsByDescriptor.getOrInsert(descriptor, { current: 0, isDisplaced: false });
    const requested = args.pop();
    if (typeof requested === "number" && requested >= 0) {
      position.isDisplaced = true;
      return transfer(descriptor, ...args, requested);
    }
    const result = transfer(descriptor, ...args, position.isDisplaced ? position.current : null);
    position.current += result.bytesRead ?? result.bytesWritten ?? 0;
    position.isDisplaced = false;
    return result;
  });
}

const close = nativeFileFunctions.fs_close as NativeTransfer;
replaceModuleExport(nativeFileFunctions, "fs_close", (descriptor: number) => {
  positionsByDescriptor.delete(descriptor);
  return close(descriptor);
});
