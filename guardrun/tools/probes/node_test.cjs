// Hears and selects the tests of `node --test`, in the process of each file.
//
// A reporter would displace the user's own, and could not select. So this notices when node looks up three
// methods of its class of tests. Unlike a wrapper, that shows in no stack trace.
"use strict";

const { createHook } = require("async_hooks");
const { Names, failure, hideFromTests, nameOfFile, selection, tell } = require("./telling.cjs");

const isFiltered = process.execArgv.some((word) => /^--test-(name-pattern|skip-pattern|only)/.test(word));

exports.hearRunner = () => tell("runner", "node", { more: true });

exports.hearFile = () => {
  const file = new File(nameOfFile(process.argv[1]));
  if (file.skip.has(file.name)) process.exit(0);
  if (file.only && !file.only.has(file.name) && !file.holdsAChosenTest(file.name)) process.exit(0);
  hideFromTests();
  const hook = createHook({
    init(_id, type, _trigger, resource) {
      if (type !== "Test") return;
      hook.disable();
      file.listen(Object.getPrototypeOf(resource));
    },
  }).enable();
  process.on("uncaughtExceptionMonitor", (error) => (file.error = error));
  // After node's own handler, which cancels the tests that never ended.
  const emit = process.emit;
  process.emit = function (event, code) {
    const result = emit.apply(this, arguments);
    if (event === "exit") file.end(process.exitCode || code);
    return result;
  };
};

class File {
  constructor(name) {
    const { only, skip } = selection();
    Object.assign(this, { name, only: only && new Set(only), skip: new Set(skip) });
    Object.assign(this, { names: new Names(), tests: new WeakMap(), planned: new Map(), hasTests: false, hasFailed: false });
  }

  listen(prototype) {
    const steps = { start: this.made, run: this.starts, getReportDetails: this.ends };
    this.isUnheard = Object.keys(steps).some((method) => typeof prototype[method] !== "function");
    this.hasTests = true;
    for (const [method, step] of this.isUnheard ? [] : Object.entries(steps)) {
      const [file, original] = [this, prototype[method]];
      Object.defineProperty(prototype, method, {
        get() {
          try {
            step.call(file, this);
          } catch {
            // The test goes on unheard.
          }
          return original;
        },
        set(value) {
          Object.defineProperty(this, method, { value, writable: true });
        },
      });
    }
  }

  made(test) {
    if (this.tests.has(test)) return;
    const above = [];
    for (let one = test.parent; one && one.parent; one = one.parent) above.unshift(one);
    const titles = [...above, test].map((one) => one.name);
    const { id, ...names } = this.names.next(this.name, titles);
    const known = { id, names, isSuite: test.reportedType === "suite" };
    this.tests.set(test, known);
    if (known.isSuite) test.subtests.forEach((one) => this.made(one));
    if (known.isSuite || test.filtered) return;
    // A test inside a test goes with that one, unless some of them are named.
    const parent = this.tests.get(test.parent);
    const wholes = [this.name, ...titles.map((_, depth) => [this.name, ...titles.slice(0, depth)].join(" > "))];
    const isNamed = !this.only || [id, names.name, ...wholes].some((one) => this.only.has(one));
    known.isWanted = (isNamed || this.holdsAChosenTest(id)) && !this.skip.has(id);
    if (!parent || parent.isSuite) tell("planned", id, names);
    this.planned.set(id, test);
    if (!known.isWanted) Object.assign(test, { fn: () => {}, skipped: true, message: "not selected" });
  }

  holdsAChosenTest(id) {
    this.holders ||= new Set([...this.only].flatMap((one) => [...one.matchAll(/ > /g)].map((at) => one.slice(0, at.index))));
    return this.holders.has(id);
  }

  starts(test) {
    const known = this.tests.get(test);
    if (known && known.isWanted && !test.skipped) tell("started", known.id, known.names);
  }

  ends(test) {
    if (test.parent) this.made(test);
    const known = this.tests.get(test);
    if (!known || known.hasEnded) return;
    known.hasEnded = true;
    this.planned.delete(known.id);
    const { error } = test;
    const hasFailed = error && !test.passed && !test.isTodo;
    if (known.isSuite ? !hasFailed || error.failureType === "subtestsFailed" : !known.isWanted) return;
    let ending = { status: test.skipped || test.isTodo ? "skipped" : "passed" };
    if (hasFailed) {
      const cause = error.cause instanceof Error ? error.cause : error;
      ending = failure(known.isSuite ? "errored" : "failed", cause.message, cause.stack);
      this.hasFailed = true;
    }
    tell("ended", known.id, { ...known.names, ...ending, seconds: Number(test.endTime - test.startTime) / 1e9 });
  }

  // To node, a file that fails by itself or has no test is a test.
  end(code) {
    if (this.isUnheard || this.hasEnded) return;
    this.hasEnded = true;
    // node applies a filter to a suite only when that is complete.
    const isFilteredOut = (test) => Boolean(test) && (test.filtered || isFilteredOut(test.parent));
    for (const [id, test] of this.planned) if (isFilteredOut(test)) tell("left", id);
    if (code && !this.hasFailed) {
      const { message = `it exited with ${code}`, stack } = this.error || {};
      tell("ended", this.name, { fixture: this.name, ...failure("errored", message, stack) });
    } else if (!this.hasTests && !isFiltered && (!this.only || this.only.has(this.name))) {
      tell("ended", this.name, { status: "passed" });
    }
  }
}
