/** Content blocks and results, and the conversion of a handler's return value into them. */

import type * as wit from "./wit.js";

/** Additional MCP fields, such as `annotations`, `icons` or `_meta`. */
export type Extra = Record<string, unknown>;
export type Bytes = Uint8Array | ArrayBuffer;

// These are classes so that `instanceof` distinguishes them from plain objects.
export class Content {
  constructor(readonly wit: wit.Content) {}
}
export class Message {
  constructor(readonly wit: wit.Message) {}
}
export class ToolResult {
  constructor(readonly wit: wit.ToolResult) {}
}
export class PromptResult {
  constructor(readonly wit: wit.PromptResult) {}
}

export type Messages = string | Content | Message | (string | Content | Message)[];

export function text(text: string, extra?: Extra): Content {
  return new Content({ tag: "text", val: { text: String(text), extra: JSON.stringify(extra) } });
}

/** `data` is the file's bytes, not base64. */
export function image(data: Bytes, mimeType: string, extra?: Extra): Content {
  return new Content({ tag: "image", val: toMedia(data, mimeType, extra) });
}

/** `data` is the file's bytes, not base64. */
export function audio(data: Bytes, mimeType: string, extra?: Extra): Content {
  return new Content({ tag: "audio", val: toMedia(data, mimeType, extra) });
}

/** A resource with its contents. */
export function embedded(uri: string, body: string | Bytes, mimeType?: string, extra?: Extra): Content {
  return new Content({ tag: "embedded", val: { uri, mimeType, body: toBody(body), extra: JSON.stringify(extra) } });
}

/** A resource that the client can read later. */
export function link(
  uri: string,
  name: string,
  options: { title?: string; description?: string; mimeType?: string; extra?: Extra } = {},
): Content {
  return new Content({ tag: "link", val: { ...options, uri, name, extra: JSON.stringify(options.extra) } });
}

export const user = (content: string | Content): Message => new Message({ role: "user", content: toContent(content) });

export function assistant(content: string | Content): Message {
  return new Message({ role: "assistant", content: toContent(content) });
}

/** A complete tool result, for combining content, structured output and metadata. */
export function toolResult(parts: {
  content?: (string | Content)[];
  structured?: unknown;
  isError?: boolean;
  extra?: Extra;
}): ToolResult {
  return new ToolResult({
    content: (parts.content ?? []).map(toContent),
    structured: JSON.stringify(parts.structured),
    isError: parts.isError ?? false,
    extra: JSON.stringify(parts.extra),
  });
}

export function promptResult({
  messages,
  description,
  extra,
}: {
  messages: Messages;
  description?: string;
  extra?: Extra;
}): PromptResult {
  return new PromptResult({ messages: toMessages(messages), description, extra: JSON.stringify(extra) });
}

const isBytes = (value: unknown): value is Bytes => ArrayBuffer.isView(value) || value instanceof ArrayBuffer;

export function toBytes(data: Bytes): Uint8Array {
  if (!isBytes(data)) throw new TypeError(`expected a Uint8Array or an ArrayBuffer, not ${typeof data}`);
  return ArrayBuffer.isView(data)
    ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength)
    : new Uint8Array(data);
}

function toMedia(data: Bytes, mimeType: string, extra?: Extra): wit.Media {
  if (typeof mimeType !== "string") throw new TypeError('a MIME type such as "image/png" must follow the data');
  return { data: toBytes(data), mimeType, extra: JSON.stringify(extra) };
}

function toBody(body: string | Bytes): wit.Body {
  return typeof body === "string" ? { tag: "text", val: body } : { tag: "bytes", val: toBytes(body) };
}

function toContent(value: unknown): wit.Content {
  if (typeof value === "string") return { tag: "text", val: { text: value } };
  if (value instanceof Content) return value.wit;
  throw new TypeError(`expected a string or content such as image(), not ${typeof value}`);
}

const toArray = (value: unknown): unknown[] => (Array.isArray(value) ? value : [value]);

/** If `hasOutputSchema`, every value becomes structured output, including a string. */
export function toToolResult(value: unknown, hasOutputSchema: boolean): wit.ToolResult {
  if (value instanceof ToolResult) return value.wit;
  if (!hasOutputSchema) {
    if (value === undefined || value === null) return { content: [], isError: false };
    if (typeof value !== "object") return { content: [toContent(String(value))], isError: false };
    const parts = toArray(value);
    if (parts.some((part) => part instanceof Content)) return { content: parts.map(toContent), isError: false };
  }
  return { content: [], structured: JSON.stringify(value), isError: false };
}

export function toContents(value: unknown, uri: string, mimeType?: string): wit.Contents[] {
  if (typeof value === "string" || isBytes(value)) return [{ uri, mimeType, body: toBody(value) }];
  const parts = toArray(value);
  const embeddedContents = parts.flatMap((part) =>
    part instanceof Content && part.wit.tag === "embedded" ? part.wit.val : [],
  );
  if (embeddedContents.length > 0 && embeddedContents.length === parts.length) return embeddedContents;
  return [{ uri, mimeType: mimeType ?? "application/json", body: toBody(JSON.stringify(value ?? null)) }];
}

export function toMessages(value: unknown): wit.Message[] {
  return toArray(value).map((part) =>
    part instanceof Message ? part.wit : { role: "user", content: toContent(part) },
  );
}

export function toPromptResult(value: unknown): wit.PromptResult {
  return value instanceof PromptResult ? value.wit : { messages: toMessages(value) };
}
