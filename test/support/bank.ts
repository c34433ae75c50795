/**
 * An app that moves money between accounts 40 times a second, in SQLite databases of 20 MB on its volume: one with a
 * write-ahead log, and one with a rollback journal. It sets no busy time-out, so any lock of a backup fails a commit.
 */
import { docker, IMAGES } from "./lab.ts";

const PROGRAM = `const { DatabaseSync } = require("node:sqlite");
let failures = 0;
for (const mode of process.argv.slice(1)) {
  const bank = new DatabaseSync("/data/" + mode + ".db");
  bank.exec("pragma journal_mode = " + mode + "; create table if not exists account (id integer primary key, balance, padding)");
  bank.exec("with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000) insert or ignore into account select i, 0, randomblob(3900) from n");
  const pay = (amount) => "update account set balance = balance + " + amount + " where id = " + (1 + Math.floor(Math.random() * 5000));
  setInterval(() => {
    try { bank.exec(["begin", pay(1), pay(-1), "commit"].join(";")); } catch { failures++; if (bank.isTransaction) bank.exec("rollback"); }
  }, 25);
}
require("node:http").createServer((_, response) => response.end(String(failures))).listen(3000);`;

/** Settings for `app`. Each path answers with the number of commits that have failed. */
export const bank = (modes = ["wal", "delete"]) => ({
  image: IMAGES.node,
  command: ["node", "--no-warnings", "-e", PROGRAM, ...modes],
  limiter: false,
});

const AUDIT = `for (const file of process.argv.slice(1)) {
  const bank = new (require("node:sqlite").DatabaseSync)(file);
  const [{ integrity_check }, { total }] = ["pragma integrity_check", "select sum(balance) total from account"].map((sql) => bank.prepare(sql).get());
  console.log(integrity_check, total);
}`;

/** "ok 0" for each database that is sound, in a folder of this machine. */
export const audit = (folder, ...files) =>
  docker(
    "run",
    "--rm",
    "--network=none",
    `--volume=${folder}:/copy`,
    "--workdir=/copy",
    IMAGES.node,
    "node",
    "--no-warnings",
    "-e",
    AUDIT,
    ...files,
  );
