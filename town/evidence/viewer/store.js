// Finding events. A chunk is unpacked only when a query could match something in it.

const tones = new Map(run.kinds.map(([kind, , tone]) => [kind, tone]));
const offsetOf = (at) => Math.max(Number((at - run.start).toFixed(6)), 0);

async function unpack(block) {
  const encoded = byId(block).textContent;
  const bytes = Uint8Array.fromBase64?.(encoded) ?? Uint8Array.from(atob(encoded), (c) => c.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).text();
}

const wantsKind = (query, kind) =>
  (!query.kind || kind === query.kind) &&
  (!query.messages || /^(message|ack|protocol|fulfillment|model|tool|mcp)_/.test(kind)) &&
  (!query.faults || tones.get(kind) !== "plain");

const overlaps = ({ period }, earliest, latest) =>
  !period || (offsetOf(latest) >= period[0] && offsetOf(earliest) < period[1]);

function involves(event, agent) {
  const named = Object.entries(event.detail).filter(([key]) => key !== "kind" && key !== "role");
  return [event.observer, event.subject, ...named.map(([, value]) => value)].includes(agent);
}

function couldMatch(query, chunk) {
  return (
    chunk.block &&
    chunk.first + chunk.count > (query.from ?? 0) &&
    chunk.kinds.some((kind) => wantsKind(query, kind)) &&
    overlaps(query, chunk.earliest, chunk.latest) &&
    (!query.ids || chunk.cited.some((id) => query.ids.includes(id)))
  );
}

function matches(query, event) {
  return (
    event.position >= (query.from ?? 0) &&
    wantsKind(query, event.kind) &&
    overlaps(query, event.at, event.at) &&
    (!query.ids || query.ids.includes(event.event_id)) &&
    (!query.agent || involves(event, query.agent)) &&
    (!query.messageKind || event.detail.kind === query.messageKind)
  );
}

// Yields each match. `goOn` hears how far the search has come, and ends it by returning false.
async function* findEvents(query, goOn) {
  const names = [query.agent, query.messageKind].filter(Boolean).map((name) => JSON.stringify(name));
  // What is typed may be a piece of JSON, or the text inside a string.
  const typed = query.text?.toLowerCase();
  const spellings = typed && [typed, JSON.stringify(typed).slice(1, -1)];
  // Most lines are ruled out as text, which is far cheaper than parsing them.
  const holdsNeedles = (text) => {
    if (!names.every((name) => text.includes(name))) return false;
    const folded = spellings && text.toLowerCase();
    return !spellings || spellings.some((spelling) => folded.includes(spelling));
  };
  for (const chunk of run.chunks.filter((chunk) => couldMatch(query, chunk))) {
    const text = await unpack(chunk.block);
    if (!goOn(chunk.first)) return;
    if (!holdsNeedles(text)) continue;
    for (const [index, line] of text.split("\n", chunk.count).entries()) {
      if (!holdsNeedles(line)) continue;
      const event = { ...JSON.parse(line), line, position: chunk.first + index };
      if (matches(query, event)) yield event;
    }
  }
}

// Numbers keep their recorded spelling, where the browser can: a double would round a long one.
function asRecorded(event) {
  const keep = (_key, value, context) =>
    typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(context.source) : value;
  return JSON.stringify(JSON.parse(event.line, keep), null, 2);
}
