/** Supports schemas from zod or another Standard Schema library, and plain JSON Schema. */

import { BadArguments } from "./errors.js";

export interface JsonSchema {
  type?: string | readonly string[];
  properties?: Record<string, JsonSchema>;
  required?: readonly string[];
  description?: string;
  [keyword: string]: unknown;
}

type ValidationIssue = { message: string; path?: readonly (PropertyKey | { key: PropertyKey })[] };
type ValidationResult<Value> = { value: Value; issues?: undefined } | { issues: readonly ValidationIssue[] };
type SchemaDirection = "input" | "output";

interface StandardSchema<Value = unknown> {
  readonly "~standard": {
    readonly validate: (value: unknown) => ValidationResult<Value> | Promise<ValidationResult<Value>>;
    readonly jsonSchema: Record<SchemaDirection, (options: { target: "draft-2020-12" }) => Record<string, unknown>>;
  };
}

export type Schema = StandardSchema | JsonSchema;

// biome-ignore lint/suspicious/noExplicitAny: a plain JSON Schema implies no type, and the author may annotate one.
export type Infer<S> = S extends StandardSchema<infer Value> ? Value : any;

const getStandardProperties = (schema: Schema) => (schema as Partial<StandardSchema>)["~standard"];

export function toJsonSchema(schema: Schema, direction: SchemaDirection): JsonSchema {
  const standard = getStandardProperties(schema);
  if (!standard) {
    if (Object.values(schema).some((field) => field && getStandardProperties(field))) {
      throw new TypeError("wrap the fields in an object schema, as in z.object({ name: z.string() })");
    }
    return schema as JsonSchema;
  }
  if (!standard.jsonSchema)
    throw new TypeError("this schema cannot be converted to JSON Schema; use zod 4.2 or later, not zod/mini");
  const { $schema, $defs = {}, ...root } = standard.jsonSchema[direction]({ target: "draft-2020-12" });
  return inlineDefinitions(root, $defs as Record<string, JsonSchema>);
}

/** Libraries put named types under `$defs`. This inlines all but the recursive ones. */
function inlineDefinitions(root: JsonSchema, definitions: Record<string, JsonSchema>): JsonSchema {
  const recursive: Record<string, unknown> = {};
  const expand = (node: unknown, ancestorNames: string[]): unknown => {
    if (Array.isArray(node)) return node.map((item) => expand(item, ancestorNames));
    if (typeof node !== "object" || node === null) return node;
    const { $ref, ...rest } = node as JsonSchema;
    const name = typeof $ref === "string" ? $ref.replace("#/$defs/", "") : "";
    if (!Object.hasOwn(definitions, name)) {
      return Object.fromEntries(Object.entries(node).map(([key, value]) => [key, expand(value, ancestorNames)]));
    }
    if (ancestorNames.includes(name)) recursive[name] ??= true;
    if (name in recursive) return node;
    const body = expand(definitions[name], [...ancestorNames, name]) as JsonSchema;
    if (!(name in recursive)) return { ...body, ...rest };
    recursive[name] = body;
    return ancestorNames.length === 0 && node === root ? body : node;
  };
  const expanded = expand(root, []) as JsonSchema;
  return Object.keys(recursive).length > 0 ? { ...expanded, $defs: recursive } : expanded;
}

/** Returns a function that applies the defaults, transforms and refinements of `schema`. The host validates the rest. */
export function createParser(schema: Schema): (value: unknown) => unknown {
  const validate = getStandardProperties(schema)?.validate;
  if (!validate) return (value) => value;
  return (value) => {
    const result = validate(value);
    return result instanceof Promise ? result.then(unwrapResult) : unwrapResult(result);
  };
}

function unwrapResult(result: ValidationResult<unknown>): unknown {
  if (!result.issues) return result.value;
  const messages = result.issues.map(({ path = [], message }) => {
    const field = path.map((segment) => String(typeof segment === "object" ? segment.key : segment)).join(".");
    return field ? `${field}: ${message}` : message;
  });
  throw new BadArguments(messages.join("\n"));
}

/**
 * zod compiles a parser for each object on first use, which would be in every call. This triggers
 * that at build time, with a value whose leaves match no type, so that the author's refinements do not run.
 */
export function precompileParser(schema: Schema, json: JsonSchema): void {
  Promise.resolve(getStandardProperties(schema)?.validate(createInvalidValue(json))).catch(() => {});
}

function createInvalidValue(schema: JsonSchema): unknown {
  if (schema.items) return [createInvalidValue(schema.items as JsonSchema)];
  if (Array.isArray(schema.anyOf)) return createInvalidValue(schema.anyOf[0]);
  const fields = Object.entries(schema.properties ?? {});
  return fields.length > 0
    ? Object.fromEntries(fields.map(([name, field]) => [name, createInvalidValue(field)]))
    : Symbol();
}

/** Parses number and boolean fields, because prompts and URI templates supply only strings. */
export function parseStringFields(fields: Record<string, string>, schema: JsonSchema): Record<string, unknown> {
  const convert = (name: string, text: string) => {
    const type = schema.properties?.[name]?.type;
    if (type !== "number" && type !== "integer" && type !== "boolean") return text;
    try {
      return JSON.parse(text);
    } catch {
      throw new BadArguments(`${name}: expected ${type}`);
    }
  };
  return Object.fromEntries(Object.entries(fields).map(([name, text]) => [name, convert(name, text)]));
}
