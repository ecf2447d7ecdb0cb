// An MCP server whose one tool runs a case. With an argument, it prints that case's result instead.

import { inspect } from "node:util";
import * as engineCases from "./engine.js";
import * as eventLoopCases from "./event-loop.js";
import * as exitCases from "./exit.js";
import * as moduleCases from "./modules.js";
import * as sqliteCases from "./sqlite.js";

const CASES = { ...engineCases, ...eventLoopCases, ...exitCases, ...moduleCases, ...sqliteCases };

const encodeValue = (_key, value) =>
  typeof value === "bigint" || value instanceof Uint8Array ? inspect(value) : value;
const runCase = async (name, options) => JSON.stringify(await CASES[name](options), encodeValue);

const HANDLERS = {
  initialize: () => ({
    protocolVersion: "2025-06-18",
    capabilities: { tools: {} },
    serverInfo: { name: "cases", version: "1.0.0" },
  }),
  "tools/list": () => ({ tools: [{ name: "run", inputSchema: { type: "object", additionalProperties: true } }] }),
  "tools/call": async ({ arguments: options }) => ({
    content: [{ type: "text", text: await runCase(options.case, options) }],
  }),
};

async function respond({ id, method, params }) {
  if (id === undefined) return;
  const error = { code: -32601, message: "Method not found" };
  const outcome = HANDLERS[method] ? { result: await HANDLERS[method](params) } : { error };
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, ...outcome })}\n`);
}

if (process.argv.length > 2) {
  runCase(process.argv[2]).then(console.log);
} else {
  let input = Buffer.alloc(0);
  process.stdin.on("data", (chunk) => {
    input = Buffer.concat([input, chunk]);
    for (let end = input.indexOf("\n"); end >= 0; end = input.indexOf("\n")) {
      respond(JSON.parse(input.toString("utf8", 0, end)));
      input = input.subarray(end + 1);
    }
  });
}
