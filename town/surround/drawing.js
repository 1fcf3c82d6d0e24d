// How the viewer draws what a surrounded agent calls: each tool, and the model, has a lane.

const called = (e) => ({ from: e.subject, to: e.detail.to, label: `call ${e.detail.nth}` });

Object.assign(drawing.shapes, {
  model_called: called,
  tool_called: called,
  tool_replayed: (e) => ({ on: e.detail.tool, label: "same key, no effect" }),
  effect_committed: (e) => ({ on: e.detail.tool, label: "took effect" }),
  fault_fired: (e) => ({ on: e.detail.fault?.at ?? e.subject, label: e.detail.fault?.action }),
  agent_killed: (e) => ({ on: e.subject, label: "killed", opens: "down" }),
});
