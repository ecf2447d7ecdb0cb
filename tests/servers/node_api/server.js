// An MCP server whose one tool runs a group of cases. With arguments, it prints the same result and exits.

import readline from "node:readline";
import { fetchCases } from "./cases/fetch.js";
import { fileCases } from "./cases/files.js";
import { httpCases } from "./cases/http.js";
import { intlCases } from "./cases/intl.js";
import { languageCases } from "./cases/language.js";
import { moduleCases } from "./cases/modules.js";
import { socketCases } from "./cases/sockets.js";
import { unsupportedCases } from "./cases/unsupported.js";

const GROUPS = {
  fetch: fetchCases,
  files: fileCases,
  http: httpCases,
  intl: intlCases,
  language: languageCases,
  modules: moduleCases,
  sockets: socketCases,
};

async function runGroup(group, context) {
  const results = {};
  for (const [name, runCase] of Object.entries(GROUPS[group])) {
    try {
      results[name] = { value: await runCase(context) };
    } catch (error) {
      results[name] = { error: `${error}\n${error.stack}\n${error.cause?.stack}` };
    }
  }
  return JSON.stringify(results);
}

async function callTool({ name, arguments: { group, context, feature } }) {
  try {
    const text = name === "run_group" ? await runGroup(group, context) : await unsupportedCases[feature]();
    return { content: [{ type: "text", text: String(text) }] };
  } catch (error) {
    // As many servers do, this hides the message, so that only the host can name the cause.
    return { content: [{ type: "text", text: `failed with ${error.code}` }], isError: true };
  }
}

const HANDLERS = {
  initialize: () => ({
    protocolVersion: "2025-06-18",
    capabilities: { tools: {} },
    serverInfo: { name: "node-api", version: "1.0.0" },
  }),
  "tools/list": () => ({
    tools: ["run_group", "use_feature"].map((name) => ({
      name,
      inputSchema: { type: "object", additionalProperties: true },
    })),
  }),
  "tools/call": callTool,
};

if (process.argv.length > 2) {
  console.log(await runGroup(process.argv[2], JSON.parse(process.argv[3])));
} else {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { id, method, params } = JSON.parse(line);
    if (id === undefined) continue;
    const error = { code: -32601, message: "Method not found" };
    const outcome = HANDLERS[method] ? { result: await HANDLERS[method](params) } : { error };
    console.log(JSON.stringify({ jsonrpc: "2.0", id, ...outcome }));
  }
}
