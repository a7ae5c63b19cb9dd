// node perfetto_query.js FOLDER TRACE SQL
// Runs the trace processor of Perfetto's web UI, whose files are in FOLDER, and prints the texts
// that the query selects, one a line. It stands in for the worker that the UI would start.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const [folder, trace, sql] = process.argv.slice(2);
const [APPEND, FINISH, QUERY] = [1, 2, 3];

function varint(n) {
  return n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)];
}

function field(number, bytes) {
  return Buffer.concat([Buffer.from([...varint(number * 8 + 2), ...varint(bytes.length)]), bytes]);
}

// The values of a protobuf message's length-delimited field. The others here are all varints.
function* fields(message, number) {
  let at = 0;
  const next = () => (message[at] & 128 ? (message[at++] & 127) + 128 * next() : message[at++]);
  while (at < message.length) {
    const [tag, value] = [next(), next()];
    if (tag % 8 !== 2) continue;
    if (tag >> 3 === number) yield message.subarray(at, at + value);
    at += value;
  }
}

function run(worker) {
  const replies = [];
  const port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
  const requests = [
    [APPEND, field(101, fs.readFileSync(trace))],
    [FINISH, Buffer.alloc(0)],
    [QUERY, field(103, field(1, Buffer.from(sql)))],
  ];
  worker.onmessage({ data: port });
  requests.forEach(([method, body], sequence) => {
    const request = Buffer.concat([Buffer.from([8, sequence, 16, method]), body]);
    port.onmessage({ data: new Uint8Array(field(1, request)) });
  });
  for (const reply of fields(Buffer.concat(replies), 1))
    for (const result of fields(reply, 203)) {
      for (const error of fields(result, 2)) throw new Error(error);
      for (const batch of fields(result, 3))
        for (const texts of fields(batch, 5))
          process.stdout.write(String(texts).replaceAll("\0", "\n"));
    }
}

const worker = {
  ...{ WebAssembly, TypeError, Uint8Array, TextDecoder, URL, performance, setTimeout, crypto },
  console: { log() {}, warn() {}, error: console.error },
  location: { href: "./" },
  WorkerGlobalScope: class {},
  XMLHttpRequest: class {
    open(method, name) {
      this.response = fs.readFileSync(path.join(folder, path.basename(name)));
    }
    send() {}
  },
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);
process.once("beforeExit", () => run(worker)); // It has started once nothing is left to do.
