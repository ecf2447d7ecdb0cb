/** The JavaScript types that jco uses for the WIT types of the plugin interface. */

export type Variant<Tag extends string, Value> = { tag: Tag; val: Value };

export type Media = { data: Uint8Array; mimeType: string; extra?: string };
export type Body = Variant<"text", string> | Variant<"bytes", Uint8Array>;
export type Contents = { uri: string; mimeType?: string; body: Body; extra?: string };
export type ListingFields = { name: string; title?: string; description?: string; extra?: string };
export type ResourceInfo = ListingFields & { uri: string; mimeType?: string };

export type Content =
  | Variant<"text", { text: string; extra?: string }>
  | Variant<"image" | "audio", Media>
  | Variant<"embedded", Contents>
  | Variant<"link", ResourceInfo>;

export type Message = { role: "user" | "assistant"; content: Content };
export type Failure = Variant<"bad-arguments" | "not-found" | "failed", string> | { tag: "unanswered" };

export type Annotations = { readOnly?: boolean; destructive?: boolean; idempotent?: boolean; openWorld?: boolean };
export type Tool = ListingFields & { inputSchema: string; outputSchema?: string; annotations: Annotations };
export type ToolResult = { content: Content[]; structured?: string; isError: boolean; extra?: string };
export type Prompt = ListingFields & { arguments: { name: string; description?: string; required: boolean }[] };
export type PromptResult = { description?: string; messages: Message[]; extra?: string };

export type Right =
  | { tag: "read-files" | "write-files" | "sampling" }
  | Variant<"host", string>
  | Variant<"header", { host: string; name: string; prefix: string }>
  | Variant<"variable", { name: string; secret: boolean }>;

export type Reply = Variant<"accepted", string> | { tag: "declined" | "cancelled" };
export type Level = "debug" | "info" | "notice" | "warning" | "error" | "critical" | "alert" | "emergency";

/** Returns the `err` value of an import's result, which jco throws as the `payload` of an Error. */
export function getErrorPayload<Payload>(error: unknown): Payload {
  // The bindings run in a separate realm, so `instanceof` fails on their objects.
  if (typeof error === "object" && error && "payload" in error) return error.payload as Payload;
  throw error;
}
