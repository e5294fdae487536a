// Hears vitest, and selects its files. A --reporter would displace those of its configuration, so this joins them as the run begins.
"use strict";

const { realpathSync } = require("fs");
const { dirname, join } = require("path");
const { pathToFileURL } = require("url");
const { Names, endFile, failure, hideFromTests, isSelecting, nameOfFile, selectFiles, tell } = require("./telling.cjs");

exports.attach = (program) => {
  hideFromTests();
  const api = pathToFileURL(join(dirname(realpathSync(program)), "dist/node.js"));
  import(api.href).then(({ BaseSequencer }) => {
    const { sort } = BaseSequencer.prototype;
    BaseSequencer.prototype.sort = function (files) {
      const { reporters, config, version } = this.ctx;
      if (parseInt(version) >= 3 && config.mode !== "benchmark" && !reporters.includes(reporter)) {
        reporters.push(reporter);
        tell("runner", "vitest", { idle: Boolean(config.passWithNoTests), stops: Boolean(config.bail) });
        config.passWithNoTests ||= isSelecting;
      }
      return sort.call(this, reporters.includes(reporter) ? selectFiles(files, groupOf) : files);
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
  const { duration = 0, retryCount: retries = 0 } = test.diagnostic() || {};
  // A test that is meant to fail is tried again each time that it does.
  const retryCount = test.options.fails ? 0 : retries;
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
    // In a large file, this can come after the file's end.
    const { id, hasEnded } = known.get(test.id) || {};
    if (id && !hasEnded) tell("started", id);
  },

  onTestCaseResult: end,

  onTestModuleEnd(file) {
    for (const test of file.children.allTests()) end(test);
    for (const whole of [file, ...file.children.allSuites()]) {
      const [error] = whole.errors();
      const name = whole === file ? groupOf(file) : `${groupOf(file)} > ${whole.fullName}`;
      if (error) tell("ended", name, { fixture: groupOf(file), ...failure("errored", error.message, error.stack) });
    }
    endFile(groupOf(file));
  },
};
