// Hears jest's tests, and selects its files. This is a reporter, which joins whichever ones jest makes.
"use strict";

const { realpathSync } = require("fs");
const { createRequire } = require("module");
const { Names, endFile, failure, hideFromTests, isSelecting, nameOfFile, selectFiles, tell } = require("./telling.cjs");

const STATUSES = { passed: "passed", failed: "failed" };
const groupOf = ({ path, context: { config } }) => nameOfFile(path) + (config.displayName ? ` (${config.displayName.name})` : "");

exports.attach = (program) => {
  // jest reads this name from its package at each call, so it can be replaced there.
  const ofJest = createRequire(realpathSync(program));
  const path = ofJest.resolve("jest-config");
  const config = require(path);
  const readConfigs = async (...values) => {
    const found = await config.readConfigs(...values);
    const { bail, listTests, passWithNoTests, reporters, testSequencer } = found.globalConfig;
    const selects = !listTests && takeSequencer(testSequencer);
    tell("runner", "jest", { selects, idle: Boolean(listTests || passWithNoTests), stops: Boolean(bail) });
    // Without a list, jest picks its reporters by who is watching. The one for its summary is always among them.
    if (!reporters) joinReporter(ofJest("@jest/reporters").SummaryReporter.prototype);
    const changes = { reporters: reporters && [...reporters, [__filename, {}]], passWithNoTests: passWithNoTests || isSelecting };
    return { ...found, globalConfig: Object.freeze({ ...found.globalConfig, ...changes }) };
  };
  require.cache[path].exports = { ...config, __esModule: true, readConfigs };
  hideFromTests();
};

function takeSequencer(path) {
  try {
    const { prototype } = require(path).default || require(path);
    const { sort } = prototype;
    prototype.sort = function (tests) {
      return sort.call(this, selectFiles(tests, groupOf));
    };
    return true;
  } catch {
    return false; // such as one that is an ES module
  }
}

function joinReporter(prototype) {
  const own = new exports.default();
  for (const step of ["onTestCaseStart", "onTestCaseResult", "onTestFileResult"]) {
    const theirs = prototype[step] || (step === "onTestFileResult" && prototype.onTestResult);
    prototype[step] = function (...values) {
      own[step](...values);
      return theirs && theirs.apply(this, values);
    };
  }
}

// With __esModule, jest takes this for the reporter.
exports.__esModule = true;
exports.default = class {
  constructor() {
    this.files = new Map();
  }

  file(test) {
    const group = groupOf(test);
    if (!this.files.has(group)) this.files.set(group, { group, names: new Names(), started: [], failed: new Map() });
    return this.files.get(group);
  }

  onTestCaseStart(test, { ancestorTitles, title }) {
    const { group, started } = this.file(test);
    const name = [group, ...ancestorTitles, title].join(" > ");
    // Only its result says whether this is a retry or a namesake, so until then it goes by a stand-in.
    const standIn = `${name} (running ${started.length})`;
    started.push({ name, standIn });
    tell("started", standIn, { name, group });
  }

  onTestCaseResult(test, result) {
    const file = this.file(test);
    const titles = [...result.ancestorTitles, result.title];
    const name = [file.group, ...titles].join(" > ");
    const running = file.started.find((one) => one.name === name && !one.hasLeft);
    if (running) {
      running.hasLeft = true;
      tell("left", running.standIn);
    }
    file.hasResults = true;
    const retried = result.invocations > 1 && file.failed.get(name);
    const id = retried || file.names.next(file.group, titles).id;
    if (result.status === "failed") file.failed.set(name, id);
    this.end(file, id, name, result);
  }

  end({ group }, id, name, { status, failureMessages, duration, invocations = 1 }) {
    const ending = status === "failed" ? failure("failed", failureMessages[0], failureMessages.join("\n")) : {};
    tell("ended", id, { name, group, status: STATUSES[status] || "skipped", ...ending, seconds: (duration || 0) / 1000, attempt: invocations });
  }

  onTestFileResult(test, { testResults, testExecError, failureMessage }) {
    const file = this.file(test);
    for (const { standIn } of file.started.filter((one) => !one.hasLeft)) tell("left", standIn);
    // jest tells of a skipped test only here, and an old one of every test.
    const isUntold = ({ status }) => !file.hasResults || !["passed", "failed", "todo"].includes(status);
    for (const result of testResults.filter(isUntold)) {
      const { id, name } = file.names.next(file.group, [...result.ancestorTitles, result.title]);
      this.end(file, id, name, result);
    }
    if (testExecError) tell("ended", file.group, { fixture: file.group, ...failure("errored", testExecError.message, failureMessage) });
    endFile(file.group);
    this.files.delete(file.group);
  }
};
