// Written by sdk/js/generate.py from Town's operation table. Do not edit.

export interface Accepted {
  message_id: string;
  accepted_at: number;
  replay: boolean;
}

export interface Ack {
  message_id: string;
  fence: string;
  /** One of received, processed, rejected, retryable, failed. */
  status: string;
  note?: Record<string, unknown>;
}

export interface AckMany {
  items: Array<Ack>;
}

export interface ActorStatus {
  path: Array<string>;
  state: string;
  restarts: number;
  mailbox: number | null;
}

export interface AddTasks {
  pool_id: string;
  tasks: Array<NewTask>;
  function?: TaskFunction | null;
}

export interface Added {
  added: number;
}

export interface Admitted {
  added: number;
  conflicts: Array<string>;
  unsigned: Array<string>;
  unverifiable: Array<string>;
  expired: Array<string>;
}

export interface AgentContents {
  agent: string;
  functions: Record<string, string>;
  stipulations: Record<string, unknown>;
}

export interface AgentList {
  agents: Array<AgentSummary>;
}

export interface AgentName {
  agent: string;
}

export interface AgentSummary {
  agent: string;
  public_key: string;
  functions: Array<string>;
  facts: number;
  stored_bytes: number;
}

export interface Assignment {
  task_id: string;
  args: Array<unknown>;
  fence: string;
  attempt: number;
  lease_expires_at: number;
  function: TaskFunction | null;
}

export interface AuditAnchor {
  head?: string | null;
}

export interface AuditEntry {
  number: number;
  at: number;
  actor: string;
  action: "key_issued" | "key_revoked";
  detail: Record<string, string>;
  previous: string;
  hash: string;
}

export interface AuditLog {
  entries: Array<AuditEntry>;
}

export interface AuditPage {
  after?: number;
  limit?: number | null;
}

export interface AuditVerdict {
  ok: boolean;
  entries: number;
  head: string;
  problem: string | null;
}

export interface Claim {
  message_id: string;
  kind: string;
  body: Record<string, unknown>;
  from: string;
  attempt: number;
  fence: string;
  lease_expires_at: number;
  duplicate: boolean;
}

export interface ClaimMany {
  limit?: number;
  wait?: number;
  acks?: Array<Ack>;
}

export interface ClaimTask {
  pool_id: string;
  task_id: string;
  agent: string;
  lease_s?: number | null;
}

export interface Claims {
  claims: Array<Claim>;
  refused: Record<string, Record<string, unknown>>;
}

export interface CompleteTask {
  pool_id: string;
  task_id: string;
  agent: string;
  fence?: string | null;
  /** Kept with the task, for others to read. */
  result?: unknown;
}

export interface ConfigurePool {
  pool_id: string;
  attempts?: number | null;
  backoff_s?: number | null;
  backoff_max_s?: number | null;
  ttl_s?: number | null;
}

export interface CreateRun {
  profile: Record<string, unknown>;
  identities?: Record<string, PinnedIdentity> | null;
  subject?: string | null;
}

export interface Deleted {
  deleted: boolean;
}

export interface Dismiss {
  pool_id: string;
  /** An owner's name, as the pool's status lists it. */
  guest: string;
}

export interface Dropped {
  dropped: number;
}

export interface Estimate {
  /** A transcript. */
  transcript: Transcript;
}

export interface Event {
  event_id: string;
  run_id: string;
  at: number;
  observer: string;
  kind: string;
  subject: string;
  detail: Record<string, unknown>;
}

export interface EventId {
  event_id: string;
}

export interface Events {
  events: Array<Event>;
}

export interface FactPage {
  transcript: Transcript;
  next: string | null;
}

export interface FailTask {
  pool_id: string;
  task_id: string;
  agent: string;
  fence: string;
  /** What went wrong. The first 2,000 characters are kept. */
  error: string;
  /** False parks the task at once. */
  retry?: boolean;
  retry_after_s?: number | null;
}

export interface Finding {
  status: "expired" | "invalid" | "ok" | "unsigned" | "untrusted" | "unverifiable";
  reason: string;
  signer_pubkey: string | null;
}

export interface Finished {
  finished: boolean;
}

export interface Forget {
  agent: string;
  functions?: Array<string>;
  stipulations?: Array<string>;
  uris?: Array<string>;
  prefix?: string | null;
}

export interface Heartbeat {
  heartbeat_s: number;
}

export interface Hint {
  hint: boolean;
}

export interface Inherit {
  agent: string;
  /** A transcript. */
  transcript: Transcript;
  policy?: Policy | null;
}

export interface Intent {
  intent_id: string;
  run_id: string;
  at: number;
  actor: string;
  action: string;
  payload: Record<string, unknown>;
}

export interface Intents {
  intents: Array<Intent>;
}

export interface Invalidate {
  pool_id: string;
  uri?: string | null;
  prefix?: string | null;
}

export interface Invitation {
  invitation: string;
  expires_at: number;
}

export interface Invite {
  pool_id: string;
  /** How long it can be used to join. */
  valid_s?: number;
}

export interface IssueKey {
  owner: string;
  role?: "admin" | "agent" | "auditor";
}

export interface IssuedKey {
  key_id: string;
  prefix: string;
  owner: string;
  role: "admin" | "agent" | "auditor";
  created_at: number;
  revoked_at: number | null;
  key: string;
}

export interface Join {
  name: string;
  token?: string | null;
  grant?: Record<string, unknown> | null;
  grant_signature?: string;
  session_proof?: string;
}

export interface JoinPool {
  pool_id: string;
  invitation: string;
}

export interface Joined {
  session: string;
  participant_id: string;
  run: RunInfo;
}

export interface KeyInfo {
  key_id: string;
  prefix: string;
  owner: string;
  role: "admin" | "agent" | "auditor";
  created_at: number;
  revoked_at: number | null;
}

export interface KeyList {
  keys: Array<KeyInfo>;
}

export interface KeyName {
  /** The key's id or its prefix. */
  key_id: string;
}

export interface ListPools {
  limit?: number;
  after?: string | null;
}

export interface LiveRun {
  run_id: string;
  profile: string;
  participants: Array<string>;
  events: number;
  waiting: number;
  leased: number;
  parked: number;
}

export interface Membership {
  owner: string;
  guests: Array<string>;
}

export interface Merge {
  pool_id: string;
  /** A transcript. */
  transcript: Transcript;
  policy?: Policy | null;
}

export interface NewEvent {
  observer: string;
  kind: string;
  subject: string;
  detail?: Record<string, unknown>;
}

export interface NewTask {
  task_id: string;
  args?: Array<unknown>;
}

export interface Next {
  task: Assignment | null;
  finished: boolean;
}

export interface NextTask {
  pool_id: string;
  agent: string;
  lease_s?: number;
  /** How long to wait if no task is open. */
  wait_s?: number;
  /** Wait for new tasks even if all are finished. */
  forever?: boolean;
}

export interface Notify {
  wait?: number;
}

export interface Page {
  after?: number;
  limit?: number | null;
}

export interface ParkedMessage {
  message_id: string;
  to: string;
  kind: string;
  attempts: number;
}

export interface ParkedMessages {
  parked: Array<ParkedMessage>;
}

export interface Participant {
  name: string;
  role: string;
  capabilities: Array<string>;
}

export interface PinnedIdentity {
  agent_id: string;
  controller_public: string;
}

export interface Policy {
  require_signed?: boolean;
  signers?: Array<string> | null;
  quorum?: number;
}

export interface PoolList {
  pools: Array<PoolSummary>;
  next: string | null;
}

export interface PoolName {
  pool_id: string;
}

export interface PoolSettings {
  attempts: number;
  backoff_s: number;
  backoff_max_s: number;
  ttl_s: number | null;
}

export interface PoolStatus {
  tasks: Record<string, TaskStatus>;
  facts: number;
  settings: PoolSettings;
  owner: string | null;
  guests: Array<string>;
  next: number | null;
}

export interface PoolSummary {
  pool_id: string;
  stored_bytes: number;
}

export interface Progress {
  total: number;
  open: number;
  claimed: number;
  waiting: number;
  parked: number;
  done: number;
  finished: boolean;
  changes: number;
}

export interface ReadFacts {
  pool_id: string;
  limit?: number;
  after?: string | null;
}

export interface ReadPool {
  pool_id: string;
  state?: "claimed" | "done" | "open" | "parked" | "waiting" | null;
  limit?: number | null;
  /** The `next` of the page before. */
  after?: number;
}

export interface Recorded {
  recorded: boolean;
}

export interface Refusals {
  refused: Record<string, Record<string, unknown>>;
}

export interface ReleaseTask {
  pool_id: string;
  task_id: string;
  agent: string;
  fence?: string | null;
}

export interface Renew {
  message_id: string;
  fence: string;
}

export interface RenewTask {
  pool_id: string;
  task_id: string;
  agent: string;
  fence: string;
  lease_s: number;
}

export interface Renewed {
  lease_expires_at: number;
}

export interface Requeue {
  message_id: string;
}

export interface Retried {
  retried: number;
}

export interface RetryTasks {
  pool_id: string;
  task_ids?: Array<string> | null;
}

export interface RunCreated {
  run_id: string;
  join_tokens: Record<string, string>;
}

export interface RunInfo {
  run_id: string;
  task: Record<string, unknown>;
  roles: Record<string, string>;
  lease_seconds: number;
}

export interface RunTask {
  fn_name: string;
  agent?: string;
  /** A label, which the answer repeats. */
  task_id?: string;
  args?: Array<unknown>;
  source?: string | null;
  /** For a model: the parameters' names. */
  arg_names?: Array<string>;
  kind?: string | null;
  description?: string | null;
  pool_id?: string | null;
  timeout_s?: number | null;
  ttl_s?: number | null;
  /** With a pool: use none of the agent's facts, and leave it none. */
  isolated?: boolean;
}

export interface Savings {
  atl_tokens: number;
  prose_tokens: number;
  saved_tokens: number;
  saved_percent: number;
  estimate: boolean;
  method: string;
}

export interface Send {
  message_id: string;
  to: string;
  kind: string;
  body: Record<string, unknown>;
}

export interface SendMany {
  items: Array<Send>;
}

export interface Signature {
  alg: "ed25519";
  signer_pubkey: string;
  signature: string;
  signed_at: number | number;
  canon?: string | null;
  expires_at?: number | number | null;
}

export interface Status {
  version: string;
  store: string;
  uptime_s: number;
  draining: boolean;
  calls: number;
  connections: number;
  agents: number;
  tasks_running: number;
  crashes: number;
  actor_count: number;
  actors: Array<ActorStatus>;
  run_count: number;
  runs: Array<LiveRun>;
}

export interface StatusQuery {
  /** The most actors, and runs, to list. */
  limit?: number;
}

export interface Subscribe {
  consumer: string;
  window?: number;
}

export interface TaskClaim {
  won: boolean;
  holder: string;
  done: boolean;
  fence: string | null;
  lease_expires_at: number | null;
  parked: boolean;
  retry_at: number | null;
}

export interface TaskFunction {
  fn_name: string;
  source?: string | null;
  agent?: string | null;
  arg_names?: Array<string>;
  kind?: string | null;
  description?: string | null;
  timeout_s?: number | null;
  ttl_s?: number | null;
}

export interface TaskResult {
  task_id: string;
  value: unknown;
  conf: number | "x";
  llm_calls: number;
  input_tokens: number;
  output_tokens: number;
  fetches: number;
  reused: Array<string>;
  authored_atl: string | null;
}

export interface TaskStatus {
  state: "claimed" | "done" | "open" | "parked" | "waiting";
  holder: string | null;
  claims: number;
  lease_expires_at: number | null;
  result: unknown;
  failures: number;
  error: string | null;
  retry_at: number | null;
}

export interface Transcript {
  exhibits: Record<string, unknown>;
  stipulations: Record<string, Record<string, unknown>>;
  lines: Array<string>;
  atp_version?: string;
  signatures?: Record<string, Signature>;
  stipulation_signatures?: Record<string, Signature>;
  cosignatures?: Record<string, Record<string, Array<Signature>>>;
}

export interface Usage {
  tasks: number;
  failed_tasks: number;
  authored_tasks: number;
  llm_calls: number;
  input_tokens: number;
  output_tokens: number;
  fetches: number;
  estimated_tokens_saved: number;
  agents: number;
  pools: number;
  stored_bytes: number;
  savings_method: string;
}

export interface Verify {
  /** A transcript. */
  transcript: Transcript;
  policy?: Policy | null;
}

export interface WatchPool {
  pool_id: string;
  seen?: number | null;
  wait_s?: number;
}

export interface WorkPool {
  pool_id: string;
  /** Who holds the tasks, and signs their facts. */
  agent: string;
  /** How many tasks to have in hand. */
  at_once?: number;
  lease_s?: number;
  /** How long to go on taking tasks. */
  for_s?: number;
  /** Wait for new tasks even if all are finished. */
  forever?: boolean;
}

export interface Worked {
  done: number;
  failed: number;
  finished: boolean;
  /** If only tasks with no function are left, how many. The town cannot run them. */
  without_function?: number;
}

export interface Operations {
  /** Enter a run. Joining again gives the same session. */
  join: { request: Join; response: Joined };
  /** List everyone in the run, with role and capabilities. */
  participants: { request: Record<string, never>; response: Array<Participant> };
  /** Put a message in another participant's inbox. The same id with the same content is a replay. */
  send: { request: Send; response: Accepted };
  /** Wait for a hint that work has come. Hints can be lost, so claim afterwards whatever the answer. */
  notify: { request: Notify; response: Hint };
  /** Take the oldest waiting message under a lease. With no work there is no result. */
  claim: { request: Record<string, never>; response: Claim | null };
  /** Start a live lease's time afresh. The fence stays the same. */
  renew: { request: Renew; response: Renewed };
  /** Say what became of a claimed message. `received` keeps the lease, `retryable` requeues the message, and `processed`, `rejected` and `failed` are final. */
  ack: { request: Ack; response: Recorded };
  /** Send several messages, in order. Each succeeds or is refused alone. */
  send_many: { request: SendMany; response: Refusals };
  /** Acknowledge several messages, in order. Each succeeds or is refused alone. */
  ack_many: { request: AckMany; response: Refusals };
  /** Acknowledge the last batch, and take the oldest waiting messages under a lease. */
  claim_many: { request: ClaimMany; response: Claims };
  /** Have the town claim work for this connection, and push it as it comes. */
  subscribe: { request: Subscribe; response: Heartbeat };
  /** Keep the connection open, and have the town look for work whose wake-up was lost. */
  ping: { request: Record<string, never>; response: Heartbeat };
  /** Create a run from a profile, with a join token for each participant. */
  create_run: { request: CreateRun; response: RunCreated };
  /** Read what happened in a run. */
  events: { request: Page; response: Events };
  /** Read what a run's participants asked for. */
  intents: { request: Page; response: Intents };
  /** Record something that was seen from outside the coordinator. */
  add_event: { request: NewEvent; response: EventId };
  /** List the messages that used up their attempts. */
  parked: { request: Record<string, never>; response: ParkedMessages };
  /** Give a parked message a fresh set of attempts. */
  requeue: { request: Requeue; response: Recorded };
  /** End a run. Its events and intents stay readable. */
  finish: { request: Record<string, never>; response: Finished };
  /** Call a function on an agent. If the agent does not know it and no source is sent, a model writes it, once. */
  run_task: { request: RunTask; response: TaskResult };
  /** Read the facts that an agent holds, with their signatures. */
  export_transcript: { request: AgentName; response: Transcript };
  /** Give an agent a transcript's facts. It keeps those that it has. One bad signature refuses them all. */
  import_transcript: { request: Inherit; response: Admitted };
  /** List this key's agents. */
  list_agents: { request: Record<string, never>; response: AgentList };
  /** Read the source of an agent's functions, and its stipulations. */
  read_agent: { request: AgentName; response: AgentContents };
  /** Drop some of an agent's functions, stipulations or exhibits. Each is made again when it is next needed. */
  forget: { request: Forget; response: Dropped };
  /** Forget an agent's functions, facts and signing key, and free their quota. */
  delete_agent: { request: AgentName; response: Deleted };
  /** Ask for a task in a pool. However many ask, one wins. */
  claim_task: { request: ClaimTask; response: TaskClaim };
  /** Start a live claim's lease afresh. The fence stays the same. */
  renew_task: { request: RenewTask; response: TaskStatus };
  /** Give up a claim, so that another agent can win the task. */
  release_task: { request: ReleaseTask; response: TaskStatus };
  /** Mark a task done. Only its holder can, and done is final. */
  complete_task: { request: CompleteTask; response: TaskStatus };
  /** Add a transcript's facts to a pool. The first writer of each fact wins. */
  merge_transcript: { request: Merge; response: Admitted };
  /** Read all of a pool's facts. */
  pool_transcript: { request: PoolName; response: Transcript };
  /** Read a pool's tasks, with their holders, results and errors. */
  pool_status: { request: ReadPool; response: PoolStatus };
  /** Delete a pool of this key's owner, and free every writer's quota. */
  delete_pool: { request: PoolName; response: Deleted };
  /** Estimate how many fewer tokens a transcript's facts take as ATL than as prose. */
  savings: { request: Estimate; response: Savings };
  /** Check who signed each fact. `ok` means attributable and unchanged, not true. */
  verify_transcript: { request: Verify; response: Record<string, Finding> };
  /** Read all that this key has used. */
  usage: { request: Record<string, never>; response: Usage };
  /** Queue tasks in a pool. One that is there already keeps its state, and is never done twice. */
  add_tasks: { request: AddTasks; response: Added };
  /** Claim the task that has been open longest, waiting for one if asked to. */
  next_task: { request: NextTask; response: Next };
  /** Say that a claimed task failed. It is offered again after a backoff, or parked. */
  fail_task: { request: FailTask; response: TaskStatus };
  /** Open parked tasks again, with all of their attempts. */
  retry_tasks: { request: RetryTasks; response: Retried };
  /** Have the town claim, run and complete a pool's ATL tasks for a while. Call it until `finished`, or until `without_function` counts tasks that it cannot run: add those again with a function, or do them yourself. */
  work_pool: { request: WorkPool; response: Worked };
  /** Count a pool's tasks by state, now or after the next change. */
  pool_progress: { request: WatchPool; response: Progress };
  /** Read a page of a pool's facts. */
  pool_facts: { request: ReadFacts; response: FactPage };
  /** List the pools that any key of this owner has started, joined or written to. */
  list_pools: { request: ListPools; response: PoolList };
  /** Set how a pool retries its tasks, and how long its facts live. */
  configure_pool: { request: ConfigurePool; response: PoolSettings };
  /** Drop facts from a pool, so that they are fetched again. */
  invalidate: { request: Invalidate; response: Dropped };
  /** Make an invitation, with which another owner can join this owner's pool. */
  invite: { request: Invite; response: Invitation };
  /** Present an invitation. Every key of this owner can then use the pool. */
  join_pool: { request: JoinPool; response: Membership };
  /** Put a guest out of this owner's pool, and void the pool's invitations. */
  dismiss: { request: Dismiss; response: Membership };
  /** Make an API key. It is shown this once. */
  issue_key: { request: IssueKey; response: IssuedKey };
  /** List every key, by id and prefix. */
  list_keys: { request: Record<string, never>; response: KeyList };
  /** Revoke a key. Once this answers, no node accepts the key. Its WebSockets are closed. */
  revoke_key: { request: KeyName; response: KeyInfo };
  /** Read who issued and revoked keys, oldest first. */
  audit: { request: AuditPage; response: AuditLog };
  /** Read the audit log afresh from the store, and check its hash chain. */
  verify_audit: { request: AuditAnchor; response: AuditVerdict };
  /** Read this node's supervision tree, mailbox depths, restarts, live runs and counts. */
  status: { request: StatusQuery; response: Status };
}

export type RefusalCode =
  | "bad_frame"
  | "bad_payment"
  | "unauthorized"
  | "payment_required"
  | "join_refused"
  | "grant_required"
  | "grant_permission_denied"
  | "forbidden"
  | "not_invited"
  | "quota_exceeded"
  | "unknown_agent"
  | "unknown_key"
  | "unknown_run"
  | "unknown_operation"
  | "not_parked"
  | "identity_reuse"
  | "stale_fence"
  | "not_claimed"
  | "not_holder"
  | "task_reused"
  | "payment_reused"
  | "run_finished"
  | "too_large"
  | "invalid_request"
  | "invalid_json_value"
  | "unknown_status"
  | "unknown_recipient"
  | "task_failed"
  | "invalid_transcript"
  | "transcript_refused"
  | "rate_limited"
  | "spend_cap_reached"
  | "internal_error"
  | "model_failed"
  | "facilitator_failed"
  | "settlement_pending"
  | "ack_lost"
  | "unavailable"
  | "deadline_exceeded";

/** After one of these, the same call may succeed. */
export const PASSING_REFUSALS: ReadonlyArray<RefusalCode> = ["rate_limited", "facilitator_failed", "settlement_pending", "ack_lost", "unavailable"];

export const OPERATIONS = {
  join: {"route": {"method": "POST", "path": "/runs/{run_id}/join", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  participants: {"route": {"method": "GET", "path": "/runs/{run_id}/participants", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  send: {"route": {"method": "POST", "path": "/runs/{run_id}/messages", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  notify: {"route": {"method": "GET", "path": "/runs/{run_id}/inbox/notify", "body": false}, "socket": true, "repeatable": true, "deadlineS": 40.0},
  claim: {"route": {"method": "POST", "path": "/runs/{run_id}/inbox/claim", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  renew: {"route": {"method": "POST", "path": "/runs/{run_id}/inbox/renew", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  ack: {"route": {"method": "POST", "path": "/runs/{run_id}/inbox/ack", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  send_many: {"route": {"method": "POST", "path": "/runs/{run_id}/messages/many", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  ack_many: {"route": {"method": "POST", "path": "/runs/{run_id}/inbox/ack/many", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  claim_many: {"route": {"method": "POST", "path": "/runs/{run_id}/inbox/claim/many", "body": true}, "socket": false, "repeatable": true, "deadlineS": 40.0},
  subscribe: {"route": null, "socket": true, "repeatable": true, "deadlineS": 30.0},
  ping: {"route": null, "socket": true, "repeatable": true, "deadlineS": 30.0},
  create_run: {"route": {"method": "POST", "path": "/runs", "body": true}, "socket": false, "repeatable": false, "deadlineS": 30.0},
  events: {"route": {"method": "GET", "path": "/runs/{run_id}/events", "body": false}, "socket": false, "repeatable": true, "deadlineS": 300},
  intents: {"route": {"method": "GET", "path": "/runs/{run_id}/intents", "body": false}, "socket": false, "repeatable": true, "deadlineS": 300},
  add_event: {"route": {"method": "POST", "path": "/runs/{run_id}/events", "body": true}, "socket": false, "repeatable": false, "deadlineS": 30.0},
  parked: {"route": {"method": "GET", "path": "/runs/{run_id}/parked", "body": false}, "socket": false, "repeatable": true, "deadlineS": 30.0},
  requeue: {"route": {"method": "POST", "path": "/runs/{run_id}/parked/requeue", "body": true}, "socket": false, "repeatable": false, "deadlineS": 30.0},
  finish: {"route": {"method": "POST", "path": "/runs/{run_id}/finish", "body": true}, "socket": false, "repeatable": true, "deadlineS": 30.0},
  run_task: {"route": {"method": "POST", "path": "/v1/tasks/run", "body": true}, "socket": true, "repeatable": true, "deadlineS": 330.0},
  export_transcript: {"route": {"method": "GET", "path": "/v1/agents/{agent}/transcript", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  import_transcript: {"route": {"method": "POST", "path": "/v1/agents/inherit", "body": true}, "socket": true, "repeatable": true, "deadlineS": 120},
  list_agents: {"route": {"method": "GET", "path": "/v1/agents", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  read_agent: {"route": {"method": "GET", "path": "/v1/agents/{agent}", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  forget: {"route": {"method": "POST", "path": "/v1/agents/forget", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  delete_agent: {"route": {"method": "DELETE", "path": "/v1/agents/{agent}", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  claim_task: {"route": {"method": "POST", "path": "/v1/tasks/claim", "body": true}, "socket": true, "repeatable": false, "deadlineS": 30.0},
  renew_task: {"route": {"method": "POST", "path": "/v1/tasks/renew", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  release_task: {"route": {"method": "POST", "path": "/v1/tasks/release", "body": true}, "socket": true, "repeatable": false, "deadlineS": 30.0},
  complete_task: {"route": {"method": "POST", "path": "/v1/tasks/complete", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  merge_transcript: {"route": {"method": "POST", "path": "/v1/transcripts/merge", "body": true}, "socket": true, "repeatable": true, "deadlineS": 120},
  pool_transcript: {"route": {"method": "GET", "path": "/v1/transcripts/{pool_id}", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  pool_status: {"route": {"method": "GET", "path": "/v1/pools/{pool_id}", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  delete_pool: {"route": {"method": "DELETE", "path": "/v1/pools/{pool_id}", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  savings: {"route": {"method": "POST", "path": "/v1/savings", "body": true}, "socket": true, "repeatable": true, "deadlineS": 120},
  verify_transcript: {"route": {"method": "POST", "path": "/v1/transcripts/verify", "body": true}, "socket": true, "repeatable": true, "deadlineS": 120},
  usage: {"route": {"method": "GET", "path": "/v1/usage", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  add_tasks: {"route": {"method": "POST", "path": "/v1/tasks/add", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  next_task: {"route": {"method": "POST", "path": "/v1/tasks/next", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  fail_task: {"route": {"method": "POST", "path": "/v1/tasks/fail", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  retry_tasks: {"route": {"method": "POST", "path": "/v1/tasks/retry", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  work_pool: {"route": {"method": "POST", "path": "/v1/tasks/work", "body": true}, "socket": true, "repeatable": true, "deadlineS": 355.0},
  pool_progress: {"route": {"method": "GET", "path": "/v1/pools/{pool_id}/progress", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  pool_facts: {"route": {"method": "GET", "path": "/v1/pools/{pool_id}/facts", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  list_pools: {"route": {"method": "GET", "path": "/v1/pools", "body": false}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  configure_pool: {"route": {"method": "POST", "path": "/v1/pools/configure", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  invalidate: {"route": {"method": "POST", "path": "/v1/pools/invalidate", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  invite: {"route": {"method": "POST", "path": "/v1/pools/invite", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  join_pool: {"route": {"method": "POST", "path": "/v1/pools/join", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  dismiss: {"route": {"method": "POST", "path": "/v1/pools/dismiss", "body": true}, "socket": true, "repeatable": true, "deadlineS": 30.0},
  issue_key: {"route": {"method": "POST", "path": "/v1/admin/keys", "body": true}, "socket": false, "repeatable": false, "deadlineS": 30.0},
  list_keys: {"route": {"method": "GET", "path": "/v1/admin/keys", "body": false}, "socket": false, "repeatable": true, "deadlineS": 30.0},
  revoke_key: {"route": {"method": "DELETE", "path": "/v1/admin/keys/{key_id}", "body": false}, "socket": false, "repeatable": true, "deadlineS": 30.0},
  audit: {"route": {"method": "GET", "path": "/v1/admin/audit", "body": false}, "socket": false, "repeatable": true, "deadlineS": 30.0},
  verify_audit: {"route": {"method": "GET", "path": "/v1/admin/audit/verify", "body": false}, "socket": false, "repeatable": true, "deadlineS": 30.0},
  status: {"route": {"method": "GET", "path": "/v1/admin/status", "body": false}, "socket": false, "repeatable": true, "deadlineS": 30.0},
} as const;
