// Hears vitest. A --reporter would displace those of its configuration, so this joins them as the run begins.
"use strict";

const { realpathSync } = require("fs");
const { dirname, join } = require("path");
const { pathToFileURL } = require("url");
const { Names, failure, hideFromTests, nameOfFile, tell } = require("./telling.cjs");

exports.attach = (program) => {
  hideFromTests();
  const api = pathToFileURL(join(dirname(realpathSync(program)), "dist/node.js"));
  import(api.href).then(({ BaseSequencer }) => {
    const { sort } = BaseSequencer.prototype;
    BaseSequencer.prototype.sort = function (...values) {
      const { reporters, config, version } = this.ctx;
      if (parseInt(version) >= 3 && config.mode !== "benchmark" && !reporters.includes(reporter)) {
        reporters.push(reporter);
        tell("runner", "vitest", { selects: false, filtered: Boolean(config.testNamePattern), idle: Boolean(config.passWithNoTests) });
      }
      return sort.apply(this, values);
    };
  }).catch(() => {});
};

const known = new Map();
const groupOf = ({ moduleId, project }) => nameOfFile(moduleId) + (project.name ? ` (${project.name})` : "");

function end(test) {
  const { id, hasEnded, ...names } = known.get(test.id) || {};
  const { state, errors = [] } = test.result();
  if (!id || hasEnded || state === "pending") return;
  known.get(test.id).hasEnded = true;
  const { duration = 0, retryCount = 0 } = test.diagnostic() || {};
  const failed = errors.length ? failure("failed", errors[0].message, errors[0].stack) : { status: "failed" };
  for (let attempt = 1; attempt <= retryCount; attempt++) tell("ended", id, { ...names, ...failed, attempt });
  const ending = state === "failed" ? failed : { status: state };
  tell("ended", id, { ...names, ...ending, seconds: duration / 1000, attempt: retryCount + 1 });
}

const reporter = {
  onTestModuleCollected(file) {
    const names = new Names();
    for (const test of file.children.allTests()) {
      const { id, ...more } = names.next(groupOf(file), [test.fullName]);
      known.set(test.id, { id, ...more });
      tell("planned", id, more);
    }
  },

  onTestCaseReady(test) {
    if (known.has(test.id)) tell("started", known.get(test.id).id);
  },

  onTestCaseResult: end,

  onTestModuleEnd(file) {
    for (const test of file.children.allTests()) end(test);
    for (const whole of [file, ...file.children.allSuites()]) {
      const [error] = whole.errors();
      const name = whole === file ? groupOf(file) : `${groupOf(file)} > ${whole.fullName}`;
      if (error) tell("ended", name, failure("errored", error.message, error.stack));
    }
  },
};
