/** Makes `node:stream` understand web streams, and adds the compression streams. */

import stream, { Duplex } from "node:stream";
import consumers from "node:stream/consumers";
import webStreams from "node:stream/web";
import zlib from "node:zlib";
import { createError } from "../errors.ts";
import { defineHidden } from "../properties.ts";

/** The fields of web-streams-polyfill, which implements the web streams. */
interface WebStreamState {
  _state: string;
  _disturbed?: boolean;
}

function extendPredicate(
  name: string,
  testWebStream: (state: WebStreamState) => boolean,
  testNodeStream = Reflect.get(stream, name),
) {
  Reflect.set(stream, name, (value: unknown) =>
    value instanceof ReadableStream || value instanceof WritableStream
      ? testWebStream(value as unknown as WebStreamState)
      : testNodeStream(value),
  );
}

extendPredicate("isDisturbed", (state) => state._disturbed === true);
extendPredicate(
  "isErrored",
  (state) => state._state === "errored",
  (value?: Duplex) => Boolean(value?.errored),
);
extendPredicate(
  "isReadable",
  (state) => state._state === "readable",
  (value?: Duplex) => value?.readable ?? null,
);
extendPredicate(
  "isWritable",
  (state) => state._state === "writable",
  (value?: Duplex) => value?.writable ?? null,
);
Object.assign(stream, {
  isDestroyed: (value?: Duplex) => value?.destroyed ?? null,
  _isArrayBufferView: ArrayBuffer.isView,
});
Object.assign(consumers, { bytes: async (source: Duplex) => new Uint8Array(await consumers.arrayBuffer(source)) });

function createCodecStreamClass(name: string, codecs: Record<string, () => Duplex>) {
  class CodecStream {
    readonly readable: ReadableStream;
    readonly writable: WritableStream;

    constructor(format: string) {
      const createCodec = Object.hasOwn(codecs, format) ? codecs[format] : undefined;
      if (!createCodec)
        throw createError("ERR_INVALID_ARG_VALUE", `The argument 'format' is invalid. Received '${format}'`, TypeError);
      ({ readable: this.readable, writable: this.writable } = Duplex.toWeb(createCodec()));
    }
  }
  return Object.defineProperty(CodecStream, "name", { value: name });
}

const compressionStreams = {
  CompressionStream: createCodecStreamClass("CompressionStream", {
    brotli: zlib.createBrotliCompress,
    deflate: zlib.createDeflate,
    "deflate-raw": zlib.createDeflateRaw,
    gzip: zlib.createGzip,
  }),
  DecompressionStream: createCodecStreamClass("DecompressionStream", {
    brotli: zlib.createBrotliDecompress,
    deflate: zlib.createInflate,
    "deflate-raw": zlib.createInflateRaw,
    gzip: zlib.createGunzip,
  }),
};
Object.assign(webStreams, compressionStreams, { ReadableStreamTee: (source: ReadableStream) => source.tee() });
defineHidden(globalThis, compressionStreams);
