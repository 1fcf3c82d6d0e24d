// The process's clock, which Town moves on. See town_guest/clock.py for what they say to each other.
"use strict";
const { createHook } = require("node:async_hooks");
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");

module.exports = (settings) => {
  let skippedS = Number(fs.readFileSync(path.join(settings.folder, "clock"), "utf8"));
  let hasWorkers = false;
  process.on("worker", () => (hasWorkers = true));

  const RealDate = Date;
  const realNow = Date.now;
  const now = () => realNow() + Math.round(skippedS * 1000);
  RealDate.now = now;
  globalThis.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    construct: (target, args, subclass) => Reflect.construct(target, args.length ? args : [now()], subclass),
  });
  const sinceStart = performance.now.bind(performance);
  performance.now = () => sinceStart() + skippedS * 1000;
  const realNanoseconds = process.hrtime.bigint;
  const bigint = () => realNanoseconds() + BigInt(Math.round(skippedS * 1e9));
  const hrtime = ([seconds, nanoseconds] = [0, 0]) => {
    const total = bigint() - BigInt(seconds) * 1_000_000_000n - BigInt(nanoseconds);
    return [Number(total / 1_000_000_000n), Number(total % 1_000_000_000n)];
  };
  process.hrtime = Object.assign(hrtime, { bigint });

  // A hook sees Node's own timers too, such as a socket's and AbortSignal.timeout's.
  const timers = new Set();
  const pending = () => {
    for (const timer of timers) if (timer._destroyed) timers.delete(timer);
    return [...timers].filter((timer) => timer._idleNext);
  };
  let pruneAt = 1000;
  createHook({
    init(_id, type, _trigger, timer) {
      if (type !== "Timeout") return;
      if (timers.add(timer).size > pruneAt) pruneAt = 2 * pending().length + 1000;
    },
  }).enable();

  function report() {
    const probe = setTimeout(() => {}, 1e6);
    const at = probe._idleStart;
    clearTimeout(probe);
    const describe = (timer) => [
      `${timer._onTimeout?.name} ${timer._idleTimeout}`,
      (timer._idleStart + timer._idleTimeout - at) / 1000,
    ];
    // Without workers, its other threads only serve the main one.
    const waiting = hasWorkers ? [process.pid] : fs.readdirSync("/proc/self/task").map(Number);
    return `${JSON.stringify({ timers: pending().map(describe), waiting, reporter: process.pid })}\n`;
  }

  // Node keeps a ring of timers for each duration. Moving every ring alike keeps their order.
  function skip(milliseconds) {
    const rings = new Set();
    for (const timer of pending()) {
      timer._idleStart -= milliseconds;
      if ("expiry" in timer._idleNext) rings.add(timer._idleNext);
    }
    for (const ring of rings) ring.expiry -= milliseconds;
    setTimeout(() => {}, 1);
  }

  const town = net.connect(path.join(settings.folder, "town")).unref();
  town.on("error", () => {}).write("clock\n");
  town.on("data", (orders) => {
    const total = Number(orders.toString().trim().split("\n").at(-1));
    if (total === skippedS) return town.write(report());
    skip(Math.ceil((total - skippedS) * 1000));
    skippedS = total;
  });
};
