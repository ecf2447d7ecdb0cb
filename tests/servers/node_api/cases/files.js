import fs from "node:fs";
import fsPromises from "node:fs/promises";
import os from "node:os";
import path from "node:path";
import readline from "node:readline";
import { pipeline } from "node:stream/promises";
import zlib from "node:zlib";

/** Runs `action` with a function that resolves paths in a new directory with a few files. */
function withFiles(action) {
  return async () => {
    using directory = fs.mkdtempDisposableSync(path.join(os.tmpdir(), "files-"));
    const resolve = (name = "") => path.join(directory.path, name);
    fs.mkdirSync(resolve("a/b"), { recursive: true });
    for (const name of ["one.txt", "a/two.txt", "a/b/three.md", "a/.hidden.txt"])
      fs.writeFileSync(resolve(name), "1\r\n2\n\n3");
    return await action(resolve);
  };
}

export const fileCases = {
  glob: withFiles(async (resolve) => [
    fs.globSync("**/*.txt", { cwd: resolve() }).sort(),
    (await Array.fromAsync(fsPromises.glob(["a/*", "one.txt"], { cwd: resolve(), exclude: ["**/two.*"] }))).sort(),
  ]),
  copy: withFiles(async (resolve) => {
    await fs.promises.cp(resolve("a"), resolve("c"), {
      recursive: true,
      filter: async (name) => !name.endsWith(".md"),
    });
    const error = await fsPromises.cp(resolve("a"), resolve("d")).catch(({ code }) => code);
    return [fs.readdirSync(resolve("c"), { recursive: true }).sort(), error];
  }),
  lines: withFiles((resolve) =>
    Array.fromAsync(readline.createInterface({ input: fs.createReadStream(resolve("one.txt")) })),
  ),
  streams: withFiles(async (resolve) => {
    await pipeline(fs.createReadStream(resolve("one.txt")), zlib.createGzip(), fs.createWriteStream(resolve("one.gz")));
    return String(zlib.gunzipSync(await fsPromises.readFile(resolve("one.gz"))));
  }),
  handle: withFiles(async (resolve) => {
    await using handle = await fsPromises.open(resolve("one.txt"), "r+");
    await handle.write("x", 0);
    return [
      (await handle.stat()).size,
      await handle.readFile("utf8"),
      await Array.fromAsync(handle.readLines({ start: 0 })),
    ];
  }),
  errors: withFiles(async (resolve) => {
    const actions = [
      () => fs.readFileSync(resolve("missing")),
      () => fs.readFileSync(resolve("a")),
      () => fs.mkdirSync(resolve("a")),
      () => fs.rmdirSync(resolve("a")),
      () => fs.readdirSync(resolve("one.txt")),
      () => fsPromises.access(resolve("missing")),
      () => fsPromises.realpath(resolve("missing")),
      () => fsPromises.rename(resolve("missing"), resolve("b")),
      () => fsPromises.writeFile(resolve("one.txt"), "", { flag: "wx" }),
    ];
    const describe = (error) => [error.code, error.errno, error.message.replaceAll(resolve(), "")];
    return Promise.all(actions.map((action) => Promise.try(action).catch(describe)));
  }),
  identity: withFiles((resolve) => fs.statSync(resolve("one.txt")).ino === fs.statSync(resolve("a/two.txt")).ino),
};
