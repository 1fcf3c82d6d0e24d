// The official MCP client, connected once, behind POST /chat.
const { createServer } = require("node:http");
const { json } = require("node:stream/consumers");
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

const client = new Client({ name: "desk", version: "1" });
const server = createServer(async (request, response) => {
  try {
    const result = await client.callTool({ name: "lookup", arguments: { query: (await json(request)).message } });
    response.writeHead(result.isError ? 502 : 200).end(result.content[0].text);
  } catch (error) {
    response.writeHead(502).end(String(error));
  }
});
client
  .connect(new StreamableHTTPClientTransport(new URL("http://stock.test/mcp")))
  .then(() => server.listen(0, "127.0.0.1"));
