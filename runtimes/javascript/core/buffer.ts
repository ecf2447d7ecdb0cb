// Native fast paths for Buffer. Any other arguments go to the implementation in wasm-rquickjs, which validates them.

import { getBinding } from "./host.ts";

type Format = (bytes: Uint8Array, start: number, end: number) => string;
type Parse = (text: string) => ArrayBuffer;

const text = getBinding<
  Record<"formatUtf8" | "formatLatin1" | "formatBase64" | "formatBase64Url" | "formatHex", Format> &
    Record<"parseUtf8" | "parseBase64", Parse> & {
      getUtf8Length: (text: string) => number;
      findText: (bytes: Uint8Array, text: string, start: number) => number;
      compareBytes: (left: Uint8Array, right: Uint8Array) => -1 | 0 | 1;
    }
>("text");

const FORMATTERS = new Map<unknown, Format>([
  [undefined, text.formatUtf8],
  ["utf8", text.formatUtf8],
  ["utf-8", text.formatUtf8],
  ["latin1", text.formatLatin1],
  ["binary", text.formatLatin1],
  ["base64", text.formatBase64],
  ["base64url", text.formatBase64Url],
  ["hex", text.formatHex],
]);
const PARSERS = new Map<unknown, Parse>([
  [undefined, text.parseUtf8],
  ["utf8", text.parseUtf8],
  ["utf-8", text.parseUtf8],
  ["base64", text.parseBase64],
  ["base64url", text.parseBase64],
]);

const FastBuffer: Uint8ArrayConstructor = Reflect.get(Buffer, Symbol.species);
const { from, byteLength, compare, concat } = Buffer;
const { toString: convertToString, indexOf, subarray } = Buffer.prototype;

function isIndex(value: unknown, length: number): value is number {
  return typeof value === "number" && value >>> 0 === value && value <= length;
}

Object.assign(Buffer, {
  from(value: unknown, encodingOrOffset?: unknown, length?: unknown): Uint8Array {
    if (typeof value === "string") {
      const parse = PARSERS.get(encodingOrOffset);
      if (parse !== undefined) return new FastBuffer(parse(value));
    } else if (value instanceof ArrayBuffer && encodingOrOffset === undefined && length === undefined) {
      return new FastBuffer(value);
    } else if (value instanceof Uint8Array || Array.isArray(value)) {
      return new FastBuffer(value);
    }
    return Reflect.apply(from, Buffer, [value, encodingOrOffset, length]);
  },
  byteLength(value: string, encoding?: BufferEncoding): number {
    const isUtf8 = typeof value === "string" && PARSERS.get(encoding) === text.parseUtf8;
    return isUtf8 ? text.getUtf8Length(value) : byteLength(value, encoding);
  },
  concat(list: Uint8Array[], totalLength?: number): Uint8Array {
    if (totalLength !== undefined || !Array.isArray(list)) return concat(list, totalLength);
    let length = 0;
    for (let index = 0; index < list.length; index++) {
      if (!(list[index] instanceof Uint8Array)) return concat(list);
      length += list[index].length;
    }
    const result = new FastBuffer(length);
    for (let index = 0, offset = 0; index < list.length; offset += list[index++].length)
      result.set(list[index], offset);
    return result;
  },
  compare(left: Uint8Array, right: Uint8Array): number {
    const areBytes = left instanceof Uint8Array && right instanceof Uint8Array;
    return areBytes ? text.compareBytes(left, right) : compare(left, right);
  },
});

Object.assign(Buffer.prototype, {
  toString(this: Uint8Array, encoding?: unknown, start: unknown = 0, end: unknown = this.length): string {
    const format = FORMATTERS.get(encoding);
    if (format !== undefined && isIndex(end, this.length) && isIndex(start, end)) return format(this, start, end);
    return convertToString.call(this, encoding, start, end);
  },
  subarray(this: Uint8Array, start: unknown = 0, end: unknown = this.length): Uint8Array {
    if (!isIndex(end, this.length) || !isIndex(start, end)) return subarray.call(this, start, end);
    return new FastBuffer(this.buffer as ArrayBuffer, this.byteOffset + start, end - start);
  },
  indexOf(this: Uint8Array, value: unknown, start: unknown = 0, encoding?: unknown): number {
    if (value === "" && this.length === 0) return 0;
    const isUtf8Search = typeof value === "string" && encoding === undefined && isIndex(start, this.length);
    return isUtf8Search ? text.findText(this, value, start) : indexOf.call(this, value, start, encoding);
  },
});
