// Figures as gpumemctl writes them: "-" is unknown, and "~" is not known to be exact.

const UNKNOWN = "-";

function size(bytes, isExact = true) {
  if (bytes == null) return UNKNOWN;
  const mark = (isExact ? "" : "~") + (bytes < 0 ? "-" : "");
  let amount = Math.abs(bytes);
  if (amount < 1024) return `${mark}${Math.round(amount)} B`;
  for (const unit of ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]) {
    amount /= 1024;
    const tenths = Math.round(amount * 10);
    if (tenths < 10240) return `${mark}${(tenths / 10).toFixed(1)} ${unit}`;
  }
  return UNKNOWN;
}

function count(number) {
  return number == null ? UNKNOWN : number.toLocaleString("en-US");
}

function plural(number, one, many = `${one}s`) {
  return `${count(number)} ${number === 1 ? one : many}`;
}

function percent(part, whole) {
  if (part == null || !(whole > 0)) return UNKNOWN;
  const share = (100 * part) / whole;
  return `${(Math.abs(share) < 0.05 ? 0 : share).toFixed(1)}%`;
}

function twoDigits(number) {
  return String(Math.floor(number)).padStart(2, "0");
}

function duration(seconds) {
  if (seconds == null || !(seconds >= 0)) return UNKNOWN;
  if (seconds < 999.5e-9) return `${(seconds * 1e9).toFixed(0)} ns`;
  if (seconds < 999.95e-6) return `${(seconds * 1e6).toFixed(1)} us`;
  if (seconds < 999.95e-3) return `${(seconds * 1e3).toFixed(1)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${twoDigits(whole % 60)}s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)}h ${twoDigits((whole / 60) % 60)}m`;
  return `${Math.floor(whole / 86400)}d ${twoDigits((whole / 3600) % 24)}h`;
}

function nanoseconds(ns) {
  return duration(ns == null ? null : ns / 1e9);
}

function between(from, to) {
  return from == null || to == null ? null : to - from;
}

// In UTC, so that everyone who reads the report sees the same.
function date(unixSeconds) {
  const time = new Date((unixSeconds ?? NaN) * 1000);
  return isNaN(time) ? UNKNOWN : `${time.toISOString().slice(0, 19).replace("T", " ")} UTC`;
}

// Unknown if any term is.
function sum(list, field) {
  return list.some((item) => item[field] == null)
    ? null
    : list.reduce((total, item) => total + item[field], 0);
}

function gpuName(index, uuid) {
  return `${index ?? uuid?.slice(0, 12) ?? UNKNOWN}`;
}

const commandOf = (process) => process.title ?? process.command;

// Of a PROCESS or an OOM.
function processTitle(process) {
  const file = process.job?.startsWith("file:") ? process.job.slice("file:".length) : "?";
  const name = (commandOf(process) ?? file) + (process.rank == null ? "" : `, rank ${process.rank}`);
  return process.pid == null ? name : `PID ${process.pid} (${name})`;
}

function processState(process) {
  if (process.state === "running") return process.suspended ? "suspended" : "running";
  return process.ending === "exit"
    ? `exit ${process.exit_status ?? UNKNOWN}`
    : (process.ending ?? "ended");
}
