// Every node of a job loads this first. In `node --test`, jest and vitest, it adds a listener.
"use strict";

const UNHEARD = /\/_?(mocha|ava|tap|jasmine)(\.m?js)?$/;

function stayOut(runner) {
  const { hideFromTests, tell } = require("./telling.cjs");
  tell("runner", runner, { why: "it has no probe" });
  hideFromTests();
}

const program = process.argv[1] || "";
try {
  if (process.env.GUARDRUN_EVENTS && require("worker_threads").isMainThread) {
    if (process.env.GUARDRUN_OTHER_CHECKOUTS && !process.env.NODE_TEST_CONTEXT) require("./links.cjs");
    if (process.env.NODE_TEST_CONTEXT) require("./node_test.cjs").hearFile();
    else if (process.execArgv.includes("--test")) require("./node_test.cjs").hearRunner();
    else if (/\/jest(\.js)?$/.test(program)) require("./jest.cjs").attach(program);
    else if (/\/vitest(\.mjs)?$/.test(program)) require("./vitest.cjs").attach(program);
    else if (UNHEARD.test(program)) stayOut(UNHEARD.exec(program)[1]);
  }
} catch {
  // The job goes on unheard.
}
