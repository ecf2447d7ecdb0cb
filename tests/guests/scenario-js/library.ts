// JavaScript-specific features: web and Node.js globals, and zod refinements.

import path from "node:path";
import { prompt, tool } from "toolpen";
import { z } from "zod";

tool("globals", {}, async () => {
  await new Promise((resolve) => setTimeout(resolve, 5));
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode("abc"));
  return {
    digest: new Uint8Array(digest)[0],
    query: new URL("https://example.com/?q=a%20b").searchParams.get("q"),
    base64: Buffer.from("é").toString("base64"),
    letters: "né 1".match(/\p{L}+/u)?.[0],
    joined: path.join("/a/b", "../c"),
    name: process.env.SCENARIO_NAME,
    uuid: crypto.randomUUID(),
  };
});

const EvenInteger = z.int().refine(async (number) => number % 2 === 0, "must be even");

tool("halve", { input: z.object({ number: EvenInteger }) }, ({ number }) => number / 2);

prompt("count", { input: z.object({ to: z.int() }) }, ({ to }) => `Count to ${to + 1}.`);

tool("from_code_units", { input: z.object({ units: z.array(z.int()) }) }, ({ units }) => String.fromCharCode(...units));

let runCount = 0;
const CountedInput = z.object({ text: z.string().refine(() => ++runCount) });

tool("count_runs", { input: CountedInput }, () => ++runCount);
