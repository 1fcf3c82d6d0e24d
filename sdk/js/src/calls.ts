// What a call is, and when it is repeated, whatever the wire.

import { OPERATIONS, PASSING_REFUSALS } from "./operations.js";
import type { Operations, RefusalCode } from "./operations.js";

export type Name = keyof Operations;
export type RequestOf<N extends Name> = Operations[N]["request"];
export type ResponseOf<N extends Name> = Operations[N]["response"];

export interface WireOptions {
  /** How long to keep trying a town that has gone away, or is refusing for now. Default: 30,000. */
  patienceMs?: number;
  /** Default: the platform's. Node 20 has one only with `--experimental-websocket`. */
  WebSocket?: typeof WebSocket;
}

export const PATIENCE_MS = 30_000;

/** The town said no. `fields` has what goes with the code, such as a failed task's `class` and `line`. */
export class Refused extends Error {
  override name = "Refused";
  readonly code: RefusalCode;
  readonly status: number;
  readonly fields: Record<string, unknown>;

  constructor({ code, status, reason, ...fields }: { code: RefusalCode; status: number; reason?: string }) {
    super(reason ? `${code}: ${reason}` : code);
    this.code = code;
    this.status = status;
    this.fields = fields;
  }
}

/** The town did not answer. The call may or may not have taken effect. */
export class Unreachable extends Error {
  override name = "Unreachable";
}

export function isRefused(error: unknown, code: RefusalCode): error is Refused {
  return error instanceof Refused && error.code === code;
}

/** Growing pauses between tries, spread out so that clients do not all come back at once. */
export class Patience {
  readonly #giveUpAt: number;
  #pauseMs = 20;

  constructor(patienceMs = PATIENCE_MS) {
    this.#giveUpAt = performance.now() + patienceMs;
  }

  /** False, at once, if the pause would end too late. */
  async pause(atLeastMs = 0): Promise<boolean> {
    const ms = Math.max(atLeastMs, this.#pauseMs * (0.5 + Math.random() / 2));
    if (performance.now() + ms > this.#giveUpAt) return false;
    this.#pauseMs = Math.min(2 * this.#pauseMs, 1000);
    await new Promise((resolve) => setTimeout(resolve, ms));
    return true;
  }
}

export abstract class Wire {
  protected readonly patienceMs: number;

  constructor(options: WireOptions) {
    this.patienceMs = options.patienceMs ?? PATIENCE_MS;
  }

  async call<N extends Name>(name: N, request: RequestOf<N>): Promise<ResponseOf<N>> {
    let patience: Patience | undefined;
    for (;;) {
      try {
        return (await this.exchange(name, request)) as ResponseOf<N>;
      } catch (error) {
        const repeat = isRefused(error, "rate_limited") || (OPERATIONS[name].repeatable && this.mayPass(error));
        const waitS = error instanceof Refused ? Number(error.fields.retry_after_s ?? 0) : 0;
        patience ??= new Patience(this.patienceMs);
        if (!repeat || !(await patience.pause(1000 * waitS))) throw error;
      }
    }
  }

  protected mayPass(error: unknown): boolean {
    return error instanceof Refused && PASSING_REFUSALS.includes(error.code);
  }

  protected timeoutMs(name: Name): number {
    return 1000 * OPERATIONS[name].deadlineS + this.patienceMs;
  }

  protected abstract exchange(name: Name, request: object): Promise<unknown>;
}

export function baseOf(url: string): string {
  if (!/^https?:\/\/[^\s@?#]+$/i.test(url?.trim())) {
    throw new TypeError("The town's address must be like http://127.0.0.1:8477, with no password or query.");
  }
  return new URL(url).href.replace(/\/+$/, "");
}
