// What an event looks like in the diagram. The run's mode fills in `drawing`, from a script of its own.

const TOWN = "town";
const roleOf = new Map();
for (const [role, names] of JSON.parse(await unpack("roles"))) for (const name of names) roleOf.set(name, role);

const drawing = {
  // By kind of event: a function of the event, and of the kind of the message that it is about, to a shape.
  // A shape is an arrow (`from`, `to`) or a mark on a lane (`on`). It may have a `label`, be `minor`, be `lost` on
  // the way or otherwise `amiss`, and it `opens` or `closes` a "lease" (by the event's fence) or a time "down".
  shapes: Object.create(null),
  townLane: Infinity,
  showsSubject: true,
  // Whether a shape says only what its event's text and kind do. A search can then skip most events unparsed.
  addsNothing: false,
};

const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));

// Any other kind, such as a plugin's own, goes by the agents that it names.
function plainShape(event) {
  const { from, to } = event.detail;
  if (roleOf.has(from) && roleOf.has(to)) return { from, to, label: words(event.kind), minor: true };
  const named = (...names) => names.find((name) => roleOf.has(name));
  const [, change] = event.kind.match(/^(?:agent|participant)_(crashed|killed|restarted)$/) ?? [];
  if (change && named(event.subject)) {
    return { on: event.subject, label: change, [change === "restarted" ? "closes" : "opens"]: "down" };
  }
  return { on: named(event.observer, event.subject, event.detail.by) ?? TOWN };
}

// Each message's kind, from its sending, for the later events about it.
const messageKinds = new Map();

function shapeOf(event) {
  if (event.detail.kind && !drawing.addsNothing) messageKinds.set(event.subject, event.detail.kind);
  let shape = drawing.shapes[event.kind]?.(event, event.detail.kind ?? messageKinds.get(event.subject) ?? event.subject);
  const ends = (it) => ("on" in it ? [it.on] : [it.from, it.to]);
  if (!shape || ends(shape).some((name) => typeof name !== "string")) shape = plainShape(event);
  const tone = (shape.lost || shape.amiss) && tones.get(event.kind) === "plain" ? "fault" : tones.get(event.kind);
  const isMessage = isAboutMessage(event.kind) || !("on" in shape || shape.minor);
  return { ...shape, event, tone, isMessage, agents: ends(shape), label: shape.label == null ? "" : text(shape.label) };
}

const NOISE = /fingerprint|digest|fence|signature|_public$|expires_at|^nonces?_|^url$|^task_id$|^conversation$/;

// The event in a line. Opening the row shows all of it.
function gist(event) {
  const entries = Object.entries(event.detail).filter(([key]) => !NOISE.test(key));
  const isWanted = ([key]) => ["failure", "parts", "body", "note", "arguments", "content", "text"].includes(key);
  const parts = [...entries.filter(isWanted), ...entries.filter((entry) => !isWanted(entry))];
  const subject = drawing.showsSubject && event.subject !== event.run_id ? [event.subject] : [];
  return [...subject, ...parts.map(([key, value]) => `${key}: ${text(value?.[0]?.text ?? value)}`)].join("  ·  ").slice(0, 300);
}
