/** Everything by which the crate's builtin modules differ from Node 26. */

import "./system/process.ts";
import "./system/child-process.ts";
import "./system/call-sites.ts";
import "./system/events.ts";
import "./system/file-positions.ts";
import "./system/files.ts";
import "./system/glob.ts";
import "./system/introspection.ts";
import "./system/performance.ts";
import "./system/readline.ts";
import "./system/thread-stream.ts";
import "./system/utilities.ts";
import "./system/worker-threads.ts";
import "./system/zstd.ts";
import "./web/atomics.ts";
import "./web/globals.ts";
import "./web/legacy-regexp.ts";
import "./web/streams.ts";
import "./web/weak-ref.ts";
import "./web/webassembly.ts";
import "./intl/index.ts";
import "./net/index.ts";
import "./http/index.ts";
// undici reads the other modules when it loads, so it comes last.
import "./http/undici.ts";
