import { loadLibrary } from "../../core/index.ts";

/** A FormatJS library reads `Intl` while it loads, to find native implementations. That must not load others. */
export let isLoadingLibrary = false;

export function loadIntlLibrary<Exports>(name: string): Exports {
  isLoadingLibrary = true;
  try {
    return loadLibrary<Exports>(name);
  } finally {
    isLoadingLibrary = false;
  }
}
