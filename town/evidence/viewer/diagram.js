// The sequence diagram: one row an event, across one lane an agent.

const LANES_MAX = 7;

// Each agent gets a lane while they are few. Past that they share their role's, except the one in focus.
function chooseLanes(shapes, focus) {
  const everyone = roleOf.size < LANES_MAX ? [...roleOf.keys()] : [];
  const names = [...new Set([...everyone, ...shapes.flatMap((shape) => shape.agents)])];
  const grouped = (name) => (name === focus || name === TOWN ? name : `${roleOf.get(name) ?? "other"} (role)`);
  const laneFor = names.length > LANES_MAX ? grouped : (name) => name;
  let titles = [...new Set(names.map(laneFor))].filter((title) => title !== TOWN);
  titles.sort((a, b) => (b === focus) - (a === focus));
  if (titles.length > LANES_MAX) titles = [...titles.slice(0, LANES_MAX - 1), "others"];
  if (names.includes(TOWN)) titles.splice(drawing.townLane, 0, TOWN);
  const indexOf = (name) => titles.indexOf(titles.includes(laneFor(name)) ? laneFor(name) : "others");
  return { titles, indexOf, centre: (index) => (100 * (index + 0.5)) / titles.length };
}

// Gives each shape the leases and outages that begin at it, pass it or end at it.
function traceSpans(shapes, unfiltered) {
  const open = new Map();
  const cover = ({ kind, agent, first }, last, ends) => {
    for (let row = first; row <= last; row++) {
      shapes[row].spans.push({ kind, agent, begins: row === first, ends: ends && row === last });
    }
  };
  for (const shape of shapes) shape.spans = [];
  shapes.forEach((shape, row) => {
    const kind = shape.opens ?? shape.closes;
    // An arrow can end an outage at either of its ends.
    const agent = shape.agents.find((name) => open.has(`down ${name}`)) ?? shape.agents[0];
    const key = kind === "lease" ? `lease ${shape.event.detail.fence}` : `down ${agent}`;
    if (shape.opens && !open.has(key)) open.set(key, { kind, agent: shape.on ?? shape.to, first: row });
    if (shape.closes && open.has(key)) {
      cover(open.get(key), row, true);
      open.delete(key);
    }
  });
  // Under a filter, a span's end may only be hidden.
  if (unfiltered) for (const span of open.values()) cover(span, shapes.length - 1, false);
}

function drawShape(shape, lanes) {
  const at = (name) => lanes.centre(lanes.indexOf(name));
  const [from, to] = [at(shape.agents[0]), at(shape.agents.at(-1))];
  // A shared lane does not say which of its agents is meant, so the label does.
  const unnamed = shape.agents.filter((name) => !lanes.titles.includes(name)).join(" → ");
  const aside = unnamed && element("small", {}, ` ${unnamed}`);
  const label = shape.label && element("b", {}, shape.label, aside);
  if (from === to) return element(`span.mark${from > 60 ? ".late" : ""}`, { style: { left: `${from}%` } }, label);
  const style = { left: `${Math.min(from, to)}%`, width: `${Math.abs(to - from)}%` };
  const look = `${from < to ? ".right" : ".left"}${shape.lost ? ".lost" : ""}${shape.minor ? ".minor" : ""}`;
  return element(`span.arrow${look}`, { style }, label);
}

const linkTo = (agent, go) => element("button.name", { type: "button", onclick: () => go({ agent }) }, agent);

function drawRow(shape, lanes, go, isNarrowed) {
  const { event } = shape;
  const left = (index) => ({ style: { left: `${lanes.centre(index)}%` } });
  const track = element(
    "span.track",
    { ariaHidden: "true" },
    ...lanes.titles.map((_, index) => element("i.lifeline", left(index))),
    // On a shared lane, one agent's span would seem to be everyone's.
    ...shape.spans.filter(({ agent }) => lanes.titles.includes(agent)).map(({ kind, agent, begins, ends }) =>
      element(`i.${kind}${begins ? ".begins" : ""}${ends ? ".ends" : ""}`, left(lanes.indexOf(agent))),
    ),
    drawShape(shape, lanes),
  );
  const button = element(
    `button.row.${shape.tone}`,
    { type: "button", tabIndex: -1, ariaExpanded: "false" },
    element("span.when", {}, `${offsetOf(event.at).toFixed(3)} s`, element("small", {}, event.event_id)),
    track,
    element("span.what", {}, element("strong", {}, words(event.kind)), element("small", {}, gist(event))),
  );
  const item = element("li", {}, button);
  item.dataset.event = event.event_id;
  button.onclick = () => {
    const opening = button.ariaExpanded === "false";
    button.ariaExpanded = String(opening);
    if (!opening) return item.lastChild.remove();
    const around = () => go({ from: Math.max(event.position - 10, 0), marked: [event.event_id] });
    const context = isNarrowed && element("button", { type: "button", onclick: around }, "Show the events around it");
    const names = namesIn(shape).filter((name) => name !== TOWN).map((name) => linkTo(name, go));
    // A click in its text must leave the focus here, for Esc to find it.
    item.append(element("div.record", { tabIndex: -1 }, element("pre", {}, asRecorded(event)), context, ...names));
  };
  return item;
}

// `go` takes the reader to another query. `isNarrowed` says that a filter hides some events.
function drawDiagram(shapes, typedAgent, go, isNarrowed) {
  const focus = shapes.flatMap((shape) => shape.agents).find((name) => name.toLowerCase() === typedAgent?.toLowerCase());
  const lanes = chooseLanes(shapes, focus);
  traceSpans(shapes, !isNarrowed);
  const named = new Set([...roleOf.keys(), ...shapes.flatMap((shape) => shape.agents)]);
  const head = (title) => element("b", {}, named.has(title) && title !== TOWN ? linkTo(title, go) : title);
  const heads = lanes.titles.map((title) => element("span", {}, head(title)));
  byId("sequence").style.setProperty("--diagram", `${Math.max(6, 1.6 * heads.length)}fr`);
  byId("lanes").replaceChildren(element("span"), element("span.track", {}, ...heads));
  byId("rows").replaceChildren(...shapes.map((shape) => drawRow(shape, lanes, go, isNarrowed)));
  byId("rows").querySelector(".row")?.setAttribute("tabindex", 0);
}
