const { Agent, run, tool } = require("@openai/agents");
const { request, streams, about, schema, book } = require("./shop.cjs");

async function main() {
  const agent = new Agent({ name: "desk", tools: [tool({ ...about, parameters: schema, execute: book })] });
  if (!streams) return console.log((await run(agent, request)).finalOutput);
  const result = await run(agent, request, { stream: true });
  for await (const text of result.toTextStream()) process.stdout.write(text);
  await result.completed;
}

main();
