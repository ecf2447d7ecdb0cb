/**
 * The engine compiles each function lazily during its first runs, which in a fresh instance would be in every
 * call. So the build calls placeholder handlers, and the snapshot contains the compiled call path. None of the
 * author's handlers run.
 */

import { bindExports, callExport } from "./bindings.js";
import { prompt, registry, resource, tool } from "./declare.js";
import { resumeBuildPhase } from "./env.js";
import * as plugin from "./exports.js";

const ITERATION_COUNT = 4;

/** No plugin has this name or URI. */
const PLACEHOLDER_KEY = "\0";

const input = {
  "~standard": {
    validate: (value: unknown) => ({ value: value as { text: string } }),
    jsonSchema: { input: () => ({}), output: () => ({}) },
  },
};

export async function warmUpExports(): Promise<void> {
  const echo = ({ text }: { text: string }) => text;
  const fields = JSON.stringify({ text: "warm-up" });
  const calls: [interfaceName: string, name: string, strings: string[]][] = [
    ["tools", "call", [PLACEHOLDER_KEY, fields]],
    ["resources", "read", [PLACEHOLDER_KEY, PLACEHOLDER_KEY, fields]],
    ["prompts", "get", [PLACEHOLDER_KEY, fields]],
  ];
  tool(PLACEHOLDER_KEY, { input }, echo);
  resource(PLACEHOLDER_KEY, { input }, echo);
  prompt(PLACEHOLDER_KEY, { input }, echo);
  bindExports(plugin);
  for (let iteration = 0; iteration < ITERATION_COUNT; iteration++) {
    for (const call of calls) {
      const completion = callExport(...call);
      resumeBuildPhase();
      await completion;
    }
  }
  for (const table of [registry.tools, registry.resources, registry.prompts]) table.delete(PLACEHOLDER_KEY);
}
