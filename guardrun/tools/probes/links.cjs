// Tells guardrun of a package that node would take from another checkout of the repository.
//
// jest, vitest and `import` each find packages in their own way, so this looks at what all of them would find.
"use strict";

const { readdirSync, realpathSync } = require("fs");
const { _nodeModulePaths: foldersOfPackages } = require("module");
const { tell } = require("./telling.cjs");

const tree = process.env.GUARDRUN_CHECKOUT;
// The longest first, since a worktree may lie inside another.
const checkouts = [tree, ...process.env.GUARDRUN_OTHER_CHECKOUTS.split("\n")].sort((a, b) => b.length - a.length);
const nearer = new Set();

function look(folder, scope) {
  for (const entry of readdirSync(`${folder}/${scope}`, { withFileTypes: true })) {
    const name = scope + entry.name;
    if (!scope && name.startsWith("@")) look(folder, `${name}/`);
    else if (entry.isSymbolicLink() && !nearer.has(name)) check(`${folder}/${name}`);
    nearer.add(name);
  }
}

function check(link) {
  try {
    const real = `${realpathSync(link)}/`;
    const top = checkouts.find((one) => real.startsWith(`${one}/`));
    if (top && top !== tree && !real.includes("/node_modules/")) tell("loaded", real.slice(0, -1));
  } catch {
    // It leads nowhere.
  }
}

for (const folder of foldersOfPackages(process.cwd())) {
  try {
    look(folder, "");
  } catch {
    // There is no such folder.
  }
}
