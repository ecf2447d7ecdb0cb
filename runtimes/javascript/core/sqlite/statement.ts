import { createError } from "../errors.ts";
import { type Connection, convertToSqlValue, type NativeStatement } from "./binding.ts";

export interface StatementOptions {
  readBigInts?: boolean;
  returnArrays?: boolean;
  allowBareNamedParameters?: boolean;
  allowUnknownNamedParameters?: boolean;
}

export class StatementSync {
  readonly #statement: NativeStatement;
  readonly #getConnection: () => Connection;
  readonly #options: StatementOptions;
  readonly #parameterNames: (string | undefined)[];

  /** `getConnection` throws once the connection is closed. */
  constructor(sql: string, options: StatementOptions, getConnection: () => Connection) {
    this.#statement = getConnection().prepare(sql);
    this.#getConnection = getConnection;
    this.#options = options;
    this.#parameterNames = this.#statement.listParameterNames();
  }

  get sourceSQL(): string {
    return this.#getStatement().getSql() ?? "";
  }

  get expandedSQL(): string {
    return this.#getStatement().getExpandedSql() ?? "";
  }

  all(...parameters: unknown[]): object[] {
    return [...this.iterate(...parameters)];
  }

  get(...parameters: unknown[]): object | undefined {
    const [row] = this.iterate(...parameters);
    return row;
  }

  iterate(...parameters: unknown[]): Generator<object, null> {
    this.#bindParameters(parameters);
    return this.#readRows();
  }

  run(...parameters: unknown[]): { changes: number | bigint; lastInsertRowid: number | bigint } {
    this.#bindParameters(parameters);
    // With RETURNING, the reset is what commits.
    this.#statement.reset(this.#step());
    const [changes, lastInsertRowid] = this.#getConnection().getChanges(this.#options.readBigInts ?? false);
    return { changes, lastInsertRowid };
  }

  columns(): object[] {
    return this.#getStatement()
      .listColumns()
      .map(([name, column = null, database = null, table = null, type = null]) => {
        return { __proto__: null, column, database, name, table, type };
      });
  }

  setReadBigInts(isEnabled: boolean): void {
    this.#options.readBigInts = isEnabled;
  }

  setReturnArrays(isEnabled: boolean): void {
    this.#options.returnArrays = isEnabled;
  }

  setAllowBareNamedParameters(isEnabled: boolean): void {
    this.#options.allowBareNamedParameters = isEnabled;
  }

  setAllowUnknownNamedParameters(isEnabled: boolean): void {
    this.#options.allowUnknownNamedParameters = isEnabled;
  }

  #getStatement(): NativeStatement {
    this.#getConnection();
    return this.#statement;
  }

  /** Resets the statement after a failure, which releases its locks. */
  #step(): boolean {
    const statement = this.#getStatement();
    try {
      return statement.step();
    } catch (error) {
      statement.reset(false);
      throw error;
    }
  }

  *#readRows(): Generator<object, null> {
    let names: string[] | undefined;
    try {
      while (this.#step()) {
        const values = this.#statement.readRow(this.#options.readBigInts ?? false);
        // The first step may prepare the statement again for a changed schema.
        names ??= this.#statement.listColumns().map(([name]) => name);
        const row = this.#options.returnArrays ? values : Object.create(null);
        for (let index = 0; row !== values && index < names.length; index++) row[names[index]] = values[index];
        yield row;
      }
    } finally {
      this.#statement.reset(true);
    }
    return null;
  }

  #bindParameters(parameters: unknown[]): void {
    this.#getStatement().reset(false);
    this.#statement.clearBindings();
    const [first] = parameters;
    const hasNamedParameters = typeof first === "object" && first !== null && !ArrayBuffer.isView(first);
    for (const [name, value] of hasNamedParameters ? Object.entries(first) : []) this.#bindNamedParameter(name, value);
    let index = 0;
    for (const value of parameters.slice(Number(hasNamedParameters))) {
      while (/^[^?]/.test(this.#parameterNames[index] ?? "")) index++;
      this.#bindParameter(index++, value);
    }
  }

  #bindNamedParameter(name: string, value: unknown): void {
    let index = this.#parameterNames.indexOf(name);
    if (index < 0 && (this.#options.allowBareNamedParameters ?? true)) {
      index = this.#parameterNames.findIndex((candidate) => candidate?.slice(1) === name);
    }
    if (index >= 0) this.#bindParameter(index, value);
    else if (!this.#options.allowUnknownNamedParameters) {
      throw createError("ERR_INVALID_STATE", `Unknown named parameter '${name}'`);
    }
  }

  /** `index` starts at 0, and SQLite's at 1. */
  #bindParameter(index: number, value: unknown): void {
    const sqlValue = convertToSqlValue(value);
    if (sqlValue === undefined) {
      const message = `Provided value cannot be bound to SQLite parameter ${index + 1}.`;
      throw createError("ERR_INVALID_ARG_TYPE", message, TypeError);
    }
    this.#statement.bind(index + 1, sqlValue);
  }
}
