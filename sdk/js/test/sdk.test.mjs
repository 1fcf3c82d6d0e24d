// tests/sdk/test_sdk.py builds the package, and runs this against it.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";

import { AtpClient, joinRun, parseJson, stringifyJson, ticketFrom } from "agent-town";

import { admin, baseUrl, createRun, recording, start, stop, tenant, until } from "./daemon.mjs";

const ECHO = { fn_name: "echo", source: "fn echo(it):\n  D it" };
const order = (message_id) => ({ message_id, to: "seller", kind: "order", body: {} });

before(start);
after(() => stop());

for (const wire of ["http", "ws"]) {
  async function client(t, options) {
    const made = await tenant(wire, options);
    t.after(() => made.close());
    return made;
  }

  test(`${wire}: facts are handed on, and a changed one is caught`, async (t) => {
    const town = await client(t);
    const task = { fn_name: "value_it", arg_names: ["company"], args: ["Acme Corp"], kind: "valuation" };
    const first = await town.runTask({ agent: "scout é?#", task_id: "t1", ...task });
    assert.deepEqual([first.task_id, first.llm_calls, first.fetches], ["t1", 1, 1]);
    const transcript = await town.exportTranscript("scout é?#");
    assert.equal((await town.verifyTranscript(transcript))["Acme Corp"].status, "ok");
    assert.ok((await town.importTranscript("writer", transcript, { require_signed: true })).added);
    assert.equal((await town.runTask({ agent: "writer", ...task })).fetches, 0);
    assert.ok((await town.savings(transcript)).prose_tokens > 0);
    assert.ok((await town.mergeTranscript(`facts-${wire}`, transcript)).added);
    assert.deepEqual((await town.poolTranscript(`facts-${wire}`)).exhibits, transcript.exhibits);
    transcript.exhibits["Acme Corp"].revenue += 1;
    await assert.rejects(town.importTranscript("other", transcript), { code: "transcript_refused" });
    assert.deepEqual(await town.deleteAgent("scout é?#"), { deleted: true });
    assert.deepEqual((await town.listAgents()).agents.map((it) => it.agent), ["writer"]);
    assert.equal((await town.usage()).tasks, 2);
  });

  test(`${wire}: of many who claim, one wins`, async (t) => {
    const [town, pool] = [await client(t), `race-${wire}`];
    const agents = Array.from({ length: 12 }, (_, index) => `worker-${index}`);
    const claims = await Promise.all(agents.map((agent) => town.claimTask(pool, "t", agent, { lease_s: 600 })));
    const [{ holder, fence }, ...others] = claims.filter((claim) => claim.won);
    assert.equal(others.length, 0);
    assert.equal((await town.renewTask(pool, "t", holder, { fence, lease_s: 600 })).state, "claimed");
    assert.equal((await town.releaseTask(pool, "t", holder, { fence })).state, "open");
    await town.claimTask(pool, "t", "late");
    await town.completeTask(pool, "t", "late", { result: [7] });
    assert.deepEqual((await town.poolStatus(pool)).tasks.t.result, [7]);
    assert.deepEqual(await town.deletePool(pool), { deleted: true });
  });

  test(`${wire}: a job is queued, worked, parked, retried and read`, async (t) => {
    const [town, pool] = [await client(t), `job-${wire}`];
    await town.configurePool(pool, { attempts: 2, backoff_s: 0 });
    assert.deepEqual(await town.addTasks(pool, ["slow", "flaky", "bad", "__proto__"]), { added: 4 });
    const handler = async ({ task_id, attempt }) => {
      if (task_id === "slow") await new Promise((resolve) => setTimeout(resolve, 1300));
      if (task_id === "bad") throw Object.assign(new Error("no such record"), { retry: false });
      if (task_id === "flaky" && attempt === 1) throw new Error("busy");
      return task_id.length;
    };
    const worked = await town.work(pool, "me", { handler, at_once: 2, lease_s: 1 });
    assert.deepEqual(worked, { done: 3, failed: 2, finished: true });
    assert.equal((await town.poolStatus(pool, "parked")).tasks.bad.error, "Error: no such record");
    assert.deepEqual(await town.retryTasks(pool), { retried: 1 });
    assert.deepEqual(await town.work(pool, "me"), { done: 0, failed: 0, finished: false, without_function: 1 });
    await town.addTasks(pool, [{ task_id: "bad", args: [7] }], ECHO);
    assert.equal((await town.work(pool, "me")).done, 1);
    const results = Object.entries((await town.poolStatus(pool)).tasks).map(([id, it]) => [id, it.result]);
    assert.deepEqual(results, [["slow", 4], ["flaky", 5], ["bad", 7], ["__proto__", 9]]);
    for await (const progress of town.watchPool(pool)) assert.equal(progress.done, 4);
    assert.ok((await town.listPools()).some((it) => it.pool_id === pool));
  });

  test(`${wire}: a long integer keeps its value and its signature`, async (t) => {
    const town = await client(t);
    const source = "fn next(n):\n  S big = 12345678901234567891\n  D n + 1";
    assert.equal((await town.runTask({ fn_name: "next", source, args: [2n ** 70n] })).value, 2n ** 70n + 1n);
    assert.equal((await town.verifyTranscript(await town.exportTranscript("default"))).big.status, "ok");
  });

  test(`${wire}: a whole float is still a float to the agent that inherits it`, async (t) => {
    const town = await client(t);
    const source = "fn show():\n  S one = 5.0\n  S more = [0.0 * -1, 1152921504606846976.0, 7]\n  D str([one, more])";
    const { value } = await town.runTask({ fn_name: "show", source });
    const transcript = await town.exportTranscript("default");
    await town.importTranscript("heir", parseJson(stringifyJson(transcript)), { require_signed: true });
    const recall = "fn show():\n  S one = 0\n  S more = 0\n  D str([one, more])";
    assert.equal((await town.runTask({ agent: "heir", fn_name: "show", source: recall })).value, value);
    assert.equal(value, "[5.0, [-0.0, 1.152921504606847e+18, 7]]");
  });

  test(`${wire}: a refusal has its code, status and fields`, async (t) => {
    const town = await client(t);
    const failed = await town.runTask({ fn_name: "f", source: "fn f():\n  D 1 / 0" }).catch((error) => error);
    assert.deepEqual([failed.name, failed.code, failed.status], ["Refused", "task_failed", 422]);
    assert.deepEqual([failed.fields.class, failed.fields.line], ["runtime", 2]);
    await assert.rejects(town.runTask({}), { code: "invalid_request", message: /fn_name/ });
    await assert.rejects(town.runTask({ ...ECHO, args: [NaN] }), TypeError);
    await assert.rejects(town.runTask({ ...ECHO, args: [new Map([["a", 1]])] }), TypeError);
    await assert.rejects(town.runTask({ ...ECHO, args: ["x".repeat(1 << 20)] }), { code: "too_large" });
    await admin.call("revoke_key", { key_id: town.keyId });
    await assert.rejects(town.usage(), { code: "unauthorized" });
    await assert.rejects(new AtpClient({ baseUrl, apiKey: "atp_x", wire }).usage(), { code: "unauthorized" });
  });
}

test("calls made together share a frame, and each gets its own answer", async (t) => {
  const frames = [];
  const town = await tenant("ws", { WebSocket: recording(frames) });
  t.after(() => town.close());
  await town.runTask({ ...ECHO, args: [0] });
  const numbers = [...Array(200).keys()];
  const answers = await Promise.all(numbers.map((n) => town.runTask({ fn_name: "echo", args: [n] })));
  assert.deepEqual(answers.map((it) => it.value), numbers);
  assert.ok(frames.some((frame) => frame.length === 200));
});

test("a handler's error is stored without the environment's secrets", async () => {
  const secrets = { MY_API_TOKEN: "s3cr3t/Tok+en 99", DATABASE_URL: "postgres://me:hunter22@db.test/shop" };
  Object.assign(process.env, secrets, { TOKEN_FILE: "/run/token", MAX_TOKENS: "100000" });
  const town = await tenant("http");
  const { MY_API_TOKEN: key, DATABASE_URL: url } = secrets;
  const texts = [`${key} ${encodeURIComponent(key)} ${new URLSearchParams({ key })} ${url} /run/token 100000`, "x".repeat(1992) + key];
  await town.addTasks("leaky", ["0", "1"]);
  const handler = ({ task_id }) => Promise.reject({ toString: () => texts[task_id], retry: false });
  await town.work("leaky", "me", { handler });
  assert.deepEqual(Object.values((await town.poolStatus("leaky")).tasks).map((it) => it.error), [
    "[redacted] [redacted] key=[redacted] postgres://me:[redacted]@db.test/shop /run/token 100000",
    `${"x".repeat(1992)}[redacte`,
  ]);
});

test("a wait may be a header's text, and no advice stops the worker", async () => {
  const town = await tenant("http");
  const waits = ["600", new Date(Date.now() + 600_000).toUTCString(), "soon", NaN, null, -1];
  await town.configurePool("waits", { backoff_s: 100 });
  await town.addTasks("waits", [...Object.keys(waits), "last"]);
  const handler = async ({ task_id }) => {
    if (task_id !== "last") throw Object.assign(new Error("429"), { retry_after_s: waits[task_id], retry: "yes" });
    const waiting = Object.values((await town.poolStatus("waits", "waiting")).tasks);
    seen = waiting.map((it) => Math.round((it.retry_at - Date.now() / 1000) / 100));
    await admin.call("revoke_key", { key_id: town.keyId }); // Or it would wait them out.
  };
  let seen;
  await assert.rejects(town.work("waits", "me", { handler }), { code: "unauthorized" });
  assert.deepEqual(seen, [6, 6, 1, 1, 1, 1]);
});

test("a worker rides out a restart in its first call, and a wrong address fails at once", async () => {
  const { key: apiKey } = await admin.call("issue_key", { owner: "someone" });
  await new AtpClient({ baseUrl, apiKey }).addTasks("first", ["t"], ECHO);
  let [breaks, tries] = [2, 0];
  const broken = () => Promise.reject(new TypeError("fetch failed"));
  const restarting = (url, init) => (url.endsWith("/work") && breaks-- > 0 ? broken() : fetch(url, init));
  assert.equal((await new AtpClient({ baseUrl, apiKey, fetch: restarting }).work("first", "me")).done, 1);
  const lost = new AtpClient({ baseUrl, apiKey, fetch: () => (tries++, broken()) });
  await assert.rejects(lost.work("first", "me"), { name: "Unreachable" });
  assert.equal(tries, 1);
});

test("bad arguments are refused before anything is sent, and no key is repeated", async () => {
  assert.throws(() => new AtpClient({ baseUrl: "localhost:8477", apiKey: "k" }), /address/);
  assert.throws(() => new AtpClient({ baseUrl, apiKey: "sec\nret" }), (error) => !error.message.includes("sec"));
  assert.throws(() => ticketFrom({}), /town test-agent/);
  await assert.rejects(admin.deleteAgent(".."), TypeError);
});

test("JSON comes back as it went, whatever its strings hold", () => {
  const values = [2n ** 64n, -(2n ** 53n) - 1n, 2 ** 53 - 1, 0.1234567890123456, 1e300, "12345678901234567890"];
  for (const text of ["", '"', "\\", '\\" 99999999999999999999 "', "\u{1f600}"]) {
    const value = { [text]: [text, ...values, text] };
    assert.deepEqual(parseJson(stringifyJson(value)), value);
  }
});

test("a whole float keeps its spelling until it is changed", () => {
  for (const text of ['{"a":5.0,"b":"5.0"}', "[1e16]", "[1.5e+19]", "[-0.0]"]) {
    assert.equal(stringifyJson(parseJson(text)), text);
  }
  assert.equal(stringifyJson(Object.assign(parseJson("[5.0,6.0]"), [7])), "[7,6.0]");
});

test("a handler that outlasts its lease keeps it, and one that throws gets the message again", async () => {
  const [run, frames, errors] = [await createRun(1.5), [], []];
  const [buyer, seller] = [await joinRun(run.ticket("buyer")), await joinRun(run.ticket("seller"), { WebSocket: recording(frames) })];
  await buyer.send(order("q-1"));
  buyer.leave();
  const handle = async ({ attempt }) => {
    if (attempt === 1) throw new Error("a secret");
    await until(async () => (await run.events("lease_renewed")).length >= 3);
    seller.leave();
    return { note: { applied: true } };
  };
  await seller.serve(handle, { onError: (error) => errors.push(error.message) });
  const acks = (await run.events("ack_recorded")).map(({ detail }) => [detail.status, detail.note]);
  assert.deepEqual(acks, [["retryable", { reason: "the handler failed" }], ["processed", { applied: true }]]);
  assert.deepEqual(errors, ["a secret"]);
  assert.ok(frames.filter((frame) => frame.includes("ping")).length > 2);
});

test("a seat can also ask for its work", async () => {
  const run = await createRun();
  await assert.rejects(joinRun({ ...run.ticket("buyer"), token: "wrong" }), { code: "join_refused" });
  const [buyer, seller] = await Promise.all(["buyer", "seller"].map((name) => joinRun(run.ticket(name))));
  assert.equal((await buyer.participants()).length, 2);
  assert.equal(await seller.claim(), null);
  const [{ hint }] = await Promise.all([seller.notify(30), buyer.send(order("q-1"))]);
  const claim = await seller.claim();
  assert.deepEqual([hint, claim.from, await seller.ack(claim)], [true, "buyer", { recorded: true }]);
  await assert.rejects(seller.renew(claim), { code: "stale_fence" });
  buyer.leave();
  seller.leave();
});

test("clients and agents ride out a killed daemon, and no message is handled twice", async (t) => {
  const [run, handled] = [await createRun(), []];
  const [web, socket, hasty] = [await tenant("http"), await tenant("ws"), await tenant("http", { patienceMs: 50 })];
  t.after(() => socket.close());
  await Promise.all([web, socket, hasty].map((town) => town.runTask({ ...ECHO, args: [0] })));
  const [buyer, seller] = await Promise.all(["buyer", "seller"].map((name) => joinRun(run.ticket(name))));
  const handle = async ({ message_id }) => {
    handled.push(message_id);
    await until(() => handled.includes("q-3"));
  };
  const serving = seller.serve(handle, { window: 3 });
  await Promise.all([buyer.send(order("q-1")), buyer.send(order("q-2"))]);
  await until(() => handled.length === 2);

  await stop("SIGKILL");
  await assert.rejects(hasty.usage(), { name: "Unreachable" });
  await assert.rejects(web.claimTask("pool", "t", "a"), { name: "Unreachable" });
  await assert.rejects(joinRun(run.ticket("buyer")), { name: "Unreachable" });
  const echoes = [web, socket].map((town) => town.runTask({ fn_name: "echo", args: [7] }));
  await Promise.all([start(), buyer.send(order("q-3"))]);

  assert.deepEqual((await Promise.all(echoes)).map((it) => it.value), [7, 7]);
  await until(async () => (await run.events("ack_recorded")).length === 3);
  assert.deepEqual(handled, ["q-1", "q-2", "q-3"]);
  assert.equal((await run.events("message_claimed")).length, 3);
  await run.finish();
  await serving;
  buyer.leave();
});
