export { joinRun, ticketFrom } from "./agent.js";
export type { Handler, Outcome, Seat, ServeOptions, Ticket } from "./agent.js";
export { Refused, Unreachable } from "./calls.js";
export type { WireOptions } from "./calls.js";
export { AtpClient } from "./client.js";
export type { ClientOptions } from "./client.js";
export { parseJson, stringifyJson } from "./json.js";
export type { WorkOptions } from "./pools.js";
export type * from "./operations.js";
