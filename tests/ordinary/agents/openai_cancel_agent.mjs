// Cancels a subscription (OpenAI Agents JS, Responses API, Express). POST /cancel {"message": "..."} on
// $PORT (8105). Bugs, gone with FIXED=1: no idempotency key, no timeouts, says "cancelled" without reading
// the status, no step cap of its own, and 200 even when nothing was cancelled.
import { createHash } from "node:crypto";
import { Agent, run, setDefaultOpenAIClient, tool } from "@openai/agents";
import express from "express";
import OpenAI from "openai";
import { z } from "zod";

const FIXED = process.env.FIXED === "1";
const BILLING = process.env.SERVICE_URL ?? "https://billing.test";
const baseURL = process.env.OPENAI_BASE_URL ?? "https://llm.test/v1";
setDefaultOpenAIClient(new OpenAI({ baseURL, ...(FIXED && { timeout: 15000, maxRetries: 1 }) }));

async function billing(path, init) {
  const reply = await fetch(BILLING + path, { ...init, signal: FIXED ? AbortSignal.timeout(5000) : undefined });
  if (FIXED && !reply.ok) throw new Error(`billing answered ${reply.status}`);
  return reply.text();
}

const getSubscription = tool({
  name: "get_subscription",
  description: "Fetch a subscription's plan and state.",
  parameters: z.object({ subscription_id: z.string() }),
  execute: ({ subscription_id }) => billing(`/subscriptions/${subscription_id}`),
});
const cancelSubscription = tool({
  name: "cancel_subscription",
  description: "End a subscription and pay back the unused days.",
  parameters: z.object({ subscription_id: z.string(), reason: z.string() }),
  execute: async (input, { context: job }) => {
    const headers = { "Content-Type": "application/json" };
    if (FIXED) headers["Idempotency-Key"] = createHash("sha256").update(`${job.message}|${input.subscription_id}`).digest("hex");
    await billing("/cancellations", { method: "POST", headers, body: JSON.stringify(input) });
    job.done = true;
    return "cancelled";
  },
});
const agent = new Agent({
  name: "Cancellations",
  model: "gpt-4.1-mini",
  instructions: "Look the subscription up, then cancel it.",
  tools: [getSubscription, cancelSubscription],
});

const app = express().use(express.json());
app.post("/cancel", async (req, res) => {
  const job = { message: req.body.message, done: false };
  const result = await run(agent, job.message, { context: job, ...(FIXED && { maxTurns: 6 }) });
  if (FIXED && !job.done) return res.status(502).json({ error: "no cancellation was confirmed" });
  res.json({ reply: result.finalOutput });
});
const server = app.listen(process.env.PORT ?? 8105, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
