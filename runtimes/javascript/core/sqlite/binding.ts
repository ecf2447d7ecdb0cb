// The types of `native/src/sqlite/`, and the conversion of values for it.

import { createError } from "../errors.ts";
import { getBinding } from "../host.ts";

export type SqlValue = null | number | bigint | string | Uint8Array;
type OptionalText = string | undefined;

export interface NativeStatement {
  bind(index: number, value: SqlValue): void;
  step(): boolean;
  readRow(usesBigInt: boolean): SqlValue[];
  reset(reportsError: boolean): void;
  clearBindings(): void;
  listParameterNames(): OptionalText[];
  listColumns(): [
    name: string,
    column: OptionalText,
    database: OptionalText,
    table: OptionalText,
    type: OptionalText,
  ][];
  getSql(): OptionalText;
  getExpandedSql(): OptionalText;
}

export interface NativeSession {
  readChanges(isPatchset: boolean): Uint8Array;
  close(): void;
}

export interface FunctionSignature {
  name: string;
  kind: "scalar" | "aggregate" | "window";
  /** -1 allows any number. */
  argumentCount: number;
  flags: number;
  usesBigInt: boolean;
}

export interface Connection {
  close(): void;
  execute(sql: string): void;
  prepare(sql: string): NativeStatement;
  setOption(option: number, isEnabled: boolean): void;
  setLimit(limit: number, value: number): number;
  isInTransaction(): boolean;
  getChanges(usesBigInt: boolean): [changes: number | bigint, lastInsertRowid: number | bigint];
  getPath(schema: string): OptionalText;
  createFunction(
    signature: FunctionSignature,
    callback: (phase: number, aggregationId: number, args: SqlValue[]) => SqlValue,
  ): void;
  setAuthorizer(callback: ((action: number, details: OptionalText[]) => number) | undefined): void;
  serialize(schema: string): Uint8Array;
  deserialize(schema: string, image: Uint8Array): void;
  copyFrom(schema: string, source: Connection, sourceSchema: string): number;
  createSession(schema: string, table: OptionalText): NativeSession;
  applyChangeset(changeset: Uint8Array, callback: (tableOrConflict: string | number) => number): boolean;
}

export const { openConnection } = getBinding<{
  openConnection: (path: string, isReadOnly: boolean) => Connection;
}>("sqlite");

/** Returns `undefined` if SQLite has no type for `value`. */
export function convertToSqlValue(value: unknown): SqlValue | undefined {
  if (value === undefined || value === null) return null;
  if (typeof value === "number" || typeof value === "string") return value;
  if (typeof value === "boolean") return BigInt(value);
  if (ArrayBuffer.isView(value)) return new Uint8Array(value.buffer, value.byteOffset, value.byteLength);
  if (typeof value !== "bigint") return undefined;
  if (BigInt.asIntN(64, value) === value) return value;
  throw createError("ERR_INVALID_ARG_VALUE", "BigInt value is too large to bind.", TypeError);
}
