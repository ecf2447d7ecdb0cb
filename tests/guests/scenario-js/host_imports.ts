// Tools that use the host's imports: notifications, files, HTTP, the store and the client.

import { client, env, files, log, progress, store, tool } from "toolpen";
import { z } from "zod";

const createStringFields = <Name extends string>(...names: Name[]) =>
  z.object(Object.fromEntries(names.map((name) => [name, z.string()])) as Record<Name, z.ZodString>);

tool("work", { input: z.object({ steps: z.int() }) }, ({ steps }) => {
  for (let step = 1; step <= steps; step++) progress(step, steps, `step ${step}`);
  return "done";
});

tool("log", { input: createStringFields("message") }, ({ message }) => {
  log("debug", message);
  log("warning", message);
  console.log(message);
  return "logged";
});

tool("surroundings", {}, () => ({
  time: Date.now() / 1000,
  random: Math.random(),
  name: env("SCENARIO_NAME") ?? null,
}));

tool("folders", {}, files.folders);
tool("locate", { input: createStringFields("path") }, ({ path }) => files.locate(path));
tool("read_text", { input: createStringFields("path") }, ({ path }) => files.readText(path));
tool("write", { input: createStringFields("path", "text") }, ({ path, text }) => files.write(path, text));

tool("read", { input: createStringFields("path") }, ({ path }) => {
  return Array.from(files.read(path), (byte) => byte.toString(16).padStart(2, "0")).join("");
});

tool("list", { input: createStringFields("path") }, ({ path }) => {
  const lines = files.list(path).map(({ name, kind }) => (kind === "folder" ? `${name}/` : name));
  return lines.join("\n");
});

const FetchArguments = z.object({
  url: z.string(),
  method: z.string().optional(),
  headers: z.record(z.string(), z.string()).optional(),
  body: z.string().optional(),
});

tool("fetch", { input: FetchArguments }, async ({ url, ...init }) => {
  const response = await fetch(url, init);
  return {
    status: response.status,
    url: response.url,
    type: response.headers.get("Content-Type"),
    text: await response.text(),
  };
});

tool("store_get", { input: createStringFields("key") }, ({ key }) => ({ value: store.get(key) ?? null }));
tool("store_set", { input: createStringFields("key", "value") }, ({ key, value }) => store.set(key, value));
tool("store_delete", { input: createStringFields("key") }, ({ key }) => store.delete(key));
tool("store_keys", {}, store.keys);

tool("store_append", { input: createStringFields("key", "item") }, ({ key, item }) => {
  return store.update<string[]>(key, (items = []) => [...items, item]).length;
});

tool("store_increment", { input: z.object({ key: z.string(), delta: z.int() }) }, ({ key, delta }) =>
  store.increment(key, delta),
);

tool("can", {}, () => {
  return Object.fromEntries((["form", "url", "sampling", "roots"] as const).map((name) => [name, client.can(name)]));
});

const Order = z.object({
  name: z.string().describe("Who it is for."),
  size: z.enum(["small", "large"]),
  count: z.int().optional(),
});

tool("ask_form", {}, async () => {
  const { action, value: order } = await client.askForm("order", "What would you like?", Order);
  return order ? `${order.count ?? 1} ${order.size} for ${order.name}` : action;
});

tool(
  "ask_url",
  { input: createStringFields("url") },
  async ({ url }) => (await client.askUrl("visit", "Please sign in.", url)).action,
);

tool("sample", { input: createStringFields("question") }, async ({ question }) => {
  const answer = await client.sample("answer", question, { systemPrompt: "Be brief.", maxTokens: 50 });
  return `${answer.model}: ${answer.text}`;
});

tool("sample_both", { input: createStringFields("first", "second") }, async ({ first, second }) => {
  const answers = await Promise.all([client.sample("first", first), client.sample("second", second)]);
  return answers.map(({ text }) => text).join("\n");
});

tool("roots", {}, async () => (await client.roots()).map(({ uri }) => uri));
