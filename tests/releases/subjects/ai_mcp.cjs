// The AI SDK's MCP client, whose author has given the listing a timeout.
async function main() {
  const { createMCPClient } = await import(require.resolve("@ai-sdk/mcp"));
  const client = await createMCPClient({
    transport: { type: "http", url: "http://stock.test/mcp" },
    initializationOptions: { timeout: 2000 },
  });
  const { tools } = await client.listTools({ options: { timeout: 2000 } });
  console.log(tools.map((tool) => tool.name).join(" "));
  await client.close();
}

main();
