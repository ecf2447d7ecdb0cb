// Exposes an official TypeScript SDK client to the tests: one JSON line per request and response. See sdks.py.

import { createInterface } from "node:readline";
import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport as SseV1 } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

interface Config {
  sdk: 1 | 2;
  stateless: boolean;
  roots: string[];
  command: string[];
  url: string | null;
  headers: Record<string, string>;
}

type HttpTransportClass<T> = new (url: URL, options: { requestInit: RequestInit }) => T;
type StdioTransportClass<T> = new (server: { command: string; args: string[]; env: Record<string, string> }) => T;

const config: Config = JSON.parse(process.argv[2]);
const clientInfo = { name: "toolpen-tests", version: "1" };
const listRoots = () => ({ roots: config.roots.map((uri) => ({ uri })) });

let announcedTools: unknown = null;
const options = {
  capabilities: { roots: {} },
  listChanged: {
    tools: {
      debounceMs: 0,
      onChanged(_error: Error | null, tools: unknown) {
        announcedTools = tools;
      },
    },
  },
};

function createTransport<A, B, C>(
  stdio: StdioTransportClass<A>,
  streamable: HttpTransportClass<B>,
  sse: HttpTransportClass<C>,
): A | B | C {
  if (config.url) {
    const http = config.url.endsWith("/sse") ? sse : streamable;
    return new http(new URL(config.url), { requestInit: { headers: config.headers } });
  }
  const [command, ...args] = config.command;
  return new stdio({ command, args, env: process.env as Record<string, string> });
}

async function connectV1() {
  const client = new ClientV1(clientInfo, options);
  client.setRequestHandler(ListRootsRequestSchema, listRoots);
  await client.connect(createTransport(StdioV1, HttpV1, SseV1));
  return client;
}

async function connectV2() {
  const client = new v2.Client(clientInfo, {
    ...options,
    versionNegotiation: { mode: config.stateless ? "auto" : "legacy" },
  });
  client.setRequestHandler("roots/list", listRoots);
  await client.connect(createTransport(StdioV2, v2.StreamableHTTPClientTransport, v2.SSEClientTransport));
  return client;
}

const client = Object.assign(await (config.sdk === 1 ? connectV1() : connectV2()), {
  announcedTools: () => announcedTools,
});

for await (const line of createInterface({ input: process.stdin })) {
  const { method, args } = JSON.parse(line);
  try {
    console.log(JSON.stringify({ returned: await Reflect.apply(Reflect.get(client, method), client, args) }));
  } catch (error) {
    console.log(JSON.stringify({ thrown: String(error) }));
  }
}
await client.close();
