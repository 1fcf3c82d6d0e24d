// Town's hooks for Node, loaded by NODE_OPTIONS. They mirror those in town_guest/, for Python.
"use strict";
const settings = JSON.parse(process.env.TOWN_SEAL || "null");
if (settings) {
  require("./node/children.cjs")(settings);
  if (settings.port) require("./node/network.cjs")(settings);
  if (settings.clock && require("node:worker_threads").isMainThread) require("./node/clock.cjs")(settings);
}
