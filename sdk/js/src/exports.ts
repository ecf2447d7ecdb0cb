/** The plugin's WIT exports. */

import { Pending, Unsupported } from "./client.js";
import { toContents, toPromptResult, toToolResult } from "./content.js";
import { type HandlerEntry, registry } from "./declare.js";
import { endBuildPhase, getVariables } from "./env.js";
import { BadArguments, Failed, NotFound } from "./errors.js";
import { fetch } from "./http.js";
import type * as wit from "./wit.js";

/** Line N is the source `file:line` of line N of the bundle. bundle.config.mjs appends this global. */
declare const toolpenSourceLocations: string;

globalThis.fetch = fetch;
// jco's shim for `process.env` reads this.
Object.defineProperty(globalThis, "__env__", { get: getVariables });

export function checkDeclarations(): void {
  const { tools, resources, prompts, completers } = registry;
  if (tools.size + resources.size + prompts.size === 0)
    throw new TypeError("The plugin declares nothing; call tool().");
  for (const target of completers.keys()) {
    if (!prompts.has(target) && !resources.has(target)) {
      throw new TypeError(`complete() names ${target}, which is not a prompt or resource template`);
    }
  }
}

function formatStackTrace(error: Error): string {
  const locations = toolpenSourceLocations.split("\n");
  const frames = (error.stack ?? "").matchAll(/^(.*)@.*entry\.js:(\d+):\d+$/gm);
  const lines = [...frames].map(([, name, line]) => `    at ${name || "<anonymous>"} (${locations[Number(line) - 1]})`);
  return [error, ...lines.filter((line) => !line.includes(".toolpen"))].join("\n");
}

function toFailure(error: unknown): wit.Failure {
  if (error instanceof Pending || error instanceof Unsupported) return { tag: "unanswered" };
  if (error instanceof BadArguments) return { tag: "bad-arguments", val: error.message };
  if (error instanceof NotFound) return { tag: "not-found", val: error.message };
  if (error instanceof Failed) return { tag: "failed", val: error.message };
  console.error(error instanceof Error ? formatStackTrace(error) : error);
  return {
    tag: "failed",
    val: error instanceof Error || typeof error !== "object" ? String(error) : JSON.stringify(error),
  };
}

/** jco returns a thrown value that is not an Error as the `err` case of the result. */
function throwFailure(error: unknown): never {
  throw toFailure(error);
}

function runHandler<Value>(run: () => unknown, convert: (value: unknown) => Value): Value | Promise<Value> {
  endBuildPhase();
  try {
    const value = run();
    return value instanceof Object ? Promise.resolve(value).then(convert).catch(throwFailure) : convert(value);
  } catch (error) {
    return throwFailure(error);
  }
}

function getEntry<Listing>(table: Map<string, HandlerEntry<Listing>>, key: string): HandlerEntry<Listing> {
  return table.get(key) ?? throwFailure(new NotFound(`This plugin has no ${key}.`));
}

function listEnabled<Listing>(table: Map<string, HandlerEntry<Listing>>): Listing[] {
  return [...table.values()].filter(({ when }) => !when || when()).map(({ listing }) => listing);
}

export const about = { describe: () => registry.description };

export const tools = {
  listTools: () => listEnabled(registry.tools),
  call(name: string, fields: string) {
    const { run, listing } = getEntry(registry.tools, name);
    return runHandler(
      () => run(JSON.parse(fields)),
      (value) => toToolResult(value, listing.outputSchema !== undefined),
    );
  },
};

export const resources = {
  listResources: () => listEnabled(registry.resources).filter(({ uri }) => !uri.includes("{")),
  listTemplates: () => listEnabled(registry.resources).filter(({ uri }) => uri.includes("{")),
  read(key: string, uri: string, variables: string) {
    const { run, listing } = getEntry(registry.resources, key);
    return runHandler(
      () => run(JSON.parse(variables)),
      (value) => toContents(value, uri, listing.mimeType),
    );
  },
};

export const prompts = {
  listPrompts: () => listEnabled(registry.prompts),
  get(name: string, fields: string) {
    const { run } = getEntry(registry.prompts, name);
    return runHandler(() => run(JSON.parse(fields)), toPromptResult);
  },
};

export const completion = {
  complete(target: { val: string }, argument: string, typed: string, context: string) {
    const completer = registry.completers.get(target.val)?.get(argument);
    return runHandler(
      () => completer?.(typed, JSON.parse(context)) ?? [],
      (values) => Array.from(values as Iterable<unknown>, String),
    );
  },
};
