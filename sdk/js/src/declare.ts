/** Registers tools, resources and prompts. This runs at build time and precomputes their listings and parsers. */

import type { Ask } from "./asks.js";
import type { Extra, Messages, PromptResult } from "./content.js";
import {
  createParser,
  type Infer,
  type JsonSchema,
  parseStringFields,
  precompileParser,
  type Schema,
  toJsonSchema,
} from "./schema.js";
import type * as wit from "./wit.js";

export interface Options<Input> {
  title?: string;
  description?: string;
  /** The arguments, as a zod object or a JSON Schema. */
  input?: Input;
  /** The item is listed only while this predicate returns true. It may read the store; see `listChanged`. */
  when?: () => boolean;
  extra?: Extra;
}

export interface ToolOptions<Input> extends Options<Input>, wit.Annotations {
  /** The schema of the handler's return value. */
  output?: Schema;
}

export interface ResourceOptions<Input> extends Options<Input> {
  name?: string;
  mimeType?: string;
}

type Handler = (fields: never) => unknown;
type Completer = (typed: string, context: Record<string, string>) => Iterable<string> | Promise<Iterable<string>>;

export interface HandlerEntry<Listing> {
  listing: Listing;
  when?: () => boolean;
  run: (fields: Record<string, string>) => unknown;
}

export const registry = {
  description: { summary: "", asks: [] } as { summary: string; version?: string; asks: Ask[] },
  tools: new Map<string, HandlerEntry<wit.Tool>>(),
  resources: new Map<string, HandlerEntry<wit.ResourceInfo>>(),
  prompts: new Map<string, HandlerEntry<wit.Prompt>>(),
  completers: new Map<string, Map<string, Completer>>(),
};

/** Declares the plugin's metadata and permission requests. */
export function plugin(metadata: { summary?: string; version?: string; asks?: Ask[] }): void {
  Object.assign(registry.description, metadata);
}

export function tool<Input extends Schema>(
  name: string,
  options: ToolOptions<Input>,
  run: (fields: Infer<Input>) => unknown,
): void {
  const { readOnly, destructive, idempotent, openWorld, output } = options;
  registerHandler(registry.tools, name, options, run, (listingFields, input) => ({
    ...listingFields,
    inputSchema: JSON.stringify(input),
    outputSchema: output && JSON.stringify(toJsonSchema(output, "output")),
    annotations: { readOnly, destructive, idempotent, openWorld },
  }));
}

/** A URI with `{variables}` is a template, and the handler receives them. It returns a string, bytes or JSON data. */
export function resource<Input extends Schema>(
  uri: string,
  options: ResourceOptions<Input>,
  read: (variables: Infer<Input>) => unknown,
): void {
  const { name = uri, mimeType } = options;
  registerHandler(registry.resources, uri, options, read, (listingFields) => ({
    ...listingFields,
    uri,
    name,
    mimeType,
  }));
}

export function prompt<Input extends Schema>(
  name: string,
  options: Options<Input>,
  get: (fields: Infer<Input>) => Messages | PromptResult | Promise<Messages | PromptResult>,
): void {
  registerHandler(registry.prompts, name, options, get, (listingFields, { properties = {}, required = [] }) => ({
    ...listingFields,
    arguments: Object.entries(properties).map(([name, { description }]) => {
      return { name, description, required: required.includes(name) };
    }),
  }));
}

/** Declares a completion handler for `argument` of the prompt or template whose name or URI is `target`. */
export function complete(target: string, argument: string, completer: Completer): void {
  registry.completers.set(target, (registry.completers.get(target) ?? new Map()).set(argument, completer));
}

function registerHandler<Listing>(
  table: Map<string, HandlerEntry<Listing>>,
  name: string,
  options: Options<Schema>,
  handler: Handler,
  describe: (listingFields: wit.ListingFields, input: JsonSchema) => Listing,
): void {
  if (typeof handler !== "function") throw new TypeError(`${name}: expected a name, an options object and a function`);
  if (table.has(name)) throw new TypeError(`${name} is declared twice`);
  if ("inputSchema" in options) throw new TypeError(`${name}: the option for the arguments is called input`);

  const { title, description, when, extra, input = { type: "object", properties: {} } } = options;
  const jsonSchema = toJsonSchema(input, "input");
  const parse = createParser(input);
  const receivesStrings = table !== registry.tools;
  precompileParser(input, jsonSchema);
  table.set(name, {
    listing: describe({ name, title, description, extra: JSON.stringify(extra) }, jsonSchema),
    when,
    run(fields) {
      const parsed = parse(receivesStrings ? parseStringFields(fields, jsonSchema) : fields);
      return parsed instanceof Promise ? (parsed as Promise<never>).then(handler) : handler(parsed as never);
    },
  });
}
