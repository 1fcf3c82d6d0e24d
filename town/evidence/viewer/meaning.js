// What an event looks like in the diagram: an arrow (`from`, `to`) or a mark on a lane (`on`).

const TOWN = "town";
const roleOf = new Map();
for (const [role, names] of JSON.parse(await unpack("roles"))) for (const name of names) roleOf.set(name, role);

const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const senderOf = ({ detail, observer }) => detail.sender ?? detail.from ?? observer;
const toTown = (from, label, lost = false) => ({ from, to: TOWN, label, lost });
const between = (event, label, lost = false) => ({ from: senderOf(event), to: event.detail.to, label, lost });
const askSubject = (event, label) => ({ from: event.observer, to: subjectLane(event), label });
const fromSubject = (event, label) => ({ from: subjectLane(event), to: event.observer, label });
const subjectLane = ({ subject }) => [...roleOf].find(([, role]) => role === "subject")?.[0] ?? subject;

const SHAPES = new Map(
  Object.entries({
    message_accepted: (e) => toTown(e.detail.sender, e.detail.kind),
    replay_returned: (e) => toTown(e.detail.sender, "sent again"),
    identity_reuse_rejected: (e) => toTown(e.detail.sender, "id reused", true),
    message_claimed: (e, kind) => ({ from: TOWN, to: e.detail.claimant, label: kind, opens: "lease" }),
    lease_renewed: (e) => toTown(e.detail.claimant ?? e.detail.participant, "renew"),
    claim_expired: (e) => ({ on: e.detail.claimant, label: "lease lost", closes: "lease" }),
    ack_recorded: (e) => ({ ...toTown(e.observer, `ack ${e.detail.status}`), closes: "lease" }),
    ack_dropped: (e) => toTown(e.detail.participant, "ack lost", true),
    stale_fence_rejected: (e) => toTown(e.detail.participant, "stale ack", true),
    grant_permission_denied: (e) => toTown(e.subject, e.detail.permission, true),
    participant_joined: (e) => ({ ...toTown(e.subject, "join"), minor: true }),
    fault_injected: (e) => ({ on: e.subject, label: e.detail.action }),

    message_sent: (e) => between(e, e.detail.kind),
    message_dropped: (e, kind) => between(e, kind, true),
    message_duplicated: (e, kind) => between(e, kind),
    message_delayed: (e, kind) => between(e, kind),
    message_corrupted: (e, kind) => between(e, kind),
    message_reordered: (e, kind) => between(e, kind),
    message_delivered: (e) => ({ on: e.detail.to }),

    card_retrieved: (e) => ({ ...fromSubject(e, "agent card"), closes: "down" }),
    card_fetch_failed: (e) => ({ ...askSubject(e, "agent card"), lost: true }),
    protocol_exchange: (e) => ({ ...askSubject(e, e.detail.step ?? "request"), lost: Boolean(e.detail.failure) }),
    fulfillment_observed: (e) => fromSubject(e, e.detail.state ?? "no answer"),
    model_called: (e) => ({ from: e.subject, to: e.detail.to, label: `call ${e.detail.nth}` }),
    tool_called: (e) => ({ from: e.subject, to: e.detail.to, label: `call ${e.detail.nth}` }),
    tool_replayed: (e) => ({ on: e.detail.tool, label: "same key, no effect" }),
    effect_committed: (e) => ({ on: e.detail.tool, label: "took effect" }),
    fault_fired: (e) => ({ on: e.detail.fault?.at ?? e.subject, label: e.detail.fault?.action }),
    mcp_connected: (e) => askSubject(e, "connect"),
    mcp_listed: (e) => fromSubject(e, "tools"),
    mcp_call_answered: (e) => fromSubject(e, e.detail.tool ?? "answer"),
    mcp_mistake_answered: (e) => fromSubject(e, e.detail.mistake),
    mcp_cancel_sent: (e) => askSubject(e, "cancel"),
  }),
);

// Any other kind, such as a plugin's own, goes by the agents that it names.
function plainShape(event) {
  const { from, to } = event.detail;
  if (roleOf.has(from) && roleOf.has(to)) return { from, to, label: words(event.kind), minor: true };
  const on = [event.observer, event.subject, event.detail.by].find((name) => roleOf.has(name)) ?? TOWN;
  const death = event.kind.match(/_(crashed|killed)$/)?.[1];
  if (death) return { on, label: death, opens: "down" };
  if (event.kind.endsWith("_restarted")) return { on, label: "restarted", closes: "down" };
  return { on };
}

// `messageKinds` carries each message's kind from its sending to the later events about it.
function shapeOf(event, messageKinds) {
  if (event.detail.kind) messageKinds.set(event.subject, event.detail.kind);
  let shape = SHAPES.get(event.kind)?.(event, messageKinds.get(event.subject) ?? event.subject);
  const ends = (it) => ("on" in it ? [it.on] : [it.from, it.to]);
  if (!shape || ends(shape).some((name) => typeof name !== "string")) shape = plainShape(event);
  const tone = shape.lost && tones.get(event.kind) === "plain" ? "fault" : tones.get(event.kind);
  return { ...shape, event, tone, agents: ends(shape), label: shape.label == null ? "" : text(shape.label) };
}

const NOISE = /fingerprint|digest|fence|signature|_public$|expires_at|^nonces?_|^url$|^task_id$|^conversation$/;

// The event in a line. Opening the row shows all of it.
function gist(event) {
  const entries = Object.entries(event.detail).filter(([key]) => !NOISE.test(key));
  const isWanted = ([key]) => ["failure", "parts", "body", "note", "arguments"].includes(key);
  const parts = [...entries.filter(isWanted), ...entries.filter((entry) => !isWanted(entry))];
  const subject = event.run_id.startsWith("path-") || event.subject === event.run_id ? [] : [event.subject];
  return [...subject, ...parts.map(([key, value]) => `${key}: ${text(value?.[0]?.text ?? value)}`)].join("  ·  ").slice(0, 300);
}
