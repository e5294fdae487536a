// A runner's side of GUARDRUN_EVENTS and GUARDRUN_SELECT.
"use strict";

// Taken now, since a test may put a mock in their place.
const { chmodSync, existsSync, openSync, readFileSync, writeSync } = require("fs");
const { relative } = require("path");
const { stringify } = JSON;

const { GUARDRUN_EVENTS: events, GUARDRUN_SELECT: select, GUARDRUN_CHECKOUT: checkout } = process.env;
const EVENT_LOST = 0o700;
const LONGEST_MESSAGE = 1000;
const LONGEST_TRACE = 16000;

// A JVM cannot take variables away from its children, so it leaves a mark while its tests run.
for (let pid = process.ppid; pid > 1; ) {
  if (existsSync(`${events}.${pid}`)) throw new Error("This suite is a test's own affair.");
  pid = Number(readFileSync(`/proc/${pid}/stat`, "latin1").split(") ").pop().split(" ")[1]);
}
const file = openSync(events, "a");

exports.tell = (event, test, more = {}) => {
  try {
    writeSync(file, `${stringify({ event, test, ...more })}\n`);
  } catch {
    try {
      chmodSync(events, EVENT_LOST);
    } catch {
      // The file is gone, which guardrun sees by itself.
    }
  }
};

exports.failure = (status, message, trace) => ({
  status,
  message: String(message).slice(0, LONGEST_MESSAGE),
  trace: String(trace || message).slice(0, LONGEST_TRACE),
});

// A suite that a test starts is that test's own affair.
exports.hideFromTests = () => {
  delete process.env.GUARDRUN_EVENTS;
  delete process.env.GUARDRUN_SELECT;
};

exports.isSelecting = Boolean(select);
exports.selection = () => {
  const { only = null, skip = [], only_units = [], skip_units = [] } = select ? JSON.parse(readFileSync(select, "utf8")) : {};
  return { only: only && [...only, ...only_units], skip: [...skip, ...skip_units] };
};

// For a runner that takes a file whole or not at all. Until a file has ended, it stands for its tests.
exports.selectFiles = (files, nameOf) => {
  const { only, skip } = exports.selection();
  const [chosen, skipped] = [only, skip].map((ids) => ids && new Set(ids.map((id) => id.split(" > ")[0])));
  const wanted = files.filter((file) => (!chosen || chosen.has(nameOf(file))) && !skipped.has(nameOf(file)));
  for (const name of wanted.map(nameOf)) exports.tell("planned", `${name} > …`, { name, fixture: name });
  return wanted;
};
exports.endFile = (name) => exports.tell("left", `${name} > …`);

exports.nameOfFile = (path) => relative(checkout || process.cwd(), path);

// Gives a test its name, and an id that tells it from an earlier one with that name.
exports.Names = class {
  constructor() {
    this.counts = new Map();
  }

  next(group, titles) {
    const name = [group, ...titles].join(" > ");
    const count = (this.counts.get(name) || 0) + 1;
    this.counts.set(name, count);
    return { id: count > 1 ? `${name} #${count}` : name, name, group, fixture: group };
  }
};
