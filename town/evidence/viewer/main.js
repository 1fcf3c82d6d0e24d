// The heading, the stages, the filters, and the query that they all change.

const PAGE = 200;
const SUGGESTED_AGENTS_MAX = 500;
const ICONS = { passed: "✓", failed: "✕", not_enough_evidence: "?", not_tested: "–", error: "!" };
const isBig = run.events > PAGE;
const filters = byId("filters");
// A short run that broke opens with the break marked.
const opening = { stage: isBig ? undefined : run.stages.findIndex((stage) => ["failed", "error"].includes(stage.status)) };
let view;

const isNarrowed = ({ stage, marked, from, ...narrowing }) => Object.values(narrowing).some(Boolean);

const stageOf = (query) => run.stages[query.stage];

function describe({ query, shapes, ended }) {
  const [stage, lacking] = [stageOf(query), unsearched(query)];
  const shown = counted(shapes.length, isNarrowed(query) ? "matching event" : "event");
  const parts = [
    ended ? shown : `The first ${shown}`,
    shapes.length < run.events && `of ${number(run.events)} in the run`,
    query.from > 0 && `starting at ${shapes[0]?.event.event_id}`,
  ];
  return [
    shapes.length ? `${parts.filter(Boolean).join(", ")}.` : "No event matches.",
    lacking > 0 && `There may be more among the ${number(lacking)} that this page lacks; town replay reads them.`,
    stage && (stage.evidence.length ? `Evidence for ${stage.name} is marked.` : `${stage.name} cites no event.`),
  ].filter(Boolean).join(" ");
}

// What narrows the query and has no field, each as a button that lifts it.
function drawLimits(query) {
  const { period, messageKind } = query;
  const limits = { period: period && period.map(seconds).join(" to "), messageKind: messageKind && `${messageKind} messages` };
  const lift = (name) => ({ type: "button", title: "Lift this limit", onclick: () => visit({ ...query, [name]: undefined }) });
  byId("limits").replaceChildren(
    ...Object.entries(limits).filter(([, label]) => label).map(([name, label]) => element("button", lift(name), `${label} ✕`)));
}

async function showMore(mine) {
  byId("rows").ariaBusy = "true";
  const opened = mine.shapes.length ? [...byId("rows").querySelectorAll("li:has(.record)")].map((item) => item.dataset.event) : [];
  for (const wanted = mine.shapes.length + PAGE; !mine.ended && mine.shapes.length < wanted; ) {
    const next = await mine.matches.next();
    if (next.done) mine.ended = true;
    else mine.shapes.push(next.value);
  }
  if (mine !== view) return;
  const { stage, marked = stageOf(mine.query)?.evidence ?? [], from, agent } = mine.query;
  drawDiagram(mine.shapes, agent, goTo, isNarrowed(mine.query));
  for (const item of byId("rows").children) {
    item.classList.toggle("cited", marked.includes(item.dataset.event));
    if (opened.includes(item.dataset.event)) item.firstChild.click();
  }
  for (const [index, item] of [...byId("stages").children].entries()) item.firstChild.ariaPressed = String(index === stage);
  byId("status").textContent = describe(mine);
  byId("more").hidden = mine.ended;
  byId("earlier").hidden = !from;
  byId("rows").ariaBusy = "false";
}

function show(query) {
  const mine = (view = { query, shapes: [], ended: false });
  mine.matches = findEvents(query, (position) => {
    if (mine === view) byId("status").textContent = `Searching… ${Math.floor((100 * position) / run.events)}%`;
    return mine === view;
  });
  drawLimits(query);
  return showMore(mine);
}

// Show a query that Back can leave. A run of keystrokes is one step.
function visit(query, { isTyped = false } = {}) {
  history[isTyped && view.isTyped ? "replaceState" : "pushState"](query, "");
  const shown = show(query);
  view.isTyped = isTyped;
  return shown;
}

function fillFilters(query) {
  for (const name of ["text", "agent", "kind"]) filters.elements[name].value = query[name] ?? "";
  for (const name of ["faults", "messages"]) filters.elements[name].checked = Boolean(query[name]);
}

// Replace the query, and take the reader to what it found.
async function goTo(query) {
  fillFilters(query);
  await visit(query);
  if (isBig) byId("sequence").scrollIntoView();
  const stage = stageOf(query);
  const firstId = (query.marked ?? stage?.evidence)?.[0];
  const items = [...byId("rows").children];
  const row = (items.find((item) => item.dataset.event === firstId) ?? (stage ? null : items[0]))?.firstChild;
  if (row && stage?.status === "failed") row.click();
  row?.focus();
}

function applyFilters({ target }) {
  const { text, agent, kind, faults, messages } = filters.elements;
  const { period, messageKind } = view.query;
  const typed = { text: text.value.trim(), agent: agent.value.trim(), kind: kind.value };
  const query = { period, messageKind, ...typed, faults: faults.checked, messages: messages.checked };
  visit(query, { isTyped: target === text || target === agent });
}

function backOut({ target }) {
  const open = target.closest("#rows > li:has(.record)")?.firstChild;
  if (!open) return filters.reset();
  open.click();
  open.focus();
}

function drawStage(stage, index) {
  const query = { stage: index, ids: isBig && stage.evidence.length ? stage.evidence : undefined };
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
  filters.onreset = () => void visit({});
  byId("more").onclick = async () => {
    const shown = view.shapes.length;
    await showMore(view);
    byId("rows").children[shown]?.firstChild.focus();
  };
  byId("earlier").onclick = () => goTo({ ...view.query, from: Math.max(view.query.from - PAGE / 2, 0) });
  addEventListener("popstate", ({ state }) => {
    fillFilters(state ?? opening);
    show(state ?? opening);
  });
  roveWithArrows(byId("rows"), ".row", ["ArrowUp", "ArrowDown"]);
  addEventListener("keydown", (press) => {
    if (press.key === "Escape") backOut(press);
    if (press.key !== "/" || press.target.matches("input, select")) return;
    press.preventDefault();
    filters.elements.text.focus();
  });
}

drawHeading();
wireControls();
if (isBig) drawOverview(goTo);
await show(opening);
