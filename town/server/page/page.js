// Keys stay in this page's memory, and all text from the daemon is set as text.
const POLL_MS = 2000;
const PATIENCE_MS = 3000;
const RATES_KEPT = 60;
const VALUE_CHARACTERS_MAX = 5000;

const byId = (id) => document.getElementById(id);
const all = (selector) => document.querySelectorAll(selector);
const counted = (count, one, many) => `${count} ${count === 1 ? one : many}`;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// Numbers keep their spelling: a double would round one past 2**53, and make 1 of 1.0.
const asSpelled = (_key, value, context) =>
  typeof value === "number" && context && JSON.rawJSON ? JSON.rawJSON(context.source) : value;

// Gives the text of the answer. `body` is JSON text.
async function call(method, path, key, { body, signal, field = "API key" } = {}) {
  if (/[^ -~]/.test(key)) {
    const problem = `The ${field} is wrong: it holds a character that none has, such as a curly quote.`;
    throw Object.assign(new Error(problem), { status: 401 });
  }
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { method, headers, body, signal });
  const answer = await response.text();
  if (response.ok) return answer;
  const { detail } = answer.startsWith("{") ? JSON.parse(answer) : { detail: `HTTP ${response.status}` };
  const reason = detail.reason ?? detail[0]?.msg ?? detail.error ?? detail;
  throw Object.assign(new Error(reason), { status: response.status });
}

function showAnswer(value, about, trace = [], failed = false) {
  byId("answer").classList.toggle("failed", failed);
  byId("value").textContent = value.length > VALUE_CHARACTERS_MAX ? `${value.slice(0, VALUE_CHARACTERS_MAX)}…` : value;
  byId("about").textContent = about;
  byId("trace").textContent = trace.join("\n");
}

function typedArguments() {
  const typed = byId("args").value.trim() || "[]";
  try {
    if (Array.isArray(JSON.parse(typed))) return typed;
  } catch { /* The message below fits both. */ }
  throw new Error('The arguments must be a JSON array, such as ["Acme Corp"].');
}

let lastAgent = null;

// An agent keeps its functions and stipulations, so each program needs one of its own.
async function agentFor(source, key) {
  let hash = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(source)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  const name = `page-${hash.toString(16)}`;
  if (lastAgent && lastAgent.name !== name) {
    await call("DELETE", `v1/agents/${lastAgent.name}`, lastAgent.key).catch(() => "It never ran.");
  }
  lastAgent = { name, key };
  return name;
}

byId("task").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [key, source] = [byId("key").value.trim(), byId("source").value];
  const button = event.target.querySelector("button");
  button.disabled = true;
  try {
    const task = { agent: key ? await agentFor(source, key) : "page", fn_name: "main", source };
    const body = `{"args":${typedArguments()},${JSON.stringify(task).slice(1)}`;
    const started = performance.now();
    const answer = await call("POST", key ? "v1/tasks/run" : "page/try", key, { body });
    const took = `${Math.round(performance.now() - started)} ms`;
    const { conf, fetches, trace } = JSON.parse(answer);
    const about = [conf === "x" ? "Exact" : `Confidence ${conf}`, counted(fetches, "fetch", "fetches"), took];
    showAnswer(JSON.stringify(JSON.parse(answer, asSpelled).value), about.join(" · "), trace);
  } catch (error) {
    showAnswer("Not done", error.message, [], true);
  }
  byId("answer").classList.toggle("stale", byId("source").value !== source);
  button.disabled = false;
});

function numberLines() {
  byId("numbers").textContent = byId("source").value.split("\n").map((_, index) => index + 1).join("\n");
  byId("numbers").scrollTop = byId("source").scrollTop;
}

numberLines();
for (const happening of ["input", "scroll"]) byId("source").addEventListener(happening, numberLines);
byId("task").addEventListener("input", () => byId("answer").classList.add("stale"));

for (const button of all("[data-shows]")) {
  button.addEventListener("click", () => {
    for (const other of all("[data-shows]")) other.setAttribute("aria-pressed", other === button);
    for (const snippet of all("[data-snippet]")) snippet.hidden = snippet.dataset.snippet !== button.dataset.shows;
    byId("copy").textContent = "Copy";
  });
}

// Browsers offer the clipboard only to pages on loopback or https.
byId("copy").hidden = !navigator.clipboard;
byId("copy").addEventListener("click", async () => {
  await navigator.clipboard.writeText(document.querySelector("[data-snippet]:not([hidden]) pre").textContent);
  byId("copy").textContent = "Copied";
});

function fillTable(id, rows, total) {
  const rest = total > rows.length ? [[`and ${total - rows.length} more`]] : total ? [] : [["None"]];
  byId(id).replaceChildren(
    ...[...rows, ...rest].map((row) => element("tr", ...row.map((cell) => element("td", cell ?? "")))));
}

function showStatus(status, rates) {
  const figures = {
    "Calls a second": rates.length ? rates.at(-1) : "…",
    "Live runs": status.run_count,
    "Task agents": status.agents,
    "Tasks running": status.tasks_running,
    WebSockets: status.connections,
    Crashes: status.crashes,
    "Minutes up": Math.floor(status.uptime_s / 60),
  };
  const spell = (number) => number.toLocaleString("en", { maximumFractionDigits: 1 });
  byId("figures").replaceChildren(
    ...Object.entries(figures).map(([name, value]) => element("div", element("dt", name), element("dd", spell(value)))));
  const peak = Math.max(0, ...rates);
  const points = rates.map((rate, index) => `${RATES_KEPT - rates.length + index},${20 - (20 * rate) / (peak || 1)}`);
  byId("rates").setAttribute("points", points.join(" "));
  byId("peak").textContent = `Calls a second on this node, at most ${spell(peak)} in the last two minutes`;
  const runs = status.runs.map((it) => [it.run_id, it.profile, it.participants.join(", "), it.events, it.waiting, it.leased]);
  fillTable("runs", runs, status.run_count);
  const indented = (path) => "    ".repeat(path.length - 1) + path.at(-1);
  fillTable("actors", status.actors.map((it) => [indented(it.path), it.state, it.restarts, it.mailbox]), status.actor_count);
}

let session = null;

function signOut() {
  session = null;
  byId("live").hidden = true;
  byId("sign-in").hidden = false;
  for (const id of ["figures", "runs", "actors"]) byId(id).replaceChildren();
}

async function watch(token) {
  const mine = (session = { rates: [], before: null });
  while (session === mine) {
    try {
      const options = { signal: AbortSignal.timeout(PATIENCE_MS), field: "admin token or key" };
      const status = JSON.parse(await call("GET", "v1/admin/status", token, options));
      if (session !== mine) return;
      const seconds = status.uptime_s - mine.before?.uptime_s;
      // This page's own call is left out. After a restart there is nothing to compare with.
      if (seconds > 0) mine.rates.push(Math.max(status.calls - mine.before.calls - 1, 0) / seconds);
      Object.assign(mine, { before: status, rates: mine.rates.slice(-RATES_KEPT) });
      showStatus(status, mine.rates);
      byId("trouble").textContent = status.draining ? "The daemon is shutting down." : "";
      Object.assign(byId("live"), { hidden: false, className: "" });
      byId("sign-in").hidden = true;
    } catch (error) {
      if (session !== mine) return;
      byId("trouble").textContent = error.status ? error.message : "The daemon does not answer.";
      byId("live").className = "stale";
      if (!mine.before || error.status === 401 || error.status === 403) signOut();
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  watch(byId("token").value.trim());
  event.target.reset();
});
byId("sign-out").addEventListener("click", signOut);
