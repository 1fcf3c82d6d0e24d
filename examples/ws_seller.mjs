// A seller on Town's WebSocket protocol (spec/wire.md), with no packages.
// Node 22 or newer: node ws_seller.mjs. Node 20: node --experimental-websocket ws_seller.mjs.
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";

const { TOWN_URL, RUN_ID, NAME, TOKEN, STATE_DIR, DEADLINE } = process.env;
const journal = `${STATE_DIR}/quotes.json`;
const quotes = new Map(existsSync(journal) ? JSON.parse(readFileSync(journal, "utf8")) : []);
const consumer = `pid-${process.pid}`;

function remember(requestId, totalCents) {
  quotes.set(requestId, totalCents);
  writeFileSync(`${journal}.new`, JSON.stringify([...quotes]), { flush: true });
  renameSync(`${journal}.new`, journal);
}

async function handle(call, { message_id, fence, kind, from, body }) {
  if (kind !== "quote_request") return call("ack", { message_id, fence, status: "rejected" });
  const isNew = !quotes.has(message_id);
  if (isNew) remember(message_id, body.quantity * body.unit_price_cents);
  await call("send", {
    message_id: `r-${message_id}`,
    to: from,
    kind: "quote_response",
    body: { request_id: message_id, total_cents: quotes.get(message_id) },
  });
  const note = isNew ? { applied: true } : { duplicate: true };
  await call("ack", { message_id, fence, status: "processed", note });
}

function connect() {
  const socket = new WebSocket(`${TOWN_URL.replace("http", "ws")}/runs/${RUN_ID}/ws`);
  const waiting = new Map();
  let nextId = 1;
  let heartbeat;

  async function call(op, args = {}) {
    const id = nextId++;
    socket.send(JSON.stringify({ id, op, args }));
    const { result, error } = await new Promise((resolve) => waiting.set(id, resolve));
    if (error?.status === 503) return call(op, args);
    // After a stale fence, the request comes again.
    if (error && error.code !== "stale_fence") throw new Error(`${op}: ${error.reason}`);
    return result;
  }

  socket.onopen = async () => {
    await call("join", { name: NAME, token: TOKEN });
    const { heartbeat_s } = await call("subscribe", { consumer, window: 1 });
    heartbeat = setInterval(() => call("ping"), heartbeat_s * 1000);
  };
  socket.onmessage = ({ data }) => {
    for (const envelope of JSON.parse(data)) {
      if (envelope.error?.code === "run_finished") process.exit(0);
      if (envelope.push === "work") envelope.claims.forEach((claim) => handle(call, claim));
      waiting.get(envelope.id)?.(envelope);
      waiting.delete(envelope.id);
    }
  };
  // Under the same consumer name, a new connection is sent the claims that this one held.
  socket.onclose = socket.onerror = () => {
    socket.onclose = socket.onerror = null;
    clearInterval(heartbeat);
    setTimeout(connect, 100);
  };
}

connect();
setTimeout(() => process.exit(0), DEADLINE * 1000);
