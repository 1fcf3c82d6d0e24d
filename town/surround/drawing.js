// How the viewer draws a surrounded agent: each tool that it calls, and the model, has a lane.

// Calls are numbered only where a fault could aim at them.
const called = ({ subject, detail: { to, nth, problem } }) =>
  ({ from: subject, to, label: nth ? `call ${nth}` : "call", amiss: Boolean(problem) });
const onAgent = (label, more) => (e) => ({ on: e.subject, label, ...more });

function received(e) {
  const { status } = e.detail;
  if (["silence", "runaway", "lost"].includes(status)) return { on: e.observer, label: "no answer", amiss: true };
  return answered(e, status === "ok" ? "answer" : status, { amiss: ["error", "forgotten"].includes(status) });
}

// Town asks only an agent that is up. A command is started by its request, and is never "ready".
function requested(e) {
  const { request, attempt } = e.detail;
  return { ...asked(e, attempt > 1 ? `${request}, try ${attempt}` : request), closes: "down" };
}

// A signal goes to the agent, and `at` says only when.
function fired({ subject, detail: { fault } }) {
  const isSignal = ["kill", "terminate"].includes(fault?.action);
  return { on: (!isSignal && fault?.at) || subject, label: fault?.action };
}

Object.assign(drawing.shapes, {
  // Only the first evaluator's runs have a `step`, and no event for a request.
  send_message: (e) => (e.detail.step ? asked(e, e.detail.step) : { on: e.observer }),
  request_sent: requested,
  request_accepted: (e) => answered(e, "accepted", { minor: true }),
  answer_received: received,
  cancel_accepted: (e) => asked(e, "cancel"),
  cancel_refused: (e) => ({ ...asked(e, "cancel"), lost: true }),

  model_called: called,
  model_answered: () => ({ on: "model", label: "answers" }),
  tool_called: called,
  tool_replayed: (e) => ({ on: e.detail.tool, label: "same key, no effect" }),
  effect_committed: (e) => ({ on: e.detail.tool, label: "took effect" }),
  write_committed: (e) => ({ on: e.detail.tool, label: "took effect" }),
  fault_fired: fired,

  agent_ready: onAgent("ready", { closes: "down" }),
  agent_killed: onAgent("killed", { opens: "down" }),
  agent_failed: onAgent("failed", { opens: "down" }),
});
