const { createAgent, tool } = require("langchain");
const { request, streams, about, schema, book } = require("./shop.cjs");

async function main() {
  const agent = createAgent({ model: "openai:gpt-4o", tools: [tool(book, { ...about, schema })] });
  const question = { messages: [{ role: "user", content: request }] };
  if (!streams) return console.log((await agent.invoke(question)).messages.at(-1).text);
  for await (const [chunk] of await agent.stream(question, { streamMode: "messages" })) {
    if (chunk.type === "ai") process.stdout.write(chunk.text);
  }
}

main();
