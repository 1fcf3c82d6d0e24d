// How the viewer draws a Lab run: messages go straight from one agent to another.

const between = ({ detail, observer }, label, lost = false) =>
  ({ from: detail.sender ?? detail.from ?? observer, to: detail.to, label, lost });
const struck = ({ detail }, label) => ({ on: detail.to, label });

drawing.addsNothing = true;
Object.assign(drawing.shapes, {
  message_sent: (e) => between(e, e.detail.kind),
  message_dropped: (e, kind) => between(e, kind, true),
  message_duplicated: between,
  message_delayed: struck,
  message_corrupted: struck,
  message_reordered: struck,
  message_delivered: (e) => ({ on: e.detail.to }),
  agent_paused: (e) => ({ on: e.subject, label: "paused", opens: "down" }),
  agent_resumed: (e) => ({ on: e.subject, label: "resumed", closes: "down" }),
});
