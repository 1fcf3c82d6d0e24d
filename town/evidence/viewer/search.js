// The page of a search: each finding beside its clean run, and the grid of what was tried.

const toneOf = (finding) => (finding.known ? "known" : finding.severity);
const numbered = run.findings.map((finding, index) => ({ ...finding, number: index + 1 }));

function drawStep(event, isProof) {
  if (!event) return element("td");
  const shape = shapeOf(event);
  const where = shape.agents.filter((name) => shape.agents.length > 1 || name !== TOWN).join(" → ");
  const heading = element(
    "summary",
    {},
    element("em", {}, event.event_id),
    element("b", {}, words(event.kind)),
    [where, shape.label].filter(Boolean).join(": "),
    element("small", {}, gist(event)),
  );
  const record = element("div.record", {}, element("pre", {}, JSON.stringify(event.detail, null, 2)));
  return element("td", {}, element(`details.step.${shape.tone}${isProof ? ".proof" : ""}`, {}, heading, record));
}

function drawRuns({ comparison: { skipped, pairs, is_cut, cited_later }, cited }, headings) {
  const across = (kind, said) => element(`tr.${kind}`, {}, element("td", { colSpan: headings.length }, said));
  const row = ({ clean, faulted, differs }) =>
    element(
      differs ? "tr.differs" : "tr",
      {},
      headings.length > 1 && drawStep(clean),
      drawStep(faulted, cited.includes(faulted?.event_id)),
    );
  const first = pairs.find((pair) => pair.differs);
  return element(
    "table.runs",
    {},
    element("tr", {}, ...headings.map((heading) => element("th", { scope: "col" }, heading))),
    skipped > 0 && across("aside", `${counted(skipped, "earlier event")}, alike in both`),
    ...pairs.flatMap((pair) => [pair === first && across("parting", "First difference"), row(pair)]),
    is_cut && across("aside", "Later events are left out, unless they are evidence. town visualize draws a whole bundle."),
    ...cited_later.map((faulted) => row({ faulted })),
  );
}

const rerun = (command, ...facts) =>
  element("p.rerun", {}, ...facts.filter(Boolean).map((fact) => `${fact}. `), "Rerun: ", element("code", {}, command));

function drawFinding(finding) {
  const { number, story, stages, settings, reproduced, repeats } = finding;
  const changed = Object.entries(settings).map(([name, value]) => `${name}=${text(value)}`).join(", ");
  const lines = [...story, ...stages.map((stage) => `${stage.name}: ${stage.note}`)];
  return element(
    `details.finding.${toneOf(finding)}`,
    { id: `finding-${number}`, open: number === 1 },
    element(
      "summary",
      {},
      element("span.badge", {}, String(number)),
      element("em", {}, `${finding.known ? "known " : ""}${finding.severity}`),
      finding.id,
    ),
    element("ol.story", {}, ...(story.at(-1).startsWith("Change: ") ? story : lines).map((line) => element("li", {}, line))),
    rerun(finding.rerun_command, changed && `With ${changed}`, repeats > 1 && `Reproduced ${reproduced} of ${repeats} times`),
    drawRuns(finding, finding.clean_bundle ? ["The clean run", "With the faults (a red edge marks the evidence)"] : ["With the faults"]),
  );
}

const drawBrokenClean = (clean) =>
  element(
    "details.finding.failure",
    { open: true },
    element("summary", {}, "It does not pass with no faults at all"),
    element("p", {}, clean.note),
    rerun(clean.rerun_command),
    clean.comparison && drawRuns(clean, ["The clean run"]),
  );

// For a cell with no finding, the first that fits.
const MARKS = [
  [(cell) => cell.unjudged, "!", "error", "could not be judged"],
  [(cell) => cell.symptoms, "?", "risk", "broke, with no finding of its own"],
  [(cell) => cell.survived, "✓", "passed", "survived"],
  [(cell) => cell.trials, "·", "idle", "never fired, or only in trials that other faults broke"],
  [() => true, "○", "idle", "not tried; --trials goes further"],
];
const markOf = (cell) => MARKS.find(([fits]) => fits(cell));
const findingsAt = (cell) => numbered.filter((finding) => cell.symptoms?.includes(finding.id));

function drawCell(cell) {
  if (!cell) return element("td");
  const [, sign, tone, meaning] = markOf(cell);
  const links = findingsAt(cell).map(({ number, id, ...finding }) => {
    const onclick = () => void (byId(`finding-${number}`).open = true);
    return element(`a.badge.${toneOf(finding)}`, { href: `#finding-${number}`, title: id, onclick }, String(number));
  });
  const title = `${cell.place}, ${cell.fault}: survived ${cell.survived ?? 0} of ${counted(cell.trials ?? 0, "trial")}`;
  return element("td", { title }, ...(links.length ? links : [element(`i.${tone}`, { role: "img", ariaLabel: meaning }, sign)]));
}

function drawGrid(cells) {
  const faults = [...new Set(cells.map((cell) => cell.fault))];
  const names = cells.map((cell) => cell.place).sort(new Intl.Collator("en", { numeric: true }).compare);
  const places = new Map(names.map((name) => [name, new Map()]));
  for (const cell of cells) places.get(cell.place).set(cell.fault, cell);
  const heads = faults.map((fault) => element("th", { scope: "col" }, element("span", {}, fault)));
  const rows = [...places].map(([place, row]) =>
    element("tr", {}, element("th", { scope: "row" }, place), ...faults.map((fault) => drawCell(row.get(fault)))),
  );
  const head = element("thead", {}, element("tr", {}, element("th"), ...heads));
  byId("grid").append(element("table", {}, head, element("tbody", {}, ...rows)));
  const used = new Set(cells.filter((cell) => !findingsAt(cell).length).map(markOf));
  byId("key").append(
    numbered.length ? element("span", {}, "A number is a finding") : "",
    ...MARKS.filter((mark) => used.has(mark)).map(([, sign, tone, meaning]) =>
      element("span", {}, element(`i.${tone}`, {}, sign), ` ${meaning}`),
    ),
  );
}

Object.assign(byId("verdict"), { className: run.verdict, textContent: run.verdict });
byId("profile").textContent = run.subject;
byId("subtitle").textContent = run.conclusion;
byId("findings").append(...(run.brokenClean ? [drawBrokenClean(run.brokenClean)] : numbered.map(drawFinding)));
byId("found").hidden = !byId("findings").hasChildNodes();
byId("tried").hidden = !run.grid.length;
drawGrid(run.grid);
const remarks = [
  ...run.errors.map(({ trial, note }) => `Trial ${trial} could not be judged: ${note}`),
  ...run.unconfirmed.map(({ trial, note }) => `Trial ${trial} broke once, but not when run again: ${note}`),
  ...run.notes,
  "This page is a view, not evidence. To check a finding yourself, run town verify on its bundle.",
];
byId("notes").append(...remarks.map((remark) => element("li", {}, remark)));
