// The entry point that jco bundles. The SDK is imported first, because it defines globals that the plugin uses.
import { checkDeclarations } from "../src/exports.js";
import { warmUpExports } from "../src/warmup.js";
import "toolpen-project";

checkDeclarations();
await warmUpExports();

export { about, completion, prompts, resources, tools } from "../src/exports.js";
