// Fast paths for `node:path`, whose normalization examines one character at a time, for paths that need none.

import path from "node:path";

const { normalize, resolve } = path;

/** Returns whether `text` is absolute, and has no trailing slash and no empty, `.` or `..` component. */
export function isNormalizedAbsolute(text: unknown): text is string {
  return (
    typeof text === "string" &&
    text[0] === "/" &&
    !text.endsWith("/") &&
    !text.includes("//") &&
    !(text.includes("/.") && /\/\.\.?(\/|$)/.test(text))
  );
}

path.normalize = (text) => (isNormalizedAbsolute(text) ? text : normalize(text));

path.resolve = (...segments) => {
  const last = segments[segments.length - 1];
  return isNormalizedAbsolute(last) ? last : resolve(...segments);
};
