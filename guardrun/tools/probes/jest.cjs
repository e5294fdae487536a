// Hears jest. This is a reporter, which `attach` adds to whichever ones jest has made.
"use strict";

const { realpathSync } = require("fs");
const { createRequire } = require("module");
const { Names, failure, hideFromTests, nameOfFile, tell } = require("./telling.cjs");

const STATUSES = { passed: "passed", failed: "failed" };

exports.attach = (program) => {
  // jest reads this name from its package at each call, so it can be replaced there.
  const path = createRequire(realpathSync(program)).resolve("jest-config");
  const config = require(path);
  const readConfigs = async (...values) => {
    const found = await config.readConfigs(...values);
    const { globalConfig } = found;
    const reporters = [...(globalConfig.reporters || [["default", {}]]), [__filename, {}]];
    const { testNamePattern, listTests, passWithNoTests } = globalConfig;
    tell("runner", "jest", { selects: false, filtered: Boolean(testNamePattern), idle: Boolean(listTests || passWithNoTests) });
    return { ...found, globalConfig: Object.freeze({ ...globalConfig, reporters }) };
  };
  require.cache[path].exports = { ...config, __esModule: true, readConfigs };
  hideFromTests();
};

// With __esModule, jest takes this for the reporter.
exports.__esModule = true;
exports.default = class {
  constructor() {
    this.files = new Map();
  }

  file({ path, context }) {
    const project = context.config.displayName;
    const group = nameOfFile(path) + (project ? ` (${project.name})` : "");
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
    if (testExecError) tell("ended", file.group, failure("errored", testExecError.message, failureMessage));
    this.files.delete(file.group);
  }
};
