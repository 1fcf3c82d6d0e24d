// ATP: tasks, transcripts and pools.

import { baseOf, Unreachable } from "./calls.js";
import type { Name, RequestOf, ResponseOf, WireOptions } from "./calls.js";
import { HttpWire } from "./http.js";
import { OPERATIONS } from "./operations.js";
import type { Policy, RunTask, Transcript } from "./operations.js";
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

  deleteAgent(agent: string) {
    return this.call("delete_agent", { agent });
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

  poolStatus(pool_id: string) {
    return this.call("pool_status", { pool_id });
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
