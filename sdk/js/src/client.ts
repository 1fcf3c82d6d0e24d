// ATP: tasks, transcripts and pools.

import { baseOf, Unreachable } from "./calls.js";
import type { Name, RequestOf, ResponseOf, WireOptions } from "./calls.js";
import { batchesOf, workOn } from "./pools.js";
import type { WorkOptions } from "./pools.js";
import { HttpWire } from "./http.js";
import { OPERATIONS } from "./operations.js";
import type {
  ConfigurePool, Forget, TaskFunction, NewTask, Policy,
  PoolStatus, PoolSummary, Progress, RunTask, TaskStatus, Transcript, Worked,
} from "./operations.js";
import { SocketWire } from "./socket.js";

type Table = typeof OPERATIONS;
/** The operations that take a key or the admin token. A run's participant has a `Seat`. */
type Keyed = {
  [N in Name]: Table[N] extends { route: { path: `/v1/${string}` } } | { socket: false } ? N : never;
}[Name];
type RunOf<N extends Name> = Table[N]["route"] extends { path: `/runs/${string}` } ? { run_id: string } : unknown;
type FieldsOf<N extends Name> = (RequestOf<N> extends Record<string, never> ? object : RequestOf<N>) & RunOf<N>;

export interface ClientOptions extends WireOptions {
  baseUrl: string;
  /** An API key or, for the admin's operations, the admin token. */
  apiKey: string;
  /** "ws" keeps one connection and batches the calls on it, until `close`. Default: "http". */
  wire?: "http" | "ws";
  fetch?: typeof fetch;
}

/** Every method rejects with `Refused` or `Unreachable`. A call that is safe to repeat rides out a restart. */
export class AtpClient {
  readonly #http: HttpWire;
  readonly #admin: HttpWire;
  readonly #dial?: () => SocketWire;
  #socket?: SocketWire;

  constructor(options: ClientOptions) {
    const [base, key] = [baseOf(options.baseUrl), options.apiKey?.trim() ?? ""];
    // Checked here, because the platform's own complaint would repeat the key.
    if (!/^[ -~]+$/.test(key)) throw new TypeError("apiKey is missing, or holds a character that no key has.");
    this.#http = new HttpWire(base, { Authorization: `Bearer ${key}` }, options);
    this.#admin = new HttpWire(base, { "X-Town-Admin": key }, options);
    if (options.wire === "ws") {
      if (!/^[\w.-]+$/.test(key)) throw new TypeError("Over a WebSocket, apiKey must be an API key: atp_...");
      this.#dial = () => new SocketWire(`${base}/ws`, ["town", `bearer.${key}`], options);
    }
  }

  /** Any operation by its name, with its fields. The admin's operations are reached this way. */
  async call<N extends Keyed>(name: N, fields: FieldsOf<N>): Promise<ResponseOf<N>> {
    const { route, socket } = OPERATIONS[name];
    const request = fields as RequestOf<N>;
    if (!socket || !this.#dial) return (route.path.startsWith("/runs") ? this.#admin : this.#http).call(name, request);
    if (!this.#socket || this.#socket.ended) this.#socket = this.#dial();
    const wire = this.#socket;
    try {
      return await wire.call(name, request);
    } catch (error) {
      // A WebSocket hides why its handshake was refused. HTTP tells, if it was the key.
      if (error instanceof Unreachable && wire === this.#socket && wire.ended) await this.#http.call("usage", {});
      throw error;
    }
  }

  /** End the WebSocket, if there is one. Unanswered calls reject, and a later call opens another. */
  close(): void {
    this.#socket?.end(new Unreachable("The client was closed."));
    this.#socket = undefined;
  }

  runTask(task: RunTask) {
    return this.call("run_task", task);
  }

  exportTranscript(agent: string) {
    return this.call("export_transcript", { agent });
  }

  importTranscript(agent: string, transcript: Transcript, policy?: Policy) {
    return this.call("import_transcript", { agent, transcript, policy });
  }

  verifyTranscript(transcript: Transcript, policy?: Policy) {
    return this.call("verify_transcript", { transcript, policy });
  }

  listAgents() {
    return this.call("list_agents", {});
  }

  readAgent(agent: string) {
    return this.call("read_agent", { agent });
  }

  forget(agent: string, what: Omit<Forget, "agent">) {
    return this.call("forget", { agent, ...what });
  }

  deleteAgent(agent: string) {
    return this.call("delete_agent", { agent });
  }

  configurePool(pool_id: string, settings: Omit<ConfigurePool, "pool_id">) {
    return this.call("configure_pool", { pool_id, ...settings });
  }

  /** Queue any number of tasks. A bare id is also its task's one argument. */
  async addTasks(pool_id: string, tasks: Array<string | NewTask>, fn?: TaskFunction): Promise<{ added: number }> {
    let added = 0;
    for (const batch of batchesOf(tasks, fn)) {
      added += (await this.call("add_tasks", { pool_id, tasks: batch, function: fn })).added;
    }
    return { added };
  }

  /** Be a worker until every task is done or parked. With no `handler`, the town runs each task's function. */
  work(pool_id: string, agent: string, options: WorkOptions = {}): Promise<Worked> {
    return workOn(this, pool_id, agent, options);
  }

  nextTask(pool_id: string, agent: string, more: { lease_s?: number; wait_s?: number; forever?: boolean } = {}) {
    return this.call("next_task", { pool_id, agent, ...more });
  }

  failTask(
    pool_id: string,
    task_id: string,
    agent: string,
    more: { fence: string; error: string; retry?: boolean; retry_after_s?: number },
  ) {
    return this.call("fail_task", { pool_id, task_id, agent, ...more });
  }

  retryTasks(pool_id: string, task_ids?: string[]) {
    return this.call("retry_tasks", { pool_id, task_ids });
  }

  poolProgress(pool_id: string) {
    return this.call("pool_progress", { pool_id });
  }

  /** The counts now, and again whenever they have changed, until the pool is finished. */
  async *watchPool(pool_id: string): AsyncGenerator<Progress> {
    for (let seen: number | undefined; ; ) {
      const progress: Progress = await this.call("pool_progress", { pool_id, seen });
      if (progress.changes !== seen) yield progress;
      if (progress.finished) return;
      seen = progress.changes;
    }
  }

  claimTask(pool_id: string, task_id: string, agent: string, more: { lease_s?: number } = {}) {
    return this.call("claim_task", { pool_id, task_id, agent, ...more });
  }

  renewTask(pool_id: string, task_id: string, agent: string, more: { fence: string; lease_s: number }) {
    return this.call("renew_task", { pool_id, task_id, agent, ...more });
  }

  releaseTask(pool_id: string, task_id: string, agent: string, more: { fence?: string | null } = {}) {
    return this.call("release_task", { pool_id, task_id, agent, ...more });
  }

  completeTask(pool_id: string, task_id: string, agent: string, more: { fence?: string | null; result?: unknown } = {}) {
    return this.call("complete_task", { pool_id, task_id, agent, ...more });
  }

  mergeTranscript(pool_id: string, transcript: Transcript, policy?: Policy) {
    return this.call("merge_transcript", { pool_id, transcript, policy });
  }

  poolTranscript(pool_id: string) {
    return this.call("pool_transcript", { pool_id });
  }

  poolFacts(pool_id: string, page: { limit?: number; after?: string | null } = {}) {
    return this.call("pool_facts", { pool_id, ...page });
  }

  /** Every task, or those in one state, however many pages they take. */
  async poolStatus(pool_id: string, state?: TaskStatus["state"]): Promise<PoolStatus> {
    const found: Array<[string, TaskStatus]> = [];
    for (let after = 0; ; ) {
      const page: PoolStatus = await this.call("pool_status", { pool_id, state, limit: 10_000, after });
      found.push(...Object.entries(page.tasks));
      if (page.next === null) return { ...page, tasks: Object.fromEntries(found) };
      after = page.next;
    }
  }

  async listPools(): Promise<PoolSummary[]> {
    let page = await this.call("list_pools", {});
    const found = [...page.pools];
    while (page.next !== null) found.push(...(page = await this.call("list_pools", { after: page.next })).pools);
    return found;
  }

  invalidate(pool_id: string, what: { uri: string } | { prefix: string }) {
    return this.call("invalidate", { pool_id, ...what });
  }

  invite(pool_id: string, more: { valid_s?: number } = {}) {
    return this.call("invite", { pool_id, ...more });
  }

  joinPool(pool_id: string, invitation: string) {
    return this.call("join_pool", { pool_id, invitation });
  }

  dismiss(pool_id: string, guest: string) {
    return this.call("dismiss", { pool_id, guest });
  }

  deletePool(pool_id: string) {
    return this.call("delete_pool", { pool_id });
  }

  savings(transcript: Transcript) {
    return this.call("savings", { transcript });
  }

  usage() {
    return this.call("usage", {});
  }
}
