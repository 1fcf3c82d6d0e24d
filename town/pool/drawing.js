// How the viewer draws a pool run: an event's subject is a task, and its detail names the worker.

const fromWorker = (e, label, more) => ({ from: e.detail.agent, to: TOWN, label, ...more });

drawing.townLane = 0;
Object.assign(drawing.shapes, {
  task_won: (e) => ({ from: TOWN, to: e.detail.agent, label: e.subject, opens: "lease" }),
  task_ran: (e) => ({ on: e.detail.agent, label: "ran", amiss: "error" in e.detail }),
  task_completed: (e) => fromWorker(e, "done", { closes: "lease" }),
  task_reopened: (e) => ({ on: TOWN, label: "reopened", closes: "lease", amiss: ["lapsed", "failed"].includes(e.detail.why) }),
  task_failed: () => ({ on: TOWN, label: "failed", closes: "lease" }),
  winner_killed: (e) => ({ on: e.detail.agent, label: "killed", opens: "down" }),
  worker_exited: (e) => ({ on: e.subject, label: "exited", amiss: e.detail.status !== 0 }),
  // Town presents the dead worker's fence in its name.
  stale_fence_presented: () => ({ on: TOWN, label: "stale fence tried", amiss: true }),
  report_ran: (e) => ({ on: e.detail.agent, label: "report" }),
});
