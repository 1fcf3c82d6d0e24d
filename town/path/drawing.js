// How the viewer draws a run that calls one agent or server. An intent is a request, and an event its answer.

const SUBJECT = [...roleOf].find(([, role]) => role === "subject")?.[0];
const asked = (e, label) => ({ from: e.observer, to: SUBJECT ?? e.subject, label });
const answered = (e, label, more) => ({ from: SUBJECT ?? e.subject, to: e.observer, label, ...more });
const failureOf = ({ failure }) => failure && words(String(failure.category).replace(/^a2a_/, ""));

function exchanged(e) {
  const failure = failureOf(e.detail);
  return answered(e, failure ?? e.detail.state ?? "answer", { lost: Boolean(failure), amiss: e.detail.state === "failed" });
}

drawing.showsSubject = false;
Object.assign(drawing.shapes, {
  send_message: (e) => asked(e, e.detail.step),
  resend_message: (e) => asked(e, "sent again"),
  cancel_task: (e) => asked(e, "cancel"),
  send_bad_request: (e) => asked(e, e.detail.step),
  card_retrieved: (e) => answered(e, "agent card", { closes: "down" }),
  card_fetch_failed: (e) => ({ ...asked(e, "agent card"), lost: true }),
  protocol_exchange: exchanged,
  route_refused: exchanged,
  // It sums up the calls before it, and need not be a call itself.
  fulfillment_observed: ({ observer, detail }) =>
    ({ on: observer, label: failureOf(detail) ?? detail.state ?? "answered", amiss: Boolean(detail.failure) || detail.state === "failed" }),

  mcp_connected: (e) => answered(e, "connected"),
  mcp_listed: (e) => answered(e, "tools"),
  mcp_call_answered: (e) =>
    answered(e, e.detail.tool, { amiss: e.detail.outcome !== "result" || Boolean(e.detail.output_problem) }),
  mcp_mistake_answered: (e) => answered(e, e.detail.mistake),
  mcp_read_back: (e) => answered(e, "read back", { amiss: !e.detail.found }),
  mcp_failure_answered: (e) => answered(e, e.detail.tool, { amiss: e.detail.outcome === "result" }),
  mcp_twin_answered: (e) => answered(e, `same id: ${e.detail.outcome}`, { amiss: ["crossed", "unanswered"].includes(e.detail.outcome) }),
  mcp_broken: () => ({ on: SUBJECT, amiss: true }),
  mcp_cancel_sent: (e) => asked(e, "cancel"),
});
