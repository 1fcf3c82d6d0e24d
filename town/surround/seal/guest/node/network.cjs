// The network rule, where no kernel holds it: every connection goes to Town, unless it is let through.
"use strict";
const dgram = require("node:dgram");
const dns = require("node:dns");
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");

const LOCAL = ["", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::"];

module.exports = (settings) => {
  const note = (name, line) => fs.appendFileSync(path.join(settings.folder, name), `${line}\n`);
  const isReached = (name, port) =>
    settings.reach.some(([host, only]) => host === name && (!only || !port || only === port));

  function route(given, port) {
    const name = LOCAL.includes(given.toLowerCase()) ? "localhost" : given.toLowerCase();
    if (isReached(name, port)) return {};
    const servers = fs.readFileSync(path.join(settings.folder, "listens"), "utf8").split("\n").reverse();
    const own = servers.map((line) => line.split(" ")).find(([asked, , got]) => [asked, got].includes(`${port}`));
    if (name === "localhost" && own) return { host: own[1], port: Number(own[2]) };
    if (port !== settings.port) note("dials", `${name} ${port}`);
    return { host: "127.0.0.1", port: settings.port };
  }

  const { connect } = net.Socket.prototype;
  net.Socket.prototype.connect = function (...args) {
    const [options, callback] = Array.isArray(args[0]) ? args[0] : net._normalizeArgs(args);
    const changes = options.path
      ? { path: options.path.startsWith(settings.folder) ? options.path : path.join(settings.folder, "refused") }
      : route(options.host ?? "", Number(options.port));
    return connect.call(this, { ...options, ...changes }, ...(callback ? [callback] : []));
  };

  const { listen } = net.Server.prototype;
  net.Server.prototype.listen = function (...args) {
    const [options, callback] = net._normalizeArgs(args);
    if (options.path || options.fd !== undefined || options.handle || options._handle) return listen.apply(this, args);
    this.prependOnceListener("listening", () => {
      const { port } = this.address();
      note("listens", `${Number(options.port) || port} 127.0.0.1 ${port}`);
    });
    return listen.call(this, { ...options, host: "127.0.0.1", port: 0 }, ...(callback ? [callback] : []));
  };

  const known = (name) => (net.isIP(name) || isReached(name) ? name : "127.0.0.1");
  const { lookup, promises } = dns;
  const { lookup: lookupLater } = promises;
  dns.lookup = Object.defineProperties((name, ...rest) => lookup(known(name), ...rest), Object.getOwnPropertyDescriptors(lookup));
  promises.lookup = (name, ...rest) => lookupLater(known(name), ...rest);
  dns.setServers([`127.0.0.1:${settings.port}`]);

  dgram.Socket.prototype.send = (...args) => typeof args.at(-1) === "function" && process.nextTick(args.at(-1), null, 0);
  require("node:module").syncBuiltinESMExports();
};
