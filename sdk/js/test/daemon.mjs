// A real daemon. It keeps one port and one store, so that it can be killed and started again.
import { spawn } from "node:child_process";
import { once } from "node:events";

import { AtpClient } from "agent-town";

const { PYTHON, PORT, TOWN_ADMIN_TOKEN } = process.env;
export const baseUrl = `http://127.0.0.1:${PORT}`;
export const admin = new AtpClient({ baseUrl, apiKey: TOWN_ADMIN_TOKEN });
let child;

export async function start() {
  const argv = ["-m", "town", "serve", "--port", PORT, "--workers", "1", "--heartbeat", "0.2"];
  child = spawn(PYTHON, argv, { stdio: ["ignore", "pipe", "inherit"] });
  await once(child.stdout, "data");
}

export async function stop(signal = "SIGTERM") {
  child.kill(signal);
  await once(child, "exit");
}

export async function tenant(wire, options = {}) {
  const { key, key_id } = await admin.call("issue_key", { owner: "someone" });
  return Object.assign(new AtpClient({ baseUrl, apiKey: key, wire, ...options }), { keyId: key_id });
}

export async function createRun(lease_seconds = 600, more = {}) {
  const profile = { name: "test", roles: { buyer: "buyer", seller: "seller" }, lease_seconds };
  const { run_id, join_tokens } = await admin.call("create_run", { profile, ...more });
  return {
    run_id,
    ticket: (name) => ({ url: baseUrl, runId: run_id, name, token: join_tokens[name] }),
    finish: () => admin.call("finish", { run_id }),
    events: async (kind) => (await admin.call("events", { run_id })).events.filter((it) => it.kind === kind),
  };
}

export async function until(condition) {
  while (!(await condition())) await new Promise((resolve) => setTimeout(resolve, 20));
}

/** A WebSocket that keeps the calls of each frame that it sends. */
export function recording(frames) {
  return class extends WebSocket {
    send(frame) {
      frames.push(JSON.parse(frame).map((call) => call.op));
      super.send(frame);
    }
  };
}
