// Keeping the agent's child processes inside the seal, even those given a clean environment.
"use strict";
const childProcess = require("node:child_process");
const path = require("node:path");

const SEPARATORS = { PYTHONPATH: path.delimiter, NODE_OPTIONS: " " };

module.exports = (settings) => {
  const sealed = (env) => {
    const result = { ...env, TOWN_SEAL: JSON.stringify(settings) };
    for (const [name, ours] of Object.entries(settings.variables)) {
      const theirs = result[name] || "";
      if (!theirs.includes(ours)) result[name] = theirs && SEPARATORS[name] ? ours + SEPARATORS[name] + theirs : ours;
    }
    return result;
  };

  const { spawn } = childProcess.ChildProcess.prototype;
  childProcess.ChildProcess.prototype.spawn = function (options) {
    const env = Object.fromEntries((options.envPairs ?? []).map((pair) => pair.split(/=(.*)/s, 2)));
    options.envPairs = Object.entries(sealed(env)).map((pair) => pair.join("="));
    if (new Error().stack.includes("@modelcontextprotocol")) {
      const relay = [settings.python, "-IS", path.join(__dirname, "..", "relay.py"), path.join(settings.folder, "town")];
      Object.assign(options, { file: settings.python, args: [...relay, options.file, ...options.args.slice(1)] });
    }
    return spawn.call(this, options);
  };

  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    const run = childProcess[name];
    childProcess[name] = (...args) => run(...args.map((it) => (it?.env ? { ...it, env: sealed(it.env) } : it)));
  }
  require("node:module").syncBuiltinESMExports();
};
