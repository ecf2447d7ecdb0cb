// SQL functions that are written in JavaScript.

import { createError, validateFunction } from "../errors.ts";
import { type Connection, convertToSqlValue, type SqlValue } from "./binding.ts";

export interface FunctionOptions {
  deterministic?: boolean;
  directOnly?: boolean;
  useBigIntArguments?: boolean;
  varargs?: boolean;
}

type Reducer = (accumulator: unknown, ...args: SqlValue[]) => unknown;

export interface AggregateOptions extends FunctionOptions {
  start: unknown;
  step: Reducer;
  inverse?: Reducer;
  result?: (accumulator: unknown) => unknown;
}

export type ScalarFunction = (...args: SqlValue[]) => unknown;

const SQLITE_DETERMINISTIC = 0x800;
const SQLITE_DIRECTONLY = 0x80000;

// These are defined in native/src/sqlite/callbacks.rs.
const STEP_PHASE = 1;
const INVERSE_PHASE = 2;
const FINAL_PHASE = 4;

export function createScalar(
  connection: Connection,
  name: string,
  options: FunctionOptions,
  run: ScalarFunction,
): void {
  validateFunction(run, "function");
  const signature = { ...convertOptions(options, run.length), name, kind: "scalar" } as const;
  connection.createFunction(signature, (_phase, _aggregationId, args) => convertResult(run(...args)));
}

export function createAggregate(connection: Connection, name: string, options: AggregateOptions): void {
  const { start, step, inverse, result = (accumulator) => accumulator } = options;
  validateFunction(step, "options.step");
  const argumentCount = Math.max(step.length - 1, (inverse?.length ?? 0) - 1, 0);
  const signature = {
    ...convertOptions(options, argumentCount),
    name,
    kind: inverse ? "window" : "aggregate",
  } as const;
  const accumulators = new Map<number, unknown>();
  connection.createFunction(signature, (phase, aggregationId, args) => {
    if (!accumulators.has(aggregationId))
      accumulators.set(aggregationId, typeof start === "function" ? start() : start);
    const accumulator = accumulators.get(aggregationId);
    if (phase === STEP_PHASE || phase === INVERSE_PHASE) {
      accumulators.set(aggregationId, (phase === STEP_PHASE ? step : inverse)?.(accumulator, ...args));
      return null;
    }
    if (phase === FINAL_PHASE) accumulators.delete(aggregationId);
    return convertResult(result(accumulator));
  });
}

function convertOptions(options: FunctionOptions, argumentCount: number) {
  return {
    argumentCount: options.varargs ? -1 : argumentCount,
    flags: (options.deterministic ? SQLITE_DETERMINISTIC : 0) | (options.directOnly ? SQLITE_DIRECTONLY : 0),
    usesBigInt: options.useBigIntArguments ?? false,
  };
}

function convertResult(result: unknown): SqlValue {
  const value = convertToSqlValue(result);
  if (value !== undefined) return value;
  throw createError("ERR_SQLITE_ERROR", "Returned JavaScript value cannot be converted to a SQLite value");
}
