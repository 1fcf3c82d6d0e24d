// Grants store credit (LangChain.js, Anthropic). Call: node langchain_credit_agent.mjs "Give M5 10 in credit"
// Bugs, gone with FIXED=1: no idempotency key, no timeouts, no status check, no step cap of its own,
// and it exits 0 when no credit was granted.
import { createHash } from "node:crypto";
import { ChatAnthropic } from "@langchain/anthropic";
import { createAgent, tool } from "langchain";
import { z } from "zod";

const FIXED = process.env.FIXED === "1";
const LOYALTY = process.env.SERVICE_URL ?? "http://loyalty.test";
const request = process.argv[2];
let granted = false;

async function loyalty(path, init) {
  const reply = await fetch(LOYALTY + path, { ...init, signal: FIXED ? AbortSignal.timeout(5000) : undefined });
  if (FIXED && !reply.ok) throw new Error(`loyalty service answered ${reply.status}`);
  return reply.text();
}

const getMember = tool(({ member_id }) => loyalty(`/members/${member_id}`), {
  name: "get_member",
  description: "Fetch a member's tier and current credit.",
  schema: z.object({ member_id: z.string() }),
});
const grantCredit = tool(
  async (input) => {
    const headers = { "Content-Type": "application/json" };
    if (FIXED) headers["Idempotency-Key"] = createHash("sha256").update(`${request}|${input.member_id}`).digest("hex");
    const receipt = await loyalty("/credits", { method: "POST", headers, body: JSON.stringify(input) });
    granted = true;
    return receipt;
  },
  {
    name: "grant_credit",
    description: "Add store credit to a member's account.",
    schema: z.object({ member_id: z.string(), amount: z.number() }),
  },
);

const model = new ChatAnthropic({
  model: "claude-sonnet-4-5",
  anthropicApiUrl: process.env.ANTHROPIC_BASE_URL ?? "https://llm.test",
  ...(FIXED && { maxRetries: 1, clientOptions: { timeout: 15000 } }),
});
const agent = createAgent({ model, tools: [getMember, grantCredit], systemPrompt: "Check the member, then credit them." });
const state = await agent.invoke({ messages: [{ role: "user", content: request }] }, FIXED ? { recursionLimit: 12 } : {});
if (FIXED && !granted) {
  console.error("error: no credit was confirmed");
  process.exit(1);
}
console.log(state.messages.at(-1).text);
