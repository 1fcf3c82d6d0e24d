const { Anthropic } = require("@anthropic-ai/sdk");

const client = new Anthropic({ baseURL: "http://model.test", timeout: 2000, maxRetries: 0 });
const messages = [{ role: "user", content: process.argv[2] }];
client.messages.stream({ model: "small", max_tokens: 100, messages }).finalText().then(console.log);
