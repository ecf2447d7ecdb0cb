// Arguments, results and errors.

import { audio, BadArguments, embedded, Failed, image, link, NotFound, text, tool, toolResult } from "toolpen";
import { z } from "zod";

tool(
  "echo",
  {
    title: "Echo",
    description: "Returns the text that it is given.",
    input: z.object({ text: z.string().describe("Any text.") }),
    readOnly: true,
    destructive: false,
    idempotent: true,
    openWorld: false,
  },
  ({ text }) => text,
);

tool("add", { input: z.object({ a: z.int(), b: z.int() }) }, ({ a, b }) => a + b);

tool("is_positive", { input: z.object({ number: z.number() }) }, ({ number }) => number > 0);

tool("nothing", {}, () => {});

const Greeting = z.object({
  name: z.string(),
  tone: z.enum(["quiet", "loud"]).nullish(),
  repeatCount: z.int().default(1),
});

tool("greet", { input: Greeting }, ({ name, tone, repeatCount }) => {
  const greeting = Array(repeatCount).fill(`Hello, ${name}!`).join(" ");
  return tone === "loud" ? greeting.toUpperCase() : greeting;
});

// With an id, zod puts it under $defs.
const Point = z.object({ x: z.number().describe("Across."), y: z.number().describe("Up.") }).meta({ id: "Point" });

tool("midpoint", { input: z.object({ start: Point, end: Point }), output: Point }, ({ start, end }) => {
  return { x: (start.x + end.x) / 2, y: (start.y + end.y) / 2 };
});

const Tree = z.object({
  get children() {
    return z.array(Tree);
  },
});

const countNodes = (tree: z.infer<typeof Tree>): number =>
  tree.children.reduce((sum, node) => sum + countNodes(node), 1);

tool("count_nodes", { input: z.object({ tree: Tree }) }, ({ tree }) => countNodes(tree));

tool(
  "split",
  { input: z.object({ text: z.string() }), output: z.array(z.string()) },
  ({ text }) => text.match(/\S+/g) ?? [],
);

tool(
  "hand_written",
  {
    input: {
      type: "object",
      properties: { region: { type: "string", pattern: "^[a-z]+$", "x-mcp-header": "Region" } },
      required: ["region"],
    },
    extra: { _meta: { "example.com/kind": "hand-written" } },
  },
  ({ region }) => region,
);

tool("every_content", {}, () => [
  text("text", { annotations: { priority: 0.5 } }),
  image(Uint8Array.of(1, 2, 3), "image/png"),
  audio(Uint8Array.of(4, 5, 6).buffer, "audio/wav"),
  embedded("scenario://text", "embedded", "text/plain"),
  embedded("scenario://bytes", Uint8Array.of(7, 8, 9), "application/octet-stream"),
  link("scenario://text", "text", { mimeType: "text/plain" }),
]);

tool("whole_result", { output: { type: "object", properties: { count: { type: "integer" } } } }, () => {
  return toolResult({ content: ["three"], structured: { count: 3 }, extra: { _meta: { "example.com/seen": true } } });
});

const errorClasses = {
  bad_arguments: BadArguments,
  not_found: NotFound,
  failed: Failed,
  foreign: RangeError,
  crash: Error,
};
const way = z.enum(["bad_arguments", "not_found", "failed", "foreign", "crash"]);

tool("fail", { input: z.object({ way, message: z.string() }) }, async function fail({ way, message }) {
  throw new errorClasses[way](message);
});
