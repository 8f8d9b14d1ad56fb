// Uses the system as coursework does, and names each part that worked.
import assert from "node:assert";
import { execSync, fork } from "node:child_process";
import crypto from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import { DatabaseSync } from "node:sqlite";
import { pipeline } from "node:stream/promises";
import { setTimeout } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import zlib from "node:zlib";

fs.writeFileSync("worker.cjs", "require('worker_threads').parentPort.postMessage(4)");
assert.deepEqual(await once(new Worker("./worker.cjs"), "message"), [4]);
console.log("threads");

assert.equal(execSync("cat", { input: "hi" }), "hi");
fs.writeFileSync("child.cjs", "process.send(9)");
assert.equal((await once(fork("child.cjs"), "message"))[0], 9);
console.log("processes");

const folder = await fs.promises.mkdtemp(`${os.tmpdir()}/a`);
const watcher = fs.watch(folder), changed = once(watcher, "change");
await fs.promises.writeFile(`${folder}/a`, "hi");
assert.equal((await changed)[1], "a");
watcher.close();
await fs.promises.cp(folder, "copy", { recursive: true, preserveTimestamps: true });
fs.cpSync(folder, "second", { recursive: true });
await pipeline(fs.createReadStream("copy/a"), zlib.createGzip(), fs.createWriteStream("a.gz"));
assert.equal(zlib.gunzipSync(await fs.promises.readFile("a.gz")), "hi");
await fs.promises.rm(folder, { recursive: true });
console.log("files");

assert.equal(await setTimeout(10, "rang"), "rang");
console.log("timers");

const server = http.createServer((request, response) => request.pipe(response)).listen(8000);
await once(server, "listening");
assert.equal(await (await fetch("http://localhost:8000", { method: "POST", body: "hi" })).text(), "hi");
server.close();
console.log("async");

assert.equal(new DatabaseSync("a.db").prepare("select 1 as one").get().one, 1);
assert.equal(new Date(0).toLocaleTimeString("de", { timeZone: "Europe/Paris" }), "01:00:00");
assert(crypto.randomUUID() && os.userInfo().username && os.networkInterfaces().lo && os.cpus().length);
assert(process.memoryUsage().rss && os.uptime() && os.availableParallelism());
console.log("libraries");
