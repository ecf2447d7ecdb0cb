/** Zstandard in `node:zlib`. */

import { Transform, type TransformCallback } from "node:stream";
import zlib, { type ZstdOptions } from "node:zlib";
import { defineBuiltin, getBinding } from "../../core/index.ts";
import { createError, createUnsupportedError, createUnsupportedFunctions } from "../errors.ts";

interface ZstdCodec {
  process(chunk: Uint8Array, isLast: boolean): Uint8Array;
}

type Input = string | ArrayBuffer | NodeJS.ArrayBufferView;

const { ZstdCodec } = getBinding<{ ZstdCodec: new (compressionLevel: number | undefined) => ZstdCodec }>("zstandard");
const constants = {
  ZSTD_e_continue: 0,
  ZSTD_e_flush: 1,
  ZSTD_e_end: 2,
  ZSTD_c_compressionLevel: 100,
  ZSTD_d_windowLogMax: 100,
  ZSTD_CLEVEL_DEFAULT: 3,
};

function createCodec(compresses: boolean, options: ZstdOptions = {}): ZstdCodec {
  if (options.dictionary) throw createUnsupportedError("Zstandard dictionaries");
  const level = Number(options.params?.[constants.ZSTD_c_compressionLevel] ?? constants.ZSTD_CLEVEL_DEFAULT);
  return new ZstdCodec(compresses ? level : undefined);
}

function convertToBytes(input: Input): Uint8Array {
  return ArrayBuffer.isView(input)
    ? new Uint8Array(input.buffer, input.byteOffset, input.byteLength)
    : Buffer.from(input as string);
}

function createZstdApi(suffix: "Compress" | "Decompress"): object {
  const compresses = suffix === "Compress";

  class ZstdStream extends Transform {
    #codec: ZstdCodec;

    constructor(options?: ZstdOptions) {
      super();
      this.#codec = createCodec(compresses, options);
    }

    #process(chunk: Uint8Array, isLast: boolean, callback: TransformCallback): void {
      let output: Uint8Array;
      try {
        output = this.#codec.process(chunk, isLast);
      } catch (error) {
        callback(error as Error);
        return;
      }
      callback(null, output.length > 0 ? output : undefined);
    }

    override _transform(chunk: Buffer, _encoding: string, callback: TransformCallback): void {
      this.#process(chunk, false, callback);
    }

    override _flush(callback: TransformCallback): void {
      this.#process(new Uint8Array(), true, callback);
    }
  }

  function processSync(input: Input, options?: ZstdOptions): Buffer {
    const output = Buffer.from(createCodec(compresses, options).process(convertToBytes(input), true).buffer);
    if (output.length <= (options?.maxOutputLength ?? output.length)) return output;
    throw createError(
      "ERR_BUFFER_TOO_LARGE",
      `Cannot create a Buffer larger than ${options?.maxOutputLength} bytes`,
      RangeError,
    );
  }

  function processAsync(input: Input, ...args: unknown[]): void {
    const callback = args.pop() as () => void;
    Promise.try(processSync, input, args[0] as ZstdOptions).then(
      (output) => process.nextTick(callback, null, output),
      (error) => process.nextTick(callback, error),
    );
  }

  return {
    [`Zstd${suffix}`]: ZstdStream,
    [`createZstd${suffix}`]: (options?: ZstdOptions) => new ZstdStream(options),
    [`zstd${suffix}`]: processAsync,
    [`zstd${suffix}Sync`]: processSync,
  };
}

// The crate's `constants` cannot be replaced, so this is a new module object.
const extendedZlib = Object.defineProperties(
  {},
  {
    ...Object.getOwnPropertyDescriptors(zlib),
    constants: { value: Object.freeze({ ...zlib.constants, ...constants }), enumerable: true },
  },
);
Object.assign(extendedZlib, createZstdApi("Compress"), createZstdApi("Decompress"), {
  ...createUnsupportedFunctions(
    "zlib",
    "crc32c ZipEntry ZipFile ZipBuffer createZipArchive createZipArchiveSync zipFiles",
  ),
  ...createUnsupportedFunctions("zlib", "getMaxZipContentSize setMaxZipContentSize"),
});
defineBuiltin("zlib", () => extendedZlib);
