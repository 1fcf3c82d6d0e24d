// A seller that applies each request once, even if it is killed. Try it:
// town test-agent --role seller --cmd "node seller.mjs"
// On Node 20, the command is "node --experimental-websocket seller.mjs".
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";

import { joinRun, ticketFrom } from "agent-town";

const journal = `${process.env.STATE_DIR}/quotes.json`;
const quotes = new Map(existsSync(journal) ? JSON.parse(readFileSync(journal, "utf8")) : []);
const seat = await joinRun(ticketFrom(process.env));

await seat.serve(async ({ message_id, kind, from, body }) => {
  if (kind !== "quote_request") return { status: "rejected" };
  const isNew = !quotes.has(message_id);
  if (isNew) {
    quotes.set(message_id, body.quantity * body.unit_price_cents);
    writeFileSync(`${journal}.new`, JSON.stringify([...quotes]), { flush: true });
    renameSync(`${journal}.new`, journal);
  }
  await seat.send({
    message_id: `r-${message_id}`,
    to: from,
    kind: "quote_response",
    body: { request_id: message_id, total_cents: quotes.get(message_id) },
  });
  return { note: isNew ? { applied: true } : { duplicate: true } };
});
