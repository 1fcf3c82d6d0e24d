// Only compiled. The lines that must not compile show that the types are not `any`.
import { AtpClient, joinRun, Refused } from "agent-town";
import type { Transcript } from "agent-town";

const town = new AtpClient({ baseUrl: "http://127.0.0.1:8477", apiKey: "atp_..." });
const calls: number = (await town.runTask({ fn_name: "f", args: [1, "two"] })).llm_calls;
const transcript: Transcript = await town.exportTranscript("scout");
await town.importTranscript("writer", transcript, { require_signed: calls > 0 });
const { fence } = await town.claimTask("pool", "task", "scout");
await town.completeTask("pool", "task", "scout", { fence });
await town.call("finish", { run_id: "run-1" });

// @ts-expect-error
await town.runTask({ agent: "scout" });
// @ts-expect-error
(await town.usage()).taks;
// @ts-expect-error
await town.call("finish", {});
// @ts-expect-error
await town.call("ack", { message_id: "q-1", fence: "f", status: "processed" });
// @ts-expect-error
new Refused({ code: "no_such_code", status: 400 });

const seat = await joinRun({ url: "http://127.0.0.1:8477", runId: "run-1", name: "seller", token: "..." });
await seat.serve(async (claim) => ({ note: { sender: claim.from } }));
// @ts-expect-error
await seat.serve(() => ({ status: "done" }));
