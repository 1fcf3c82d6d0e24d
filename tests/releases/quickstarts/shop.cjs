// What every quick-start shares: its request, and its one tool, which has a timeout and no retries.
const { z } = require("zod");

exports.request = process.argv[2];
exports.streams = process.argv.includes("--stream");
exports.about = { name: "book", description: "Book an item." };
exports.schema = z.object({ item: z.string() });

exports.book = async ({ item }) => {
  const reply = await fetch(`${process.env.SHOP_URL}/bookings`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ item }),
    signal: AbortSignal.timeout(5000),
  });
  if (!reply.ok) throw new Error(`HTTP ${reply.status}`);
  return reply.text();
};
