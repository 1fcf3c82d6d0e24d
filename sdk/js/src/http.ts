// One request for each call.

import { Refused, Unreachable, Wire } from "./calls.js";
import type { Name, WireOptions } from "./calls.js";
import { parseJson, stringifyJson } from "./json.js";
import { OPERATIONS } from "./operations.js";
import type { RefusalCode } from "./operations.js";

const PROXY_FAILURES = [502, 503, 504];

export class HttpWire extends Wire {
  readonly #base: string;
  readonly #headers: Record<string, string>;
  readonly #fetch: typeof fetch;
  #reached = false;

  constructor(base: string, headers: Record<string, string>, options: WireOptions & { fetch?: typeof fetch }) {
    super(options);
    this.#base = base;
    this.#headers = { "Content-Type": "application/json", ...headers };
    this.#fetch = options.fetch ?? fetch;
  }

  /** An address that has never answered is more likely wrong than restarting. */
  protected override mayPass(error: unknown): boolean {
    return super.mayPass(error) || (this.#reached && error instanceof Unreachable);
  }

  protected async exchange(name: Name, request: object): Promise<unknown> {
    const { method, path, body } = spell(name, request);
    const send = this.#fetch; // A browser's fetch refuses to be called as another object's method.
    let response: Response, text: string;
    try {
      const signal = AbortSignal.timeout(this.timeoutMs(name));
      response = await send(this.#base + path, { method, body, signal, headers: this.#headers, redirect: "error" });
      text = await response.text();
    } catch (cause) {
      throw new Unreachable(`${this.#base} did not answer ${name}. Check that the town is running.`, { cause });
    }
    const { status } = response;
    const code = response.headers.get("X-Town-Error") as RefusalCode | null;
    this.#reached ||= response.ok || code !== null;
    if (code) throw new Refused({ ...fieldsOf(parseJson(text).detail), code, status });
    if (response.ok) return text ? parseJson(text) : null;
    const problem = `${this.#base} answered ${name} with HTTP ${status}.`;
    throw PROXY_FAILURES.includes(status) ? new Unreachable(problem) : new Error(`${problem} Check the address.`);
  }
}

function spell(name: Name, request: object): { method: string; path: string; body?: string } {
  const route = OPERATIONS[name].route;
  if (!route) throw new TypeError(`${name} needs a WebSocket.`);
  const fields: Record<string, unknown> = { ...request };
  const path = route.path.replace(/\{(\w+)\}/g, (_match, field: string) => {
    const value = fields[field];
    // Any of these would make the path another operation's.
    if (typeof value !== "string" || /^\.{0,2}$|\//.test(value)) {
      throw new TypeError(`${field} must be a name: text with no slash, and not "." or "..".`);
    }
    delete fields[field];
    return encodeURIComponent(value);
  });
  if (route.body) return { method: route.method, path, body: stringifyJson(fields) };
  const query = Object.entries(fields).flatMap(([key, value]) => (value == null ? [] : [[key, String(value)]]));
  return { method: route.method, path: query.length ? `${path}?${new URLSearchParams(query)}` : path };
}

/** A refusal's `detail` is its reason, a list of problems, or an object. */
function fieldsOf(detail: any): { reason?: string; [field: string]: unknown } {
  if (typeof detail === "string") return { reason: detail };
  if (Array.isArray(detail)) return { reason: detail[0].msg, loc: detail[0].loc };
  const { error: _code, ...fields } = detail;
  return fields;
}
