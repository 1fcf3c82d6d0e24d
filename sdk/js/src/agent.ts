// A participant in a run, over a WebSocket.

import { baseOf, isRefused, Unreachable } from "./calls.js";
import type { WireOptions } from "./calls.js";
import { parseVerbatim, randomHex, toHex } from "./json.js";
import type { Ack, Claim, Join, Renew, RunInfo, Send } from "./operations.js";
import { SocketWire } from "./socket.js";

/** What precedes an Ed25519 seed in PKCS #8, the only form in which Web Crypto takes one. */
const PKCS8_PREFIX = "302e020100300506032b657004220420";

export interface Ticket {
  url: string;
  runId: string;
  name: string;
  token?: string;
  /** The text of `TOWN_GRANT`, for a role that is pinned to an identity. */
  grant?: string;
}

export interface Outcome {
  /** Default: "processed". */
  status?: "processed" | "rejected" | "retryable" | "failed";
  note?: Record<string, unknown>;
}

/** `lost` is aborted if the lease is found to be gone, in which case the message will come again. */
export type Handler = (claim: Claim, lost: AbortSignal) => Outcome | void | Promise<Outcome | void>;

export interface ServeOptions {
  /** How many messages may be in hand at once. Default: 1. */
  window?: number;
  /** Is told when the handler throws. The message is then offered again. Default: `console.error`. */
  onError?: (error: unknown, claim: Claim) => void;
}

/** The ticket in the variables that Town gives a program that it starts, such as `process.env`. */
export function ticketFrom(env: Record<string, string | undefined>): Ticket {
  const { TOWN_URL: url, RUN_ID: runId, NAME: name, TOKEN: token, TOWN_GRANT: grant } = env;
  if (url && runId && name && (token || grant)) return { url, runId, name, token, grant };
  throw new TypeError(
    'TOWN_URL, RUN_ID, NAME and TOKEN must be set. Have Town start this agent: town test-agent --role seller --cmd "..."',
  );
}

/** Connect and join. Rejects with `Refused` or `Unreachable`. */
export async function joinRun(ticket: Ticket, options: WireOptions = {}): Promise<Seat> {
  const request = await joinRequest(ticket);
  const wire = new SocketWire(`${baseOf(ticket.url)}/runs/${encodeURIComponent(ticket.runId)}/ws`, [], options);
  try {
    const joined = await wire.call("join", request);
    wire.greetWith("join", request, false);
    return new Seat(wire, joined.participant_id, joined.run);
  } catch (error) {
    wire.end(error as Error);
    throw error;
  }
}

export class Seat {
  readonly name: string;
  readonly run: RunInfo;
  readonly #wire: SocketWire;
  readonly #left = new Unreachable("This seat has left the run.");
  /** The fences in hand. A new connection is pushed their claims again. */
  readonly #held = new Set<string>();
  #serving = false;
  #leaving = false;

  constructor(wire: SocketWire, name: string, run: RunInfo) {
    this.#wire = wire;
    this.name = name;
    this.run = run;
  }

  participants() {
    return this.#wire.call("participants", {});
  }

  /** Derive a response's `message_id` from its request's, so that sending it again is a replay. */
  send(message: Send) {
    return this.#wire.call("send", message);
  }

  /** Cheaper than a `send` for each. Its `refused` holds the error of each that failed, by position. */
  sendMany(items: Send[]) {
    return this.#wire.call("send_many", { items });
  }

  ackMany(items: Ack[]) {
    return this.#wire.call("ack_many", { items });
  }

  /** With `notify`, `renew` and `ack`, this is for an agent that does not use `serve`. */
  claim() {
    return this.#wire.call("claim", {});
  }

  notify(waitS = 0) {
    return this.#wire.call("notify", { wait: waitS });
  }

  renew({ message_id, fence }: Renew) {
    return this.#wire.call("renew", { message_id, fence });
  }

  ack({ message_id, fence }: Renew, status: Ack["status"] = "processed", note?: Ack["note"]) {
    return this.#wire.call("ack", { message_id, fence, status, note });
  }

  /**
   * Give each pushed message to `handle`, renew its lease meanwhile, and acknowledge what that returns.
   * Resolves when the run finishes, or after `leave`. A message can come more than once.
   */
  serve(handle: Handler, { window = 1, onError = (error) => console.error(error) }: ServeOptions = {}): Promise<void> {
    if (this.#serving) throw new TypeError("This seat is already serving.");
    this.#serving = true;
    const wire = this.#wire;
    return new Promise((resolve, reject) => {
      wire.onEnd = (error) => (error === this.#left || isRefused(error, "run_finished") ? resolve() : reject(error));
      wire.onWork = (claims) => {
        for (const claim of claims) {
          if (this.#leaving || this.#held.has(claim.fence)) continue;
          this.#settle(claim, handle, onError).catch((error) => wire.end(error));
        }
      };
      if (wire.ended) wire.onEnd(wire.ended);
      wire.greetWith("subscribe", { consumer: randomHex(), window }, true);
    });
  }

  /** Take no more work, and disconnect once the messages in hand have been acknowledged. */
  leave(): void {
    this.#leaving = true;
    if (!this.#held.size) this.#wire.end(this.#left);
  }

  async #settle(claim: Claim, handle: Handler, onError: NonNullable<ServeOptions["onError"]>): Promise<void> {
    this.#held.add(claim.fence);
    const lease = new AbortController();
    const renew = () =>
      this.renew(claim).catch((error) => {
        if (!isRefused(error, "stale_fence") && !this.#wire.ended) return;
        clearInterval(renewing);
        lease.abort(error);
      });
    const renewing = setInterval(renew, (1000 * this.run.lease_seconds) / 3);
    let outcome: Outcome | void;
    try {
      outcome = await handle(claim, lease.signal);
    } catch (error) {
      if (!isRefused(error, "run_finished")) onError(error, claim);
      // The note goes into the evidence, and an error's text may hold a secret.
      outcome = { status: "retryable", note: { reason: "the handler failed" } };
    } finally {
      clearInterval(renewing);
    }
    try {
      await this.ack(claim, outcome?.status, outcome?.note);
    } catch (error) {
      if (!isRefused(error, "stale_fence")) throw error;
    }
    this.#held.delete(claim.fence);
    if (this.#leaving) this.leave();
  }
}

async function joinRequest({ name, runId, token, grant: text }: Ticket): Promise<Join> {
  if (!text) return { name, token };
  try {
    const { grant, grant_signature, session_private } = parseVerbatim(text);
    const pkcs8 = Uint8Array.from((PKCS8_PREFIX + session_private).match(/../g) ?? [], (pair) => parseInt(pair, 16));
    const key = await crypto.subtle.importKey("pkcs8", pkcs8, "Ed25519", false, ["sign"]);
    const claim = new TextEncoder().encode(JSON.stringify({ name, purpose: "join", run_id: runId }));
    const proof = new Uint8Array(await crypto.subtle.sign("Ed25519", key, claim));
    return { name, grant, grant_signature, session_proof: toHex(proof) };
  } catch {
    // The cause is dropped, since a parser's message can quote the key.
    throw new TypeError("The grant cannot be used. It must be the text of TOWN_GRANT, on a platform with Ed25519.");
  }
}
