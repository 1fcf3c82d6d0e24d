// A quote agent on @a2a-js/sdk. Run it with NODE_PATH set to where that is installed.
const { setTimeout: sleep } = require("node:timers/promises");
const express = require("express");
const { AgentCard, Artifact, TaskState } = require("@a2a-js/sdk");
const { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } = require("@a2a-js/sdk/server");
const { UserBuilder, agentCardHandler, jsonRpcHandler } = require("@a2a-js/sdk/server/express");

const running = new Map();

async function work(text) {
  if (!text.startsWith("{")) return sleep(300, text);
  const { unit_price_cents, nonce, ...terms } = JSON.parse(text);
  return JSON.stringify({ ...terms, total_cents: terms.quantity * unit_price_cents });
}

function end(bus, taskId, state) {
  bus.publish(AgentEvent.statusUpdate({ taskId, contextId: running.get(taskId), status: { state } }));
  running.delete(taskId);
  bus.finished();
}

const quoter = {
  async execute({ taskId, contextId, userMessage }, bus) {
    running.set(taskId, contextId);
    const status = { state: TaskState.TASK_STATE_WORKING };
    bus.publish(AgentEvent.task({ id: taskId, contextId, status, artifacts: [], history: [userMessage] }));
    const text = await work(userMessage.parts[0].content.value);
    if (!running.has(taskId)) return;
    const artifact = Artifact.fromJSON({ artifactId: "result", parts: [{ text }] });
    bus.publish(AgentEvent.artifactUpdate({ taskId, contextId, artifact, lastChunk: true }));
    end(bus, taskId, TaskState.TASK_STATE_COMPLETED);
  },
  async cancelTask(taskId, bus) {
    end(bus, taskId, TaskState.TASK_STATE_CANCELED);
  },
};

const app = express();
const server = app.listen(0, "127.0.0.1", () => {
  const url = `http://127.0.0.1:${server.address().port}`;
  const card = AgentCard.fromJSON({
    name: "Quoter",
    description: "Quotes orders.",
    version: "1",
    supportedInterfaces: ["1.0", "0.3"].map((protocolVersion) => ({
      url: `${url}/rpc`,
      protocolBinding: "JSONRPC",
      protocolVersion,
    })),
    capabilities: { streaming: true },
    defaultInputModes: ["text/plain"],
    defaultOutputModes: ["text/plain"],
    skills: [{ id: "quote", name: "Quote", description: "Quotes orders.", tags: ["quote"] }],
  });
  const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), quoter);
  const legacyCompat = { enabled: true };
  app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler, legacyCompat }));
  app.use("/rpc", jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication, legacyCompat }));
  console.log(`listening on ${url}`);
});
