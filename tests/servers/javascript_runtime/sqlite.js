import { constants, DatabaseSync } from "node:sqlite";
import { attempt } from "./helpers.js";

export function sqlite() {
  const results = [];
  const database = new DatabaseSync(":memory:");
  database.exec("CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT UNIQUE, weight REAL, data BLOB)");
  const session = database.createSession();
  const insert = database.prepare("INSERT INTO items (name, weight, data) VALUES (:name, ?, ?)");
  results.push(
    insert.run({ name: "é😀" }, 1.5, Buffer.from([1, 2])),
    insert.run({ ":name": "" }, null, new Uint8Array()),
  );
  results.push(attempt(() => insert.run({ name: "" }, 1, null)));
  results.push(attempt(() => insert.run({ other: 1 })));
  results.push(attempt(() => insert.run({ name: "x" }, undefined)));
  results.push(attempt(() => insert.run({ name: "y" }, Symbol.iterator)));
  results.push(attempt(() => database.prepare("SELEKT")));

  const select = database.prepare("SELECT * FROM items ORDER BY id");
  results.push(select.all(), select.get(), [...select.iterate()].length, select.columns()[1], select.sourceSQL);
  const large = database.prepare("SELECT 9007199254740993");
  results.push(attempt(() => large.get()));
  large.setReadBigInts(true);
  large.setReturnArrays(true);
  results.push(large.get());

  database.function("double", (value) => value * 2);
  database.function("fail", () => {
    throw new TypeError("from JavaScript");
  });
  database.aggregate("total_of", { start: 0, step: (sum, value) => sum + value, inverse: (sum, value) => sum - value });
  results.push(database.prepare("SELECT double(id) AS a, total_of(id) OVER (ROWS 1 PRECEDING) AS b FROM items").all());
  results.push(attempt(() => database.exec("SELECT fail()")));

  const copy = new DatabaseSync(":memory:");
  copy.deserialize(database.serialize());
  results.push(copy.applyChangeset(session.changeset()));
  copy.exec("DELETE FROM items");
  results.push(
    copy.applyChangeset(session.changeset()),
    copy.createTagStore().get`SELECT count(*) + ${1} AS n FROM items`,
  );
  copy.setAuthorizer((action) =>
    action === constants.SQLITE_DROP_TABLE ? constants.SQLITE_DENY : constants.SQLITE_OK,
  );
  results.push(attempt(() => copy.exec("DROP TABLE items")));

  database.exec("CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('two words'); BEGIN");
  results.push(database.prepare("SELECT body FROM notes('words')").all(), database.isTransaction, database.location());
  database.close();
  results.push(attempt(() => select.get()));
  results.push(attempt(() => database.exec("SELECT 1")));
  return results;
}

/** Runs `sql` on the database file at `path`, which stays open. */
const databases = new Map();
export function runSql({ path, sql }) {
  if (!databases.has(path)) databases.set(path, new DatabaseSync(path));
  return attempt(() => databases.get(path).prepare(sql).all().map(Object.values));
}
