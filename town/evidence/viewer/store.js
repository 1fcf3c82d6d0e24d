// Finding events. A chunk is unpacked only when a query could match something in it.

const tones = new Map(run.kinds.map(([kind, , tone]) => [kind, tone]));
const offsetOf = (at) => Math.max(Number((at - run.start).toFixed(6)), 0);

async function unpack(block) {
  const encoded = byId(block).textContent;
  const bytes = Uint8Array.fromBase64?.(encoded) ?? Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).text();
}

const isAboutMessage = (kind) => kind.startsWith("message_");

const couldWantKind = (query, kind) =>
  (!query.kind || kind === query.kind) &&
  (!drawing.addsNothing || ((!query.messages || isAboutMessage(kind)) && (!query.faults || tones.get(kind) !== "plain")));

const overlaps = ({ period }, earliest, latest) =>
  !period || (offsetOf(latest) >= period[0] && offsetOf(earliest) < period[1]);

const literally = (typed) => typed.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");

// The typed words in their order, with any punctuation between, so that "attempt: 2" finds `"attempt":2`.
function phrase(typed) {
  const parts = typed.match(/[\p{L}\p{N}]+/gu) ?? [JSON.stringify(typed).slice(1, -1)];
  return new RegExp(parts.map(literally).join(String.raw`(?:\\[nrt]|[^\p{L}\p{N}\n])+`), "iu");
}

// A whole name means that agent alone. Anything else is a part of a name.
function agentTest(typed) {
  const folded = typed.toLowerCase();
  const isWhole = [...roleOf.keys()].some((name) => name.toLowerCase() === folded);
  const fits = (name) => (isWhole ? name.toLowerCase() === folded : name.toLowerCase().includes(folded));
  return (shape) => namesIn(shape).some(fits);
}

function namesIn({ event, agents }) {
  const values = Object.entries(event.detail).filter(([key]) => key !== "kind" && key !== "role").map(([, value]) => value);
  return [...new Set([...agents, ...[event.observer, event.subject, ...values].filter((name) => roleOf.has(name))])];
}

function couldMatch(query, chunk) {
  return (
    chunk.first + chunk.count > (query.from ?? 0) &&
    chunk.kinds.some((kind) => couldWantKind(query, kind)) &&
    overlaps(query, chunk.earliest, chunk.latest) &&
    (!query.ids || chunk.cited.some((id) => query.ids.includes(id)))
  );
}

// How many events the page lacks, among which there could be a match.
const unsearched = (query) =>
  run.chunks.filter((chunk) => !chunk.block && couldMatch(query, chunk)).reduce((sum, chunk) => sum + chunk.count, 0);

function matches(query, { event, tone, isMessage }) {
  return (
    event.position >= (query.from ?? 0) &&
    overlaps(query, event.at, event.at) &&
    (!query.kind || event.kind === query.kind) &&
    (!query.messages || isMessage) &&
    (!query.faults || tone !== "plain") &&
    (!query.ids || query.ids.includes(event.event_id)) &&
    (!query.messageKind || event.detail.kind === query.messageKind)
  );
}

// Yields the shape of each match. `goOn` hears how far the search has come, and ends it by returning false.
async function* findEvents(query, goOn) {
  const typed = query.text && phrase(query.text);
  const involves = query.agent && agentTest(query.agent);
  const needles = [query.text, query.agent, query.messageKind].filter(Boolean).map(phrase);
  // Ruling a line out as text is far cheaper than parsing it.
  const mayHold = (lines) => !drawing.addsNothing || needles.every((needle) => needle.test(lines));
  for (const chunk of run.chunks.filter((chunk) => chunk.block && couldMatch(query, chunk))) {
    const lines = await unpack(chunk.block);
    if (!goOn(chunk.first)) return;
    if (!mayHold(lines)) continue;
    for (const [index, line] of lines.split("\n", chunk.count).entries()) {
      if (!mayHold(line)) continue;
      const shape = shapeOf({ ...JSON.parse(line), line, position: chunk.first + index });
      if (!matches(query, shape) || (involves && !involves(shape))) continue;
      if (!typed || [line, shape.label, gist(shape.event)].some((said) => typed.test(said))) yield shape;
    }
  }
}

// Numbers keep their recorded spelling, where the browser can: a double would round a long one.
function asRecorded(event) {
  const keep = (_key, value, context) =>
    typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  return JSON.stringify(JSON.parse(event.line, keep), null, 2);
}
