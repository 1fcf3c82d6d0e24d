const { OpenAI } = require("openai");

const client = new OpenAI({ baseURL: "http://model.test/v1", timeout: 2000, maxRetries: 0 });
client.chat.completions
  .create({ model: "small", messages: [{ role: "user", content: process.argv[2] }] })
  .then((reply) => console.log(reply.choices[0].message.content));
