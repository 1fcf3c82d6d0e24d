// The overview of a big run. Every bar and line in it is a query on the events.

function tally(heading, lines, drill) {
  const most = Math.max(...lines.map((line) => line.count));
  const draw = ({ label, aside, count, query, tone = "plain" }, index) =>
    element(
      `button.${tone}`,
      { type: "button", tabIndex: index ? -1 : 0, onclick: () => drill(query) },
      element("i", { style: { width: `${(100 * count) / most}%` } }),
      element("span", { title: `${label} ${aside ?? ""}` }, label, aside && element("small", {}, ` ${aside}`)),
      element("b", {}, number(count)),
    );
  const list = element("div", {}, ...lines.map(draw));
  roveWithArrows(list, "button", ["ArrowUp", "ArrowDown"]);
  return element("div.tally", {}, element("h3", {}, heading), list);
}

function drawBars(drill) {
  const tallest = Math.max(...run.bars.map(([plain, faults]) => plain + faults));
  const part = (tone, count) =>
    count > 0 && element(`i.${tone}`, { style: { height: `${(100 * count) / tallest}%` } });
  const bars = run.bars.map(([plain, faults], index) => {
    const period = [index, index + 1].map((edge) => Number((edge * run.barSeconds).toFixed(6)));
    const title = `${period.map(seconds).join(" to ")}: ${counted(plain + faults, "event")}, ${counted(faults, "fault")}`;
    if (!plain && !faults) return element("span");
    const properties = { type: "button", title, ariaLabel: title, tabIndex: index ? -1 : 0 };
    return element("button", { ...properties, onclick: () => drill({ period }) }, part("fault", faults), part("plain", plain));
  });
  byId("bars").replaceChildren(...bars);
  roveWithArrows(byId("bars"), "button", ["ArrowLeft", "ArrowRight"]);
  const marks = ["0 s", `tallest bar: ${counted(tallest, "event")}`, seconds(bars.length * run.barSeconds)];
  byId("axis").append(...marks.map((mark) => element("span", {}, mark)));
}

function drawOverview(drill) {
  const leftOut = run.chunks.filter((chunk) => !chunk.block).reduce((sum, chunk) => sum + chunk.count, 0);
  const held = leftOut
    ? `To stay small, this page holds only ${number(run.events - leftOut)} of them, with all that the stages cite; ` +
      "town replay reads the rest."
    : "All of them are in this page.";
  byId("overview").hidden = false;
  byId("summarised").textContent =
    `This summarises ${counted(run.events, "event")} among ${counted(run.agents, "agent")}. ${held} ` +
    "Pick a bar or a line to see its events.";
  drawBars(drill);
  const kinds = run.kinds.map(([kind, count, tone]) => ({ label: words(kind), count, tone, query: { kind } }));
  kinds.sort((a, b) => (a.tone === "plain") - (b.tone === "plain"));
  const flows = run.flows.map(([label, from, to, count]) => ({
    label, aside: `${from} → ${to}`, count, query: { messageKind: label },
  }));
  const busiest = run.busiest.map(([label, count]) => ({ label, count, query: { agent: label } }));
  const tallies = { "Events, faults first": kinds, "Commonest messages": flows, "Agents with most messages": busiest };
  for (const [heading, lines] of Object.entries(tallies)) {
    if (lines.length) byId("tallies").append(tally(heading, lines, drill));
  }
}
