const { request, streams, about, schema, book } = require("./shop.cjs");

async function main() {
  const { ToolLoopAgent, tool } = await import(require.resolve("ai"));
  const { openai } = await import(require.resolve("@ai-sdk/openai"));
  const tools = { book: tool({ description: about.description, inputSchema: schema, execute: book }) };
  const agent = new ToolLoopAgent({ model: openai("gpt-4o"), tools });
  if (!streams) return console.log((await agent.generate({ prompt: request })).text);
  for await (const part of (await agent.stream({ prompt: request })).fullStream) {
    if (part.type === "error") throw part.error;
    if (part.type === "text-delta") process.stdout.write(part.text);
  }
}

main();
