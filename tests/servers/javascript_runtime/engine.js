// The native fast paths get seeded random input, so that any difference from Node.js shows.

import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import vm from "node:vm";
import { attempt, createRandom } from "./helpers.js";

const repeat = (count, create) => Array.from({ length: count }, create);

export function bufferConversions() {
  const { choose, getInteger, getText } = createRandom(2);
  const encodings = [undefined, "utf8", "latin1", "base64", "base64url", "hex"];
  return repeat(400, () => {
    const bytes = Buffer.from(repeat(getInteger(9), () => choose([0x41, 0x0a, 0x80, 0xa0, 0xc3, 0xed, 0xf0, 0xff])));
    const text = getText(["a", "\n", "é", "€", "😀", "\ud800", "\udc00", "\0"], 5);
    const [start, end] = repeat(2, () => getInteger(12) - 1);
    return [
      bytes.toString(choose(encodings), start, end),
      [...Buffer.from(text)],
      Buffer.byteLength(text),
      [...Buffer.from(getText([..."Az9+/-_ \n"], 12) + choose(["", "=", "=="]), "base64")],
      Buffer.from(text).indexOf(choose(["\n", "é", "a\n", ""]), start),
      [...Buffer.concat([bytes.subarray(start, end), bytes])],
      Buffer.compare(bytes, Buffer.from(text)),
    ];
  });
}

export function regularExpressions() {
  const { choose, getText } = createRandom(3);
  return repeat(600, () => {
    const terms = ["^", "a", "b", "a?", "b*", "a+", "a{0}", "a{2}", "|", "$", "(a)", "(?<=a)", "(?:^)?", "\\n", "€"];
    const expression = new RegExp(getText(terms, 3), choose(["", "g", "m", "gm", "y", "i", "gu"]));
    const text = getText(["a", "b", "A", "\n", choose(["é", "€"])], 6);
    expression.lastIndex = choose([0, 1]);
    return [`${expression}`, text, expression.exec(text)?.index, text.replace(expression, ""), text.split(expression)];
  });
}

export function jsonStrings() {
  const { getText } = createRandom(4);
  const pieces = ["abc", '"', "\\", "\n", "\x01", "\x7f", "é", "€", "😀", "\ud800", "\udc00"];
  return repeat(300, () => [...JSON.stringify(getText(pieces, 6))].map((character) => character.codePointAt(0)));
}

export function paths() {
  const { getText } = createRandom(5);
  return repeat(300, () => {
    const text = getText(["/", "/", "/", ".", "..", "a", ".b"], 6);
    return [path.normalize(text), path.resolve("/base", text), path.join("/", text)];
  });
}

export async function files() {
  const directory = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "files-")));
  const [first, empty, missing] = ["first", "empty", "missing"].map((name) => path.join(directory, name));
  fs.writeFileSync(first, "é".repeat(300_000));
  fs.writeFileSync(empty, "");
  const descriptor = fs.openSync(first);
  const results = [
    fs.statSync(first).ino === fs.fstatSync(descriptor).ino,
    fs.statSync(first).ino === (await fs.promises.lstat(empty)).ino,
    (await fs.promises.readFile(first, "utf8")) === "é".repeat(300_000),
    (await fs.promises.readFile(empty)).length,
    (await fs.promises.realpath(first)) === first,
    await Promise.all([missing, directory].map((file) => fs.promises.readFile(file).catch((error) => error.code))),
    await fs.promises.realpath(missing).catch((error) => error.code),
  ];
  fs.closeSync(descriptor);
  fs.rmSync(directory, { recursive: true });
  return results;
}

export function stackOverflow() {
  const recurse = (depth) => (depth === 0 ? 0 : 1 + recurse(depth - 1));
  const nested = repeat(100_000, () => []).reduce((inner, outer) => Object.assign(outer, [inner]));
  const getter = {
    get value() {
      return this.value;
    },
  };
  const overflows = [() => recurse(-1), () => getter.value, () => String(nested), () => nested.flat(Infinity)];
  return [recurse(5000), overflows.map((overflow) => attempt(overflow)[0])];
}

export function vmTimeout() {
  const loop = "for (;;) try { for (;;); } catch {}";
  return [
    attempt(() => vm.runInNewContext(loop, {}, { timeout: 5 })),
    attempt(() => new vm.Script(loop).runInThisContext({ timeout: 5 })),
    vm.runInContext("value + 1", vm.createContext({ value: 1 }), { timeout: 60_000 }),
  ];
}

export function functionText() {
  const texts = [(argument) => `é${argument}`, async function* generate() {}, new Function("a", "return a")];
  // The bundler may change whitespace, and escape characters.
  const normalizedTexts = texts.map((text) => `${text}`.replace(/\s/g, "").replace("\\xE9", "é"));
  return [...normalizedTexts, `${class Example {}}`.startsWith("class Example {")];
}

export function randomValues() {
  return [Math.random(), crypto.randomUUID(), [...crypto.getRandomValues(new Uint8Array(16))], Date.now()];
}
