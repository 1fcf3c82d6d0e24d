// How the viewer draws a Track run: each call goes to the town, which stands between the two parties.

const toTown = (from, label, more) => ({ from, to: TOWN, label, ...more });
const refused = (from, label) => toTown(from, label, { lost: true });

// Each crash and restart, by its position, since every search goes over the events again.
const lives = {};
const noted = (e) => void (lives[e.position] = e);

// Town presents a dead participant's fences in its name.
function staleFence({ position, detail: { participant } }) {
  const last = Object.values(lives).findLast((it) => it.subject === participant && it.position < position);
  const isDead = last?.kind === "participant_crashed";
  return isDead ? { on: TOWN, label: "stale fence tried" } : refused(participant, "stale ack");
}

// "received" only says that the work has begun, so the lease goes on.
function acked({ observer, detail: { status } }) {
  const more = status === "received" ? {} : { closes: "lease", amiss: status !== "processed" };
  return toTown(observer, `ack ${status}`, more);
}

drawing.townLane = 1;
Object.assign(drawing.shapes, {
  participant_joined: (e) => toTown(e.subject, "join", { minor: true }),
  message_accepted: (e) => toTown(e.detail.sender, e.detail.kind),
  replay_returned: (e) => toTown(e.detail.sender, "sent again"),
  identity_reuse_rejected: (e) => refused(e.detail.sender, "id reused"),
  message_claimed: (e, kind) => ({ from: TOWN, to: e.detail.claimant, label: kind, opens: "lease" }),
  lease_renewed: (e) => toTown(e.detail.claimant ?? e.detail.participant, "renew"),
  claim_expired: (e) => ({ on: e.detail.claimant, label: "lease lost", closes: "lease" }),
  ack_recorded: acked,
  ack_dropped: (e) => refused(e.detail.participant, "ack lost"),
  stale_fence_rejected: staleFence,
  grant_permission_denied: (e) => refused(e.subject, e.detail.permission),
  fault_injected: (e) => ({ on: e.subject, label: e.detail.action }),
  participant_crashed: noted,
  participant_restarted: noted,
  participant_exited: (e) => ({ on: e.subject, label: "exited", amiss: e.detail.exit_code !== 0 }),
});
