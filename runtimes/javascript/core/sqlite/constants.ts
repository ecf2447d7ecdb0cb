// Constants from sqlite3.h. Each list is in the order of their values.

function enumerate(prefix: string, firstValue: number, names: string): Record<string, number> {
  return Object.fromEntries(names.split(/\s+/).map((name, index) => [prefix + name, firstValue + index]));
}

const AUTHORIZER_ACTIONS = `COPY CREATE_INDEX CREATE_TABLE CREATE_TEMP_INDEX CREATE_TEMP_TABLE CREATE_TEMP_TRIGGER
  CREATE_TEMP_VIEW CREATE_TRIGGER CREATE_VIEW DELETE DROP_INDEX DROP_TABLE DROP_TEMP_INDEX DROP_TEMP_TABLE
  DROP_TEMP_TRIGGER DROP_TEMP_VIEW DROP_TRIGGER DROP_VIEW INSERT PRAGMA READ SELECT TRANSACTION UPDATE ATTACH DETACH
  ALTER_TABLE REINDEX ANALYZE CREATE_VTABLE DROP_VTABLE FUNCTION SAVEPOINT RECURSIVE`;

export const constants = {
  ...enumerate("SQLITE_CHANGESET_", 0, "OMIT REPLACE ABORT"),
  ...enumerate("SQLITE_CHANGESET_", 1, "DATA NOTFOUND CONFLICT CONSTRAINT FOREIGN_KEY"),
  ...enumerate("SQLITE_", 0, "OK DENY IGNORE"),
  ...enumerate("SQLITE_", 0, AUTHORIZER_ACTIONS),
};

/** Node's names for the `SQLITE_LIMIT_` constants. */
export const LIMITS = enumerate(
  "",
  0,
  `length sqlLength column exprDepth compoundSelect vdbeOp functionArg attach likePatternLength variableNumber
  triggerDepth`,
);

export const SQLITE_DBCONFIG_ENABLE_FKEY = 1002;
export const SQLITE_DBCONFIG_DEFENSIVE = 1010;
export const SQLITE_DBCONFIG_DQS_DML = 1013;
export const SQLITE_DBCONFIG_DQS_DDL = 1014;
