// Queueing a pool's tasks, and working through them.

import { isRefused, Refused } from "./calls.js";
import type { AtpClient } from "./client.js";
import { stringifyJson } from "./json.js";
import type { Assignment, NewTask, TaskFunction, Worked } from "./operations.js";

const BATCH_BYTES = (1 << 20) - 2048;
const BATCH_TASKS = 10_000;
const WAIT_S = 25;
const SECRET_NAME = /(key|token|secret|passw(or)?d|passphrase|cred(ential)?|cookie|authorization|dsn|webhook|_(pwd|pat|pass|auth))s?(_|$)/i;
const SETTING_NAME = /_(file|path|dir|name|type|host|port|sock|limit)$|(^|_)max_/i;

export interface WorkOptions {
  /** Returns the task's result. What it throws may have `retry: false`, or `retry_after_s`. */
  handler?: (task: Assignment) => unknown;
  /** How many tasks to have in hand. Default: 1. */
  at_once?: number;
  /** Default: 30. It is renewed while a task is in hand. */
  lease_s?: number;
  /** Wait for new tasks even if all are finished. */
  forever?: boolean;
}

export function* batchesOf(tasks: Array<string | NewTask>, fn: TaskFunction | undefined): Generator<NewTask[]> {
  const bytesOf = (value: unknown) => new TextEncoder().encode(stringifyJson(value)).length + 1;
  const room = BATCH_BYTES - bytesOf(fn ?? null);
  let [batch, size] = [[] as NewTask[], 0];
  for (const given of tasks) {
    const task = typeof given === "string" ? { task_id: given, args: [given] } : given;
    const length = bytesOf(task);
    if (batch.length && (size + length > room || batch.length === BATCH_TASKS)) {
      yield batch;
      [batch, size] = [[], 0];
    }
    batch.push(task);
    size += length;
  }
  if (batch.length) yield batch;
}

export async function workOn(town: AtpClient, pool_id: string, agent: string, options: WorkOptions): Promise<Worked> {
  const { handler, at_once = 1, lease_s = 30, forever = false } = options;
  const total: Worked = { done: 0, failed: 0, finished: true };
  let broken = false;

  async function step(): Promise<Worked> {
    if (!handler) return town.call("work_pool", { pool_id, agent, at_once, lease_s, forever });
    const { task, finished } = await town.nextTask(pool_id, agent, { lease_s, wait_s: WAIT_S, forever });
    const state = task && (await attempt(town, { pool_id, agent, lease_s }, task, handler));
    return { done: Number(state === "done"), failed: Number(state === "failed"), finished };
  }

  async function lane(): Promise<void> {
    try {
      while (!broken) {
        const { done, failed, finished, without_function } = await step();
        total.done += done;
        total.failed += failed;
        if (without_function) Object.assign(total, { finished, without_function });
        if ((finished || without_function) && !forever) return;
      }
    } catch (error) {
      broken = true;
      throw error;
    }
  }

  // A client rides out a restart only once the town has answered it, and a lane's calls are long.
  await town.poolProgress(pool_id);
  await Promise.all(Array.from({ length: handler ? at_once : 1 }, lane));
  return total;
}

async function attempt(
  town: AtpClient,
  { pool_id, agent, lease_s }: { pool_id: string; agent: string; lease_s: number },
  task: Assignment,
  handler: (task: Assignment) => unknown,
): Promise<"done" | "failed" | "lapsed"> {
  const held = { pool_id, task_id: task.task_id, agent, fence: task.fence };
  const renew = () => town.call("renew_task", { ...held, lease_s }).catch(() => {});
  const renewing = setInterval(renew, (1000 * lease_s) / 3);

  async function fail(error: any, mayPass = true): Promise<"failed"> {
    const advice = (error instanceof Refused ? error.fields : error) ?? {};
    const text = redacted(String(error)).slice(0, 2000).replace(/\p{Surrogate}/gu, "?");
    const retry = mayPass && advice.retry !== false;
    await town.call("fail_task", { ...held, error: text, retry, retry_after_s: secondsIn(advice.retry_after_s) });
    return "failed";
  }

  async function run(): Promise<"done" | "failed"> {
    let result: unknown;
    try {
      result = (await handler(task)) ?? null;
      stringifyJson(result); // A result that cannot be sent is the task's failure.
    } catch (error) {
      return fail(error);
    }
    try {
      await town.call("complete_task", { ...held, result });
      return "done";
    } catch (error) {
      if (isRefused(error, "too_large") || isRefused(error, "invalid_json_value")) return fail(error, false);
      throw error;
    }
  }

  try {
    return await run();
  } catch (error) {
    if (isRefused(error, "stale_fence")) return "lapsed";
    throw error;
  } finally {
    clearInterval(renewing);
  }
}

/** A number, or the text of a `Retry-After` header: seconds or a date. */
function secondsIn(given: unknown): number | undefined {
  const text = String(given);
  const seconds = Number.isNaN(Number(text)) ? (Date.parse(text) - Date.now()) / 1000 : Number(text);
  return seconds > 0 ? Math.min(seconds, Number.MAX_SAFE_INTEGER) : undefined;
}

/** Others read a task's error, and an HTTP library's may quote a URL with its key. A browser has no environment. */
function redacted(text: string): string {
  const env: Record<string, string> = (globalThis as any).process?.env ?? {};
  const spellings = Object.entries(env)
    .flatMap(([name, value]) => [
      /:\/\/[^\s/@:]*:([^\s/]+)@/.exec(value)?.[1] ?? "",
      SECRET_NAME.test(name) && !SETTING_NAME.test(name) ? value.trim().replace(/^(bearer|basic) +/i, "") : "",
    ])
    .filter((secret) => secret.length >= 6) // A shorter one occurs in honest words.
    .flatMap((it) => [it, encodeURIComponent(it), encodeURI(it), `${new URLSearchParams({ "": it })}`.slice(1)]);
  return spellings.sort((a, b) => b.length - a.length).reduce((rest, it) => rest.replaceAll(it, "[redacted]"), text);
}
