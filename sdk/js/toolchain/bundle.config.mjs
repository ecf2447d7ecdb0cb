// Rolldown configuration. `toolpen build` passes the paths of the plugin's main file and the SDK in the environment.
import { SourceMap } from "node:module";
import { dirname, join, relative, resolve } from "node:path";

const { TOOLPEN_SOURCE: source, TOOLPEN_SDK: sdk } = process.env;

const NODE_MODULE_ALTERNATIVES = {
  fs: "use `files` from toolpen",
  http: "use fetch",
  process: "use the global `process`, or `env` from toolpen",
};

/** Overrides tsconfig paths and node_modules: a second copy of the SDK would have a separate registry. */
const resolveSdk = {
  name: "toolpen-sdk",
  resolveId: (id) => (id === "toolpen" ? join(sdk, "src", "index.ts") : id === "toolpen-project" ? source : null),
};

/** jco turns some Node modules into imports that only a Node host can supply. */
const rejectNodeImports = {
  name: "toolpen",
  generateBundle(_, bundle) {
    const importIds = Object.values(bundle).flatMap((chunk) => chunk.imports ?? []);
    for (const [, name] of importIds.map((id) => id.match(/^jco:node\/([\w-]+)/)).filter(Boolean)) {
      const alternative = NODE_MODULE_ALTERNATIVES[name] ?? "use a package that runs in a browser";
      this.error(`This code needs Node's ${name} module, which a plugin does not have; ${alternative}.`);
    }
  },
};

/** The engine does not read source maps, so this appends the source location of each line to the bundle. */
const appendSourceLocations = {
  name: "toolpen-source-locations",
  generateBundle(_, bundle) {
    for (const [name, chunk] of Object.entries(bundle)) {
      if (chunk.type !== "chunk") {
        delete bundle[name];
        continue;
      }
      const map = new SourceMap(JSON.parse(chunk.map.toString()));
      const locations = chunk.code.split("\n").map((text, line) => {
        const { originalSource, originalLine } = map.findEntry(line, text.length);
        return originalSource ? `${originalSource}:${originalLine + 1}` : "";
      });
      chunk.code += `\nglobalThis.toolpenSourceLocations = ${JSON.stringify(locations.join("\n"))};\n`;
    }
  },
};

export default {
  external: [/^toolpen:plugin\//],
  resolve: {
    conditionNames: ["worker", "browser", "import", "default"],
    mainFields: ["browser", "module", "main"],
    aliasFields: [["browser"]],
  },
  transform: { target: "es2024" },
  output: {
    sourcemap: "hidden",
    sourcemapPathTransform: (path, map) => relative(dirname(source), resolve(dirname(map), path)),
  },
  plugins: [resolveSdk, rejectNodeImports, appendSourceLocations],
  onLog(level, log, report) {
    // jco's own plugins emit no source map for the few files that they change.
    if (log.code !== "SOURCEMAP_BROKEN") report(log.code === "UNRESOLVED_IMPORT" ? "error" : level, log);
  },
};
