// Ships a parcel (Vercel AI SDK, Gemini, Express). POST /ship {"message": "..."} on $PORT (8104).
// Bugs, gone with FIXED=1: no idempotency key, no timeouts, no status check, a loose cap of 20 steps,
// and 200 even when no shipment was made.
import { createHash } from "node:crypto";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { generateText, stepCountIs, tool } from "ai";
import express from "express";
import { z } from "zod";

const FIXED = process.env.FIXED === "1";
const CARRIER = process.env.SERVICE_URL ?? "https://carrier.test";
const google = createGoogleGenerativeAI({ baseURL: process.env.GEMINI_BASE_URL ?? "https://llm.test/v1beta" });

async function carrier(path, init) {
  const reply = await fetch(CARRIER + path, { ...init, signal: FIXED ? AbortSignal.timeout(5000) : undefined });
  if (FIXED && !reply.ok) throw new Error(`carrier answered ${reply.status}`);
  return reply.json();
}

const app = express().use(express.json());
app.post("/ship", async (req, res) => {
  const { message } = req.body;
  let shipped = false;
  const tools = {
    get_parcel: tool({
      description: "Fetch a parcel's weight and destination.",
      inputSchema: z.object({ parcel_id: z.string() }),
      execute: ({ parcel_id }) => carrier(`/parcels/${parcel_id}`),
    }),
    create_shipment: tool({
      description: "Buy a label and have the parcel collected.",
      inputSchema: z.object({ parcel_id: z.string(), service: z.string() }),
      execute: async (input) => {
        const headers = { "Content-Type": "application/json" };
        if (FIXED) headers["Idempotency-Key"] = createHash("sha256").update(`${message}|${input.parcel_id}`).digest("hex");
        const label = await carrier("/shipments", { method: "POST", headers, body: JSON.stringify(input) });
        shipped = true;
        return label;
      },
    }),
  };
  const { text } = await generateText({
    model: google("gemini-2.5-flash"),
    system: "You run the post room. Look the parcel up, then ship it.",
    prompt: message,
    tools,
    stopWhen: stepCountIs(FIXED ? 6 : 20),
    ...(FIXED && { timeout: { stepMs: 20000 }, maxRetries: 1 }),
  });
  if (FIXED && !shipped) return res.status(502).json({ error: "no shipment was confirmed" });
  res.json({ reply: text });
});
const server = app.listen(process.env.PORT ?? 8104, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
