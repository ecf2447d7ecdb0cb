// `node:sqlite`.

import { closeSync, openSync, type PathLike, readSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { defineBuiltin } from "../builtins.ts";
import { createArgumentTypeError, createError } from "../errors.ts";
import { reportUnsupported } from "../host.ts";
import { type Connection, type NativeSession, openConnection } from "./binding.ts";
import * as sqlite from "./constants.ts";
import {
  type AggregateOptions,
  createAggregate,
  createScalar,
  type FunctionOptions,
  type ScalarFunction,
} from "./functions.ts";
import { type StatementOptions, StatementSync } from "./statement.ts";
import { SQLTagStore } from "./tag-store.ts";

interface DatabaseOptions extends StatementOptions {
  open?: boolean;
  readOnly?: boolean;
  enableForeignKeyConstraints?: boolean;
  enableDoubleQuotedStringLiterals?: boolean;
  defensive?: boolean;
  timeout?: number;
  limits?: Record<string, number>;
}

interface ChangesetOptions {
  filter?: (table: string) => boolean;
  onConflict?: (conflictType: number) => number;
}

interface BackupOptions {
  source?: string;
  target?: string;
}

/** The byte of a database's header that is 2 in WAL mode. */
const READ_VERSION_OFFSET = 19;
const MAX_LIMIT = 2 ** 31 - 1;

const connections = new WeakMap<DatabaseSync, Connection>();

function getConnection(database: DatabaseSync): Connection {
  const connection = connections.get(database);
  if (connection === undefined) throw createError("ERR_INVALID_STATE", "database is not open");
  return connection;
}

function convertToPath(location: PathLike): string {
  if (location instanceof URL) return location.search === "" ? fileURLToPath(location) : location.href;
  if (typeof location === "string") return location;
  if (location instanceof Uint8Array) return Buffer.from(location).toString();
  throw createArgumentTypeError("path", "string, Uint8Array, or URL", location);
}

function validateSql(sql: unknown): string {
  if (typeof sql !== "string") throw createArgumentTypeError("sql", "string", sql);
  return sql;
}

function isInWalMode(path: string): boolean {
  const version = new Uint8Array(1);
  const descriptor = openSync(path, "r");
  try {
    readSync(descriptor, version, 0, 1, READ_VERSION_OFFSET);
  } finally {
    closeSync(descriptor);
  }
  return version[0] === 2;
}

class Session {
  readonly #session: NativeSession;
  readonly #openSessions: Set<NativeSession>;

  constructor(session: NativeSession, openSessions: Set<NativeSession>) {
    this.#session = session;
    this.#openSessions = openSessions.add(session);
  }

  changeset(): Uint8Array {
    return this.#getSession().readChanges(false);
  }

  patchset(): Uint8Array {
    return this.#getSession().readChanges(true);
  }

  close(): void {
    this.#getSession().close();
    this.#openSessions.delete(this.#session);
  }

  [Symbol.dispose](): void {
    if (this.#openSessions.has(this.#session)) this.close();
  }

  #getSession(): NativeSession {
    if (!this.#openSessions.has(this.#session)) throw createError("ERR_INVALID_STATE", "session is not open");
    return this.#session;
  }
}

class DatabaseSync {
  readonly #path: string;
  readonly #options: DatabaseOptions;
  readonly #sessions = new Set<NativeSession>();

  constructor(location: PathLike, options: DatabaseOptions = {}) {
    this.#path = convertToPath(location);
    this.#options = { ...options };
    if (options.open ?? true) this.open();
  }

  get isOpen(): boolean {
    return connections.has(this);
  }

  get isTransaction(): boolean {
    return getConnection(this).isInTransaction();
  }

  get limits(): Record<string, number> {
    const limits = {};
    for (const [name, limit] of Object.entries(sqlite.LIMITS)) {
      const get = () => getConnection(this).setLimit(limit, -1);
      const set = (value: number) => getConnection(this).setLimit(limit, Math.min(value, MAX_LIMIT));
      Object.defineProperty(limits, name, { enumerable: true, get, set });
    }
    return limits;
  }

  open(): void {
    if (this.isOpen) throw createError("ERR_INVALID_STATE", "database is already open");
    const options = this.#options;
    const connection = openConnection(this.#path, options.readOnly ?? false);
    connection.setOption(sqlite.SQLITE_DBCONFIG_ENABLE_FKEY, options.enableForeignKeyConstraints ?? true);
    connection.setOption(sqlite.SQLITE_DBCONFIG_DEFENSIVE, options.defensive ?? true);
    connection.setOption(sqlite.SQLITE_DBCONFIG_DQS_DML, options.enableDoubleQuotedStringLiterals ?? false);
    connection.setOption(sqlite.SQLITE_DBCONFIG_DQS_DDL, options.enableDoubleQuotedStringLiterals ?? false);
    connection.execute(`PRAGMA busy_timeout = ${Math.trunc(options.timeout ?? 0)}`);
    const path = connection.getPath("main");
    if (path && isInWalMode(path)) {
      // Sharing a write-ahead log needs shared memory, which WASI does not have.
      connection.execute("PRAGMA locking_mode = EXCLUSIVE");
      reportUnsupported("api", "a SQLite database in WAL mode that is read-only or open elsewhere");
    }
    connections.set(this, connection);
    Object.assign(this.limits, options.limits);
  }

  close(): void {
    const connection = getConnection(this);
    for (const session of this.#sessions) session.close();
    this.#sessions.clear();
    connections.delete(this);
    connection.close();
  }

  [Symbol.dispose](): void {
    if (this.isOpen) this.close();
  }

  exec(sql: string): void {
    getConnection(this).execute(validateSql(sql));
  }

  prepare(sql: string, options?: StatementOptions): StatementSync {
    const connection = getConnection(this);
    return new StatementSync(validateSql(sql), { ...this.#options, ...options }, () => {
      if (connections.get(this) !== connection) throw createError("ERR_INVALID_STATE", "statement has been finalized");
      return connection;
    });
  }

  createTagStore(capacity = 1000): SQLTagStore {
    return new SQLTagStore(this, capacity);
  }

  location(schema = "main"): string | null {
    return getConnection(this).getPath(schema) || null;
  }

  function(name: string, options: FunctionOptions | ScalarFunction, run?: ScalarFunction): void {
    if (typeof options === "function") createScalar(getConnection(this), name, {}, options);
    else createScalar(getConnection(this), name, options, run as ScalarFunction);
  }

  aggregate(name: string, options: AggregateOptions): void {
    createAggregate(getConnection(this), name, options);
  }

  setAuthorizer(authorize: ((action: number, ...details: (string | null)[]) => number) | null): void {
    getConnection(this).setAuthorizer(
      authorize ? (action, details) => authorize(action, ...details.map((detail) => detail ?? null)) : undefined,
    );
  }

  enableDefensive(isEnabled: boolean): void {
    getConnection(this).setOption(sqlite.SQLITE_DBCONFIG_DEFENSIVE, isEnabled);
  }

  enableLoadExtension(isEnabled: boolean): void {
    if (isEnabled) this.loadExtension("a SQLite extension");
  }

  loadExtension(path: string): never {
    reportUnsupported("native-code", path);
    throw createError("ERR_LOAD_SQLITE_EXTENSION", `Cannot load ${path}: native code does not run in the sandbox`);
  }

  serialize(schema = "main"): Uint8Array {
    return getConnection(this).serialize(schema);
  }

  deserialize(image: Uint8Array, options: { dbName?: string } = {}): void {
    getConnection(this).deserialize(options.dbName ?? "main", image);
  }

  createSession(options: { db?: string; table?: string } = {}): Session {
    return new Session(getConnection(this).createSession(options.db ?? "main", options.table), this.#sessions);
  }

  applyChangeset(changeset: Uint8Array, { filter, onConflict }: ChangesetOptions = {}): boolean {
    return getConnection(this).applyChangeset(changeset, (tableOrConflict) => {
      if (typeof tableOrConflict === "string") return Number(filter === undefined || Boolean(filter(tableOrConflict)));
      return onConflict?.(tableOrConflict) ?? sqlite.constants.SQLITE_CHANGESET_ABORT;
    });
  }
}

/** Copies all pages in one step, so it never calls `options.progress`. */
async function backup(source: DatabaseSync, location: PathLike, options: BackupOptions = {}): Promise<number> {
  const target = openConnection(convertToPath(location), false);
  try {
    return target.copyFrom(options.target ?? "main", getConnection(source), options.source ?? "main");
  } finally {
    target.close();
  }
}

defineBuiltin("sqlite", () => ({
  backup,
  constants: sqlite.constants,
  Database: DatabaseSync,
  DatabaseSync,
  Session,
  Statement: StatementSync,
  StatementSync,
}));
