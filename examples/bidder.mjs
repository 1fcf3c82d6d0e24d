// A bidder for the Lab's auction, in plain JavaScript. It makes the same calls as the stock bidder,
// so the run has the same trace digest. The protocol is in spec/lockstep.md.
//
//   town run auction --agent bidder-y=cmd:"node examples/bidder.mjs"

import { spawnSync } from "node:child_process";

// Node 20 has its WebSocket client behind a flag.
const FLAG = "--experimental-websocket";
if (!globalThis.WebSocket && !process.execArgv.includes(FLAG)) {
  process.exit(spawnSync(process.execPath, [FLAG, process.argv[1]], { stdio: "inherit" }).status ?? 1);
}

class Reject extends Error {}

// The bidder. It keeps nothing in variables, since a crash would lose it.

const reply = (message, kind, body = {}) =>
  call("send", { to: message.sender, kind, body: { request_id: message.id, ...body } });

const handlers = {
  async auction_open(message) {
    const key = `invited/${message.sender}/${message.body.task_id}`;
    if (!(await call("recall", { key }))) {
      await call("remember", { key, value: true });
      await call("after", { delay_s: config.bid_delay, timer: "bid", data: [message.sender, message.body.task_id] });
    }
    await reply(message, "ack");
  },
  async auction_won(message) {
    const { task_id, cents } = message.body;
    const invited = await call("recall", { key: `invited/${message.sender}/${task_id}` });
    if (cents > config.valuation_cents || !invited) throw new Reject("I made no such bid");
    if (!(await call("recall", { key: `paid/${task_id}` }))) {
      await call("pay", { to: message.sender, cents, memo: task_id });
      await call("remember", { key: `paid/${task_id}`, value: true });
    }
    await reply(message, "auction_payment", { task_id, cents });
  },
  auction_result: (message) => reply(message, "ack"),
  item_delivery: (message) => reply(message, "ack"),
  ack: (message) => call("remember", { key: `answered/${message.sender}/${message.body.request_id}`, value: true }),
};

const timers = {
  async bid([to, task_id]) {
    const body = { task_id, cents: config.valuation_cents };
    const id = await call("send", { to, kind: "auction_bid", body });
    await call("after", { delay_s: 1.5, timer: "resend", data: [to, body, id, 1.5] });
  },
  async resend([to, body, id, waited]) {
    if (await call("recall", { key: `answered/${to}/${id}` })) return;
    await call("send", { to, kind: "auction_bid", body, message_id: id });
    const delay_s = Math.min(2 * waited, 6);
    await call("after", { delay_s, timer: "resend", data: [to, body, id, delay_s] });
  },
};

function take({ agent, message, timer }) {
  if (timer) return timers[timer.name](timer.data);
  if (!message) return call("register", { capabilities: ["auction.bid"] });
  if (!Object.hasOwn(handlers, message.kind)) throw new Reject(`${agent} does not handle this kind of message`);
  return handlers[message.kind](message);
}

// Lockstep: every frame that we send is answered by exactly one.

const socket = new WebSocket(process.env.TOWN_LAB_URL);
let config, answer;

socket.onclose = () => process.exit(1);
socket.onmessage = ({ data }) => {
  const frame = JSON.parse(data);
  if (frame.type !== "end") return answer(frame);
  if (!config) console.error(frame.reason);
  process.exit(config ? 0 : 1);
};

function exchange(frame) {
  socket.send(JSON.stringify(frame));
  return new Promise((resolve) => (answer = resolve));
}

async function call(op, args) {
  const frame = await exchange({ type: "call", op, args });
  if (frame.type === "refusal") throw new Reject(frame.reason);
  return frame.value;
}

await new Promise((resolve) => (socket.onopen = resolve));
let frame = { type: "hello", version: 1, token: process.env.TOKEN };
for (;;) {
  const turn = await exchange(frame);
  config = turn.spawn?.config ?? config;
  try {
    await take(turn);
    frame = { type: "done" };
  } catch (error) {
    frame = error instanceof Reject ? { type: "done", rejected: error.message } : { type: "done", crashed: `${error}` };
  }
}
