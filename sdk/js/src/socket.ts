// Calls on a WebSocket. Those made in one turn share a frame. After a break it reconnects and resumes.

import { Patience, Refused, Unreachable, Wire } from "./calls.js";
import type { Name, WireOptions } from "./calls.js";
import { parseJson, stringifyJson } from "./json.js";
import { OPERATIONS } from "./operations.js";
import type { Claim } from "./operations.js";

const FRAME_BYTES_MAX = 16 << 20;
const KEY_REVOKED = 1008;
const PING = '{"id":"ping","op":"ping"}';

interface Pending {
  name: Name;
  envelope: string;
  sent: boolean;
  timer: ReturnType<typeof setTimeout>;
  resolve(result: unknown): void;
  reject(error: Error): void;
}

export class SocketWire extends Wire {
  onWork: (claims: Claim[]) => void = () => {};
  onEnd: (error: Error) => void = () => {};
  /** Why no more calls can be made. */
  ended?: Error;

  readonly #open: () => WebSocket;
  readonly #pending = new Map<number, Pending>();
  /** The calls that begin every connection, by name: `join`, then `subscribe`. */
  readonly #greeting = new Map<string, string>();
  #socket?: WebSocket;
  #connected = false;
  #reached = false;
  #outage?: Patience;
  #unsent: Pending[] = [];
  #nextId = 1;
  #heartbeatMs = 10_000;
  #heartbeat?: ReturnType<typeof setInterval>;
  #heardAt = 0;

  constructor(url: string, protocols: string[], options: WireOptions) {
    super(options);
    const Socket = options.WebSocket ?? globalThis.WebSocket;
    if (!Socket) throw new TypeError("There is no WebSocket here. Use Node 22, or node --experimental-websocket.");
    this.#open = () => new Socket(url.replace(/^http/, "ws"), protocols);
    this.#dial();
  }

  /** Make this call first on every later connection and, if `now`, on this one. */
  greetWith(name: "join" | "subscribe", args: object, now: boolean): void {
    const envelope = stringifyJson({ id: name, op: name, args });
    this.#greeting.set(name, envelope);
    if (now && this.#connected) this.#write([envelope]);
  }

  end(error: Error): void {
    if (this.ended) return;
    this.ended = error;
    this.#hangUp();
    for (const id of this.#pending.keys()) this.#take(id)?.reject(error);
    this.onEnd(error);
  }

  protected exchange(name: Name, args: object): Promise<unknown> {
    if (this.ended) throw this.ended;
    const id = this.#nextId++;
    const envelope = stringifyJson({ id, op: name, args });
    if (3 * envelope.length > FRAME_BYTES_MAX && new Blob([envelope]).size + 2 > FRAME_BYTES_MAX) {
      throw new Refused({ code: "too_large", status: 413, reason: "The call does not fit in a frame of 16 MiB." });
    }
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => this.#giveUpOn(id), this.timeoutMs(name));
      const call = { name, envelope, sent: false, timer, resolve, reject };
      this.#pending.set(id, call);
      if (this.#unsent.push(call) === 1) queueMicrotask(() => this.#flush());
    });
  }

  #take(id: number): Pending | undefined {
    const call = this.#pending.get(id);
    this.#pending.delete(id);
    clearTimeout(call?.timer);
    return call;
  }

  #giveUpOn(id: number): void {
    const call = this.#take(id);
    call?.reject(new Unreachable(`The town did not answer ${call.name}. It may have taken effect.`));
  }

  #flush(greeting: Iterable<string> = []): void {
    const calls = this.#unsent.splice(0);
    if (!this.#connected) return; // The next connection sends all that is pending.
    for (const call of calls) call.sent = true;
    this.#write([...greeting, ...calls.map((call) => call.envelope)]);
  }

  #write(envelopes: string[]): void {
    const frames: string[][] = [];
    let room = 0;
    for (const envelope of envelopes) {
      const bytesAtMost = 3 * envelope.length + 1;
      if (bytesAtMost > room) {
        frames.push([]);
        room = FRAME_BYTES_MAX - 2;
      }
      frames.at(-1)?.push(envelope);
      room -= bytesAtMost;
    }
    for (const frame of frames) this.#socket?.send(`[${frame.join()}]`);
  }

  #dial(): void {
    const socket = (this.#socket = this.#open());
    this.#heardAt = performance.now();
    this.#beatEvery(this.#heartbeatMs);
    socket.onopen = () => {
      this.#connected = this.#reached = true;
      this.#unsent = [...this.#pending.values()];
      this.#flush([...this.#greeting.values(), PING]);
    };
    socket.onmessage = ({ data }) => {
      this.#heardAt = performance.now();
      for (const envelope of parseJson(data)) if (this.#socket === socket) this.#read(envelope);
    };
    socket.onerror = () => void this.#reconnect();
    socket.onclose = ({ code, reason }) =>
      code === KEY_REVOKED ? this.end(new Refused({ code: "unauthorized", status: 401, reason })) : this.#reconnect();
  }

  #read({ id, result, error, push, claims }: any): void {
    if (push === "work") return this.onWork(claims);
    if (typeof id === "number") {
      const call = this.#take(id);
      return error ? call?.reject(new Refused(error)) : call?.resolve(result);
    }
    // The greeting failed, or the subscription ended. The calls behind it go again on the next connection.
    if (error) return error.status >= 500 ? void this.#reconnect() : this.end(new Refused(error));
    if (id === "ping") this.#outage = undefined;
    if (result.heartbeat_s && 1000 * result.heartbeat_s !== this.#heartbeatMs) this.#beatEvery(1000 * result.heartbeat_s);
  }

  #beatEvery(ms: number): void {
    clearInterval(this.#heartbeat);
    this.#heartbeatMs = ms;
    this.#heartbeat = setInterval(() => {
      if (performance.now() - this.#heardAt > 2 * ms + this.patienceMs) void this.#reconnect();
      else if (this.#connected) this.#write([PING]);
    }, ms);
  }

  async #reconnect(): Promise<void> {
    this.#hangUp();
    for (const [id, call] of this.#pending) if (call.sent && !OPERATIONS[call.name].repeatable) this.#giveUpOn(id);
    this.#outage ??= new Patience(this.patienceMs);
    if (!this.#reached || !(await this.#outage.pause())) {
      this.end(new Unreachable("The town cannot be reached. Check that it is running, and its address."));
    }
    if (!this.ended) this.#dial();
  }

  #hangUp(): void {
    const socket = this.#socket;
    this.#socket = undefined;
    this.#connected = false;
    clearInterval(this.#heartbeat);
    if (!socket) return;
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.onerror = () => {}; // The ws package throws an error that nobody listens for.
    socket.close();
  }
}
