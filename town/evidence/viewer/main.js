// The heading, the stages, the filters, and the query that they all change.

const PAGE = 200;
const SUGGESTED_AGENTS_MAX = 500;
const ICONS = { passed: "✓", failed: "✕", not_enough_evidence: "?", not_tested: "–", error: "!" };
const isBig = run.events > PAGE;
const filters = byId("filters");
let view;

const isNarrowed = ({ stage, marked, from, ...narrowing }) => Object.values(narrowing).some(Boolean);

function describe({ query, events, ended }) {
  const { stage, period, messageKind, from } = query;
  const shown = counted(events.length, isNarrowed(query) ? "matching event" : "event");
  const parts = [
    ended ? shown : `The first ${shown}`,
    events.length < run.events && `of ${number(run.events)} in the run`,
    period && `from ${period.map(seconds).join(" to ")}`,
    messageKind && `about ${messageKind} messages`,
    from > 0 && `starting at ${events[0]?.event_id}`,
  ];
  const cites = stage && (stage.evidence.length ? `Evidence for ${stage.name} is marked.` : `${stage.name} cites no event.`);
  return [events.length ? `${parts.filter(Boolean).join(", ")}.` : "No event matches.", cites].filter(Boolean).join(" ");
}

async function showMore(mine) {
  byId("rows").ariaBusy = "true";
  for (const wanted = mine.events.length + PAGE; !mine.ended && mine.events.length < wanted; ) {
    const next = await mine.matches.next();
    if (next.done) mine.ended = true;
    else mine.events.push(next.value);
  }
  if (mine !== view) return;
  const { stage, marked = stage?.evidence ?? [], from, agent } = mine.query;
  const showContext = (event) => goTo({ from: Math.max(event.position - 10, 0), marked: [event.event_id] });
  drawDiagram(mine.events, agent, isNarrowed(mine.query) && showContext);
  for (const item of byId("rows").children) item.classList.toggle("cited", marked.includes(item.dataset.event));
  for (const [index, item] of [...byId("stages").children].entries()) {
    item.firstChild.ariaPressed = String(run.stages[index] === stage);
  }
  byId("status").textContent = describe(mine);
  byId("more").hidden = mine.ended;
  byId("earlier").hidden = !from;
  byId("rows").ariaBusy = "false";
}

function show(query) {
  const mine = (view = { query, events: [], ended: false });
  mine.matches = findEvents(query, (position) => {
    if (mine === view) byId("status").textContent = `Searching… ${Math.floor((100 * position) / run.events)}%`;
    return mine === view;
  });
  return showMore(mine);
}

// Replace the query, and take the reader to what it found.
async function goTo(query) {
  for (const name of ["text", "agent", "kind"]) filters.elements[name].value = query[name] ?? "";
  filters.elements.faults.checked = filters.elements.messages.checked = false;
  await show(query);
  if (isBig) byId("sequence").scrollIntoView();
  const firstId = (query.marked ?? query.stage?.evidence)?.[0];
  const items = [...byId("rows").children];
  const row = (items.find((item) => item.dataset.event === firstId) ?? (query.stage ? null : items[0]))?.firstChild;
  if (row && query.stage?.status === "failed") row.click();
  row?.focus();
}

function applyFilters() {
  const { text, agent, kind, faults, messages } = filters.elements;
  const { period, messageKind } = view.query;
  const typed = { text: text.value.trim(), agent: agent.value.trim(), kind: kind.value };
  show({ period, messageKind, ...typed, faults: faults.checked, messages: messages.checked });
}

function drawStage(stage) {
  const query = { stage, ids: isBig && stage.evidence.length ? stage.evidence : undefined };
  const head = [element("i", { ariaHidden: "true" }, ICONS[stage.status]), element("strong", {}, stage.name)];
  const body = [element("em", {}, stage.label), element("span", {}, stage.note)];
  return element("li", {}, element(`button.${stage.status}`, { type: "button", onclick: () => goTo(query) }, ...head, ...body));
}

function drawHeading() {
  const refused = run.problems.length > 0;
  const [checked, look] = refused
    ? ["✕ Does not verify", "failed"]
    : run.replayed
      ? ["✓ Verified when this page was made", "passed"]
      : ["Intact; evaluator replay not checked", "incomplete"];
  Object.assign(byId("checked"), { textContent: checked, className: look });
  Object.assign(byId("verdict"), refused || !run.replayed
    ? { textContent: `claims ${run.verdict}`, className: "not_tested" }
    : { textContent: run.verdict, className: run.verdict });
  byId("stages").classList.toggle("claimed", refused || !run.replayed);
  byId("profile").textContent = run.profile;
  byId("subtitle").textContent = `${run.stageCount} · ${run.mode} run of ${run.subject}`;
  byId("problems").hidden = !refused;
  byId("problems").append(...run.problems.map((problem) => element("li", {}, problem)));
  byId("stages").append(...run.stages.map(drawStage));
  for (const [label, value] of run.facts) byId("facts").append(element("dt", {}, label), element("dd", {}, value));
  byId("notes").append(...run.notes.map((note) => element("p", {}, note)));
}

function wireControls() {
  for (const [kind, count] of [...run.kinds].sort()) filters.elements.kind.add(new Option(`${kind} (${number(count)})`, kind));
  byId("agent-names").append(...[...roleOf.keys()].slice(0, SUGGESTED_AGENTS_MAX).map((name) => new Option(name)));
  filters.oninput = applyFilters;
  filters.onsubmit = (submit) => submit.preventDefault();
  filters.onreset = () => void show({});
  byId("more").onclick = async () => {
    const shown = view.events.length;
    await showMore(view);
    byId("rows").children[shown]?.firstChild.focus();
  };
  byId("earlier").onclick = () => goTo({ ...view.query, from: Math.max(view.query.from - PAGE / 2, 0) });
  byId("theme").onclick = () => {
    const { style } = document.documentElement;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
  };
  roveWithArrows(byId("rows"), ".row", ["ArrowUp", "ArrowDown"]);
  addEventListener("keydown", (press) => {
    if (press.key === "Escape") filters.reset();
    if (press.key !== "/" || press.target.matches("input, select")) return;
    press.preventDefault();
    filters.elements.text.focus();
  });
}

drawHeading();
wireControls();
if (isBig) drawOverview(goTo);
// A short run that broke opens with the break marked.
await show({ stage: isBig ? undefined : run.stages.find((stage) => ["failed", "error"].includes(stage.status)) });
