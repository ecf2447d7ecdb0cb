/** Keeps the frames of the crate's own `Error.captureStackTrace` out of a trace, since packages index call sites. */

import { defineHidden } from "../properties.ts";

const captureFramesAbove = Error.captureStackTrace;

function captureStackTrace(target: object, topFunction?: unknown): void {
  captureFramesAbove(target, typeof topFunction === "function" ? topFunction : captureStackTrace);
}

defineHidden(Error, { captureStackTrace });
