// Makes `node:fs` accept the descriptors 0, 1 and 2, which loggers such as pino use directly.

import fs from "node:fs";
import { onceReady } from "./event-loop.ts";
import { getBinding } from "./host.ts";
import { createBrokenPipeError, getInputPollableId, readInput, writeOutput } from "./stdio.ts";

type AnyFunction = (...args: unknown[]) => unknown;
type Operation = (descriptor: number, ...args: never[]) => unknown;

const DESCRIPTORS = new Map<unknown, number>(
  ["stdin", "stdout", "stderr"].flatMap((name, descriptor) =>
    [descriptor, `/dev/${name}`, `/dev/fd/${descriptor}`].map((key) => [key, descriptor] as const),
  ),
);
const FIFO_MODE = fs.constants.S_IFIFO | 0o600;

const { waitForPollables } = getBinding<{ waitForPollables: (ids: number[], timeoutMs: number) => void }>("pollables");

/** Input that a `read` had no room for. */
let unreadInput: Uint8Array = new Uint8Array();

function readBlocking(maxLength: number): Uint8Array {
  while (unreadInput.length === 0) {
    waitForPollables([getInputPollableId()], Number.POSITIVE_INFINITY);
    const chunk = readInput();
    if (chunk === null) break;
    unreadInput = chunk ?? unreadInput;
  }
  const bytes = unreadInput.subarray(0, maxLength);
  unreadInput = unreadInput.subarray(bytes.length);
  return bytes;
}

type Range = number | null | { offset?: number; length?: number };

function selectBytes(view: ArrayBufferView, range?: Range, length?: unknown): Uint8Array {
  const options = typeof range === "object" && range !== null ? range : { offset: range, length };
  const offset = options.offset ?? 0;
  const byteLength = typeof options.length === "number" ? options.length : view.byteLength - offset;
  return new Uint8Array(view.buffer, view.byteOffset + offset, byteLength);
}

function write(descriptor: number, data: string | ArrayBufferView, range?: Range, lengthOrEncoding?: unknown): number {
  const encoding = typeof lengthOrEncoding === "string" ? (lengthOrEncoding as BufferEncoding) : undefined;
  const bytes = typeof data === "string" ? Buffer.from(data, encoding) : selectBytes(data, range, lengthOrEncoding);
  if (descriptor === 0 || !writeOutput(descriptor, bytes)) throw createBrokenPipeError();
  return bytes.length;
}

function writeFile(descriptor: number, data: string | ArrayBufferView): void {
  write(descriptor, data);
}

const OPERATIONS: Record<string, Operation> = {
  appendFile: writeFile,
  close: () => undefined,
  fdatasync: () => undefined,
  fstat: () =>
    Object.assign(fs.statSync("/"), { mode: FIFO_MODE, size: 0, isDirectory: () => false, isFIFO: () => true }),
  fsync: () => undefined,
  open: (descriptor) => descriptor,
  read(_descriptor, view: ArrayBufferView, range?: Range, length?: number) {
    const target = selectBytes(view, range, length);
    const bytes = readBlocking(target.length);
    target.set(bytes);
    return bytes.length;
  },
  readFile(_descriptor, options?: BufferEncoding | { encoding?: BufferEncoding }) {
    const chunks = [];
    do chunks.push(readBlocking(Number.POSITIVE_INFINITY));
    while (chunks[chunks.length - 1].length > 0);
    const encoding = typeof options === "string" ? options : options?.encoding;
    return encoding ? Buffer.concat(chunks).toString(encoding) : Buffer.concat(chunks);
  },
  write,
  writeFile,
  writev: (descriptor, views: Uint8Array[]) => write(descriptor, Buffer.concat(views)),
};

/** Replaces `fs[name]` with a function that calls `handle` instead if its first argument names a standard stream. */
function intercept(name: string, handle: (descriptor: number, args: unknown[]) => unknown): void {
  const original: AnyFunction = Reflect.get(fs, name);
  const replacement = (...args: unknown[]) => {
    const descriptor = DESCRIPTORS.get(args[0]);
    return descriptor === undefined ? original(...args) : handle(descriptor, args.slice(1));
  };
  Reflect.set(fs, name, Object.defineProperties(replacement, Object.getOwnPropertyDescriptors(original)));
}

for (const [name, operation] of Object.entries(OPERATIONS)) {
  const run = (descriptor: number, args: unknown[]) => operation(descriptor, ...(args as never[]));
  intercept(`${name}Sync`, run);
  intercept(name, (descriptor, args) => {
    const callback = (typeof args.at(-1) === "function" ? args.pop() : () => undefined) as AnyFunction;
    const complete = () => {
      try {
        setImmediate(callback, null, run(descriptor, args), args[0]);
      } catch (error) {
        setImmediate(callback, error);
      }
    };
    if (name.startsWith("read") && unreadInput.length === 0) onceReady(getInputPollableId(), complete);
    else complete();
  });
}
