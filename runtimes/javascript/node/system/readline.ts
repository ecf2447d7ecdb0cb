/** `node:readline` for files and pipes. A sandboxed server never has a terminal. */

import events, { EventEmitter } from "node:events";
import type { Readable, Writable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { defineBuiltin } from "../../core/index.ts";
import { createAbortError, createError, createUnsupportedFunctions } from "../errors.ts";

interface InterfaceOptions {
  input: Readable;
  output?: Writable;
  prompt?: string;
  signal?: AbortSignal;
}

class BaseInterface extends EventEmitter {
  input: Readable;
  output: Writable | undefined;
  terminal = false;
  closed = false;
  line = "";
  #prompt: string;
  #decoder = new StringDecoder();
  #partialLine = "";
  #endedWithReturn = false;
  #onAnswer: ((answer: string) => void) | undefined;

  constructor(inputOrOptions: Readable | InterfaceOptions, output?: Writable) {
    super();
    const options = "input" in inputOrOptions ? inputOrOptions : { input: inputOrOptions, output };
    [this.input, this.output, this.#prompt] = [options.input, options.output, options.prompt ?? "> "];
    const onData = (data: Buffer | string) => this.write(data);
    const onError = (error: Error) => this.emit("error", error);
    const onEnd = () => {
      const lastLine = this.#partialLine + this.#decoder.end();
      if (lastLine) this.emit("line", lastLine);
      this.close();
    };
    this.input.on("data", onData).on("error", onError).on("end", onEnd).resume();
    this.once("close", () => this.input.off("data", onData).off("error", onError).off("end", onEnd));
    options.signal?.addEventListener("abort", () => this.close());
  }

  write(data: Buffer | string): void {
    const decoded = typeof data === "string" ? data : this.#decoder.write(data);
    const text = this.#endedWithReturn ? decoded.replace(/^\n/, "") : decoded;
    this.#endedWithReturn = text.endsWith("\r");
    const lines = text.split(/\r\n|[\n\r\u2028\u2029]/);
    lines[0] = this.#partialLine + lines[0];
    this.#partialLine = lines.pop() ?? "";
    for (const line of lines) {
      const onAnswer = this.#onAnswer;
      this.#onAnswer = undefined;
      if (onAnswer) onAnswer(line);
      else this.emit("line", line);
    }
  }

  protected ask(query: string, onAnswer: (answer: string) => void): void {
    if (this.closed) throw createError("ERR_USE_AFTER_CLOSE", "readline was closed");
    this.#onAnswer = onAnswer;
    this.output?.write(query);
    this.resume();
  }

  getPrompt(): string {
    return this.#prompt;
  }

  setPrompt(prompt: string): void {
    this.#prompt = prompt;
  }

  prompt(): void {
    this.output?.write(this.#prompt);
  }

  pause(): this {
    this.input.pause();
    return this;
  }

  resume(): this {
    this.input.resume();
    return this;
  }

  close(): void {
    if (this.closed) return;
    this.closed = true;
    this.pause();
    this.emit("close");
  }

  [Symbol.dispose](): void {
    this.close();
  }

  [Symbol.asyncIterator](): AsyncIterator<string> {
    const lines = events.on(this, "line", { close: ["close"], highWaterMark: 1024 });
    return (async function* () {
      for await (const [line] of lines) yield line;
    })();
  }
}

class CallbackInterface extends BaseInterface {
  question(query: string, ...args: unknown[]): void {
    this.ask(query, args.at(-1) as (answer: string) => void);
  }
}

class PromiseInterface extends BaseInterface {
  question(query: string, { signal }: { signal?: AbortSignal } = {}): Promise<string> {
    return new Promise((resolve, reject) => {
      signal?.addEventListener("abort", () => reject(createAbortError(signal)));
      this.ask(query, resolve);
    });
  }
}

/** Returns a function that writes the control sequence for its numeric arguments to a stream. */
function createControlFunction(format: (first: number, second?: number) => string) {
  return (stream: Writable | undefined, ...args: unknown[]) => {
    const [first = 0, second] = args.filter((argument) => typeof argument === "number");
    return (
      stream?.write(format(first, second), args.find((argument) => typeof argument === "function") as () => void) ??
      true
    );
  };
}

function formatMove(distance: number, backward: string, forward: string): string {
  return distance === 0 ? "" : `\x1b[${Math.abs(distance)}${distance < 0 ? backward : forward}`;
}

const promises = {
  Interface: PromiseInterface,
  createInterface: (input: Readable, output?: Writable) => new PromiseInterface(input, output),
  ...createUnsupportedFunctions("readline/promises", "Readline"),
};

defineBuiltin("readline/promises", () => promises);
defineBuiltin("readline", () => ({
  Interface: CallbackInterface,
  createInterface: (input: Readable, output?: Writable) => new CallbackInterface(input, output),
  clearLine: createControlFunction((direction) => `\x1b[${direction < 0 ? 1 : direction > 0 ? 0 : 2}K`),
  clearScreenDown: createControlFunction(() => "\x1b[0J"),
  cursorTo: createControlFunction((x, y) => (y === undefined ? `\x1b[${x + 1}G` : `\x1b[${y + 1};${x + 1}H`)),
  moveCursor: createControlFunction((x, y = 0) => formatMove(x, "D", "C") + formatMove(y, "A", "B")),
  promises,
  ...createUnsupportedFunctions("readline", "emitKeypressEvents"),
}));
