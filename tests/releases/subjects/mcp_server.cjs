// A server on the official MCP SDK, with a transport for each session.
const { randomUUID } = require("node:crypto");
const { createServer } = require("node:http");
const { setTimeout: sleep } = require("node:timers/promises");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { z } = require("zod");

const sessions = new Map();

async function newSession() {
  const server = new McpServer({ name: "stock", version: "1" });
  server.registerTool("stock", { inputSchema: { item: z.string() } }, async ({ item }) => {
    await sleep(600);
    return { content: [{ type: "text", text: `7 of ${item} in stock` }] };
  });
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await server.connect(transport);
  return transport;
}

const http = createServer(async (request, response) => {
  const transport = sessions.get(request.headers["mcp-session-id"]) ?? (await newSession());
  await transport.handleRequest(request, response);
});
http.listen(0, "127.0.0.1", () => console.log(`listening on http://127.0.0.1:${http.address().port}`));
