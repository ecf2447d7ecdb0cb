/**
 * Sends questions to the user or the client's model during a call.
 *
 * An unanswered question ends the call. When the answer arrives, the host reruns the call from the start and
 * the same `key` returns the answer. So ask before any side effect. `Promise.all` asks in one round trip.
 */

import * as host from "toolpen:plugin/client@0.1.0";
import { Content, type Extra, type Messages, toMessages } from "./content.js";
import { Failed } from "./errors.js";
import { createParser, type Infer, type Schema, toJsonSchema } from "./schema.js";
import { getErrorPayload } from "./wit.js";

/** Ends the call so that the host can ask the client. Rethrow it if you catch it. */
export class Pending extends Error {}

/** The client cannot answer this kind of question. Catch it to fall back. */
export class Unsupported extends Error {}

export type Reply<Value> = { action: "accepted"; value: Value } | { action: "declined" | "cancelled"; value?: never };

export interface Sampled {
  /** Empty if the model returned an image or audio. */
  text: string;
  content: Content;
  model: string;
  stopReason?: string;
}

/** Returns whether this call supports the given kind of question. */
export const can = (ability: "form" | "url" | "sampling" | "roots"): boolean => host.can()[ability];

/** Shows a form: a zod object or a JSON Schema with flat fields. Never ask for a secret this way. */
export async function askForm<Form extends Schema>(
  key: string,
  message: string,
  form: Form,
): Promise<Reply<Infer<Form>>> {
  const reply = askQuestion(() => host.askForm(key, message, JSON.stringify(toJsonSchema(form, "input"))));
  if (reply.tag !== "accepted") return { action: reply.tag };
  return { action: "accepted", value: (await createParser(form)(JSON.parse(reply.val))) as Infer<Form> };
}

/** Asks the user to open a URL. Requires a grant for its host. */
export async function askUrl(key: string, message: string, url: string | URL): Promise<Reply<undefined>> {
  return { action: askQuestion(() => host.askUrl(key, message, String(url))).tag, value: undefined };
}

/** Asks the client's model. Requires the `sampling` grant. `extra` holds fields such as `temperature`. */
export async function sample(
  key: string,
  messages: Messages,
  { maxTokens = 1024, systemPrompt, extra }: { maxTokens?: number; systemPrompt?: string; extra?: Extra } = {},
): Promise<Sampled> {
  const request = { messages: toMessages(messages), maxTokens, systemPrompt, extra: JSON.stringify(extra) };
  const { message, model, stopReason } = askQuestion(() => host.sample(key, request));
  const text = message.content.tag === "text" ? message.content.val.text : "";
  return { text, content: new Content(message.content), model, stopReason };
}

/** Returns the client's roots, unmodified. Most plugins should use `files.folders`. */
export async function roots(key = "roots"): Promise<{ uri: string; name?: string }[]> {
  return askQuestion(() => host.roots(key));
}

function askQuestion<Answer>(question: () => Answer): Answer {
  try {
    return question();
  } catch (error) {
    const { tag, val } = getErrorPayload<{ tag: "pending" | "unsupported" | "refused"; val?: string }>(error);
    if (tag === "pending") throw new Pending("The client has not answered yet.");
    throw tag === "refused" ? new Failed(val) : new Unsupported("The client cannot answer this kind of question.");
  }
}
