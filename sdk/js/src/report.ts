/** Progress, log and change notifications. */

import * as changes from "toolpen:plugin/changes@0.1.0";
import * as report from "toolpen:plugin/report@0.1.0";
import type { Level } from "./wit.js";

export const progress: (done: number, total?: number, message?: string) => void = report.progress;

export const log: (level: Level, message: string) => void = report.log;

/** Re-evaluates every `when` predicate after this call, and notifies clients of the lists that changed. */
export const listChanged: () => void = changes.listChanged;

/** Notifies the subscribers of `uri`, a resource of this plugin, after this call. */
export const resourceChanged: (uri: string) => void = changes.resourceChanged;
