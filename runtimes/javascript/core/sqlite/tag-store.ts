import type { StatementSync } from "./statement.ts";

interface Database {
  prepare(sql: string): StatementSync;
}

/** Runs tagged templates, and keeps the most recently used statements. */
export class SQLTagStore {
  readonly db: Database;
  readonly capacity: number;
  readonly #statements = new Map<string, StatementSync>();

  constructor(database: Database, capacity: number) {
    this.db = database;
    this.capacity = capacity;
  }

  get size(): number {
    return this.#statements.size;
  }

  all(strings: string[], ...parameters: unknown[]) {
    return this.#getStatement(strings).all(...parameters);
  }

  get(strings: string[], ...parameters: unknown[]) {
    return this.#getStatement(strings).get(...parameters);
  }

  iterate(strings: string[], ...parameters: unknown[]) {
    return this.#getStatement(strings).iterate(...parameters);
  }

  run(strings: string[], ...parameters: unknown[]) {
    return this.#getStatement(strings).run(...parameters);
  }

  clear(): void {
    this.#statements.clear();
  }

  #getStatement(strings: string[]): StatementSync {
    const sql = strings.join("?");
    const statement = this.#statements.get(sql) ?? this.db.prepare(sql);
    this.#statements.delete(sql);
    this.#statements.set(sql, statement);
    if (this.size > this.capacity) this.#statements.delete(this.#statements.keys().next().value as string);
    return statement;
  }
}
