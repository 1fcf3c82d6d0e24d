// What clients.py does, with each vendor's Node SDK and with Vercel's providers.
const { OpenAI } = require("openai");
const { zodResponseFormat, zodTextFormat } = require("openai/helpers/zod");
const { Anthropic } = require("@anthropic-ai/sdk");
const { zodOutputFormat } = require("@anthropic-ai/sdk/helpers/zod");
const { GoogleGenAI } = require("@google/genai");
const ai = require("ai");
const { createOpenAI } = require("@ai-sdk/openai");
const { createAnthropic } = require("@ai-sdk/anthropic");
const { createGoogleGenerativeAI } = require("@ai-sdk/google");
const { z } = require("zod");

const url = process.argv[2];
const SYSTEM = "Be brief.";
const CITY = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const WEATHER = { name: "weather", description: "Today's." };
const Heard = z.object({ heard: z.string() });
const REFUSALS = ["invalid", "unauthorized", "rate_limit", "server", "context_overflow"];
const model = "m";
const apiKey = "none";

const gpt = new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });
const claude = new Anthropic({ baseURL: url, apiKey, maxRetries: 0 });
const google = new GoogleGenAI({ apiKey, httpOptions: { baseUrl: url } });

const user = (content) => ({ role: "user", content });

async function all(iterable) {
  const items = [];
  for await (const item of await iterable) items.push(item);
  return items;
}

function completions(stream) {
  const sdk = gpt.chat.completions;
  const messages = [{ role: "developer", content: SYSTEM }];
  return {
    async ask(text) {
      if (text) messages.push(user(text));
      const options = {
        model,
        messages,
        tools: [{ type: "function", function: { ...WEATHER, parameters: CITY } }],
      };
      const { choices, usage } = await (stream
        ? sdk.stream({ ...options, stream_options: { include_usage: true } }).finalChatCompletion()
        : sdk.create(options));
      const [{ message, finish_reason }] = choices;
      const calls = message.tool_calls ?? [];
      messages.push(
        message,
        ...calls.map((call) => ({ role: "tool", tool_call_id: call.id, content: "sunny" })),
      );
      const written = calls.map((call) => [call.function.name, call.function.arguments]);
      return [message.content, written, finish_reason, usage.prompt_tokens, usage.completion_tokens];
    },
    async structured() {
      const options = {
        model,
        messages: [user("describe")],
        response_format: zodResponseFormat(Heard, "heard"),
      };
      const { choices } = await (stream ? sdk.stream(options).finalChatCompletion() : sdk.parse(options));
      return choices[0].message.parsed.heard;
    },
  };
}

function responses(stream) {
  const sdk = gpt.responses;
  const input = [];
  return {
    async ask(text) {
      if (text) input.push(user(text));
      const options = {
        model,
        instructions: SYSTEM,
        input,
        tools: [{ type: "function", ...WEATHER, parameters: CITY }],
      };
      const { output, output_text, status, usage } = await (stream
        ? sdk.stream(options).finalResponse()
        : sdk.create(options));
      const calls = output.filter((item) => item.type === "function_call");
      input.push(
        ...output,
        ...calls.map(({ call_id }) => ({ type: "function_call_output", call_id, output: "sunny" })),
      );
      return [
        output_text,
        calls.map((call) => [call.name, call.arguments]),
        status,
        usage.input_tokens,
        usage.output_tokens,
      ];
    },
    async structured() {
      const options = { model, input: "describe", text: { format: zodTextFormat(Heard, "heard") } };
      return (await (stream ? sdk.stream(options).finalResponse() : sdk.parse(options))).output_parsed.heard;
    },
  };
}

function messages(stream) {
  const history = [];
  const send = (whole, options) => {
    const request = { model, max_tokens: 99, ...options };
    return stream ? claude.messages.stream(request).finalMessage() : claude.messages[whole](request);
  };
  return {
    async ask(text) {
      if (text) history.push(user(text));
      const tools = [{ ...WEATHER, input_schema: CITY }];
      const { content, stop_reason, usage } = await send("create", {
        system: SYSTEM,
        messages: history,
        tools,
      });
      const calls = content.filter((block) => block.type === "tool_use");
      const results = calls.map((call) => ({ type: "tool_result", tool_use_id: call.id, content: "sunny" }));
      history.push({ role: "assistant", content }, user(results));
      const written = calls.map((call) => [call.name, JSON.stringify(call.input)]);
      return [
        content.map((block) => block.text).join(""),
        written,
        stop_reason,
        usage.input_tokens,
        usage.output_tokens,
      ];
    },
    async structured() {
      const options = { messages: [user("describe")], output_config: { format: zodOutputFormat(Heard) } };
      return (await send("parse", options)).parsed_output.heard;
    },
  };
}

function gemini(stream) {
  const tools = [{ functionDeclarations: [{ ...WEATHER, parameters: CITY }] }];
  const chat = google.chats.create({ model, config: { systemInstruction: SYSTEM, tools } });
  const send = async (options) =>
    stream ? all(chat.sendMessageStream(options)) : [await chat.sendMessage(options)];
  const textOf = (chunks) =>
    chunks
      .flatMap((it) => it.candidates[0].content?.parts ?? [])
      .map((it) => it.text)
      .join("");
  let results;
  return {
    async ask(text) {
      const chunks = await send({ message: text ?? results });
      const calls = chunks.flatMap((chunk) => chunk.functionCalls ?? []);
      results = calls.map(({ id, name }) => ({
        functionResponse: { id, name, response: { output: "sunny" } },
      }));
      const { candidates, usageMetadata: usage } = chunks.at(-1);
      const written = calls.map((call) => [call.name, JSON.stringify(call.args)]);
      return [
        textOf(chunks),
        written,
        candidates[0].finishReason,
        usage.promptTokenCount,
        usage.candidatesTokenCount,
      ];
    },
    async structured() {
      const config = { responseMimeType: "application/json", responseJsonSchema: z.toJSONSchema(Heard) };
      return JSON.parse(textOf(await send({ message: "describe", config }))).heard;
    },
  };
}

// This one keeps the history itself, where clients.py leaves it to the server.
function interactions(stream) {
  const input = [];
  async function send(options) {
    const made = await google.interactions.create(
      { model, stream, store: false, ...options },
      { maxRetries: 0 },
    );
    if (!stream) return made;
    const events = await all(made);
    const steps = events
      .filter((event) => event.step)
      .map(({ step, index }) => {
        const deltas = events.filter((event) => event.index === index && event.delta);
        const text = deltas.map(({ delta }) => delta.text ?? delta.arguments).join("");
        return step.name
          ? { ...step, arguments: JSON.parse(text) }
          : { ...step, content: [{ type: "text", text }] };
      });
    return { ...events.at(-1).interaction, steps, output_text: steps[0].content?.[0].text };
  }
  return {
    async ask(text) {
      if (text) input.push({ type: "user_input", content: [{ type: "text", text }] });
      const tools = [{ type: "function", ...WEATHER, parameters: CITY }];
      const { output_text, steps, status, usage } = await send({ input, system_instruction: SYSTEM, tools });
      const calls = steps.filter((step) => step.type === "function_call");
      input.push(
        ...steps,
        ...calls.map(({ id }) => ({ type: "function_result", call_id: id, result: { sky: "sunny" } })),
      );
      const written = calls.map((call) => [call.name, JSON.stringify(call.arguments)]);
      return [output_text, written, status, usage.total_input_tokens, usage.total_output_tokens];
    },
    async structured() {
      const response_format = { type: "text", mime_type: "application/json", schema: z.toJSONSchema(Heard) };
      return JSON.parse((await send({ input: "describe", response_format })).output_text).heard;
    },
  };
}

async function use(api, stream) {
  const seen = {};
  for (const text of ["greet", "nothing", "ramble", "break"]) seen[text] = await api(stream).ask(text);
  const loop = api(stream);
  seen.call = await loop.ask("call");
  seen.results = await loop.ask();
  seen.structured = await api(stream).structured();
  for (const why of REFUSALS) {
    await api(stream)
      .ask(`refuse ${why}`)
      .catch((error) => {
        seen[why] = [error.constructor.name, error.status, error.message];
      });
  }
  return seen;
}

async function memory() {
  const first = await gpt.responses.create({ model, input: "greet" });
  const chained = await gpt.responses.create({ model, input: "describe", previous_response_id: first.id });
  const { id } = await gpt.conversations.create({ items: [user("before")], metadata: { topic: "x" } });
  await gpt.responses.create({ model, input: "greet", conversation: id });
  await gpt.conversations.items.create(id, { items: [user("between")] });
  const continued = await gpt.responses.create({ model, input: "describe", conversation: { id } });
  const items = await all(gpt.conversations.items.list(id, { limit: 2, order: "asc" }));
  await gpt.conversations.items.delete(items[0].id, { conversation_id: id });
  const seen = {
    chained: chained.output_text,
    continued: continued.output_text,
    retrieved: (await gpt.responses.stream({ response_id: first.id }).finalResponse()).output_text,
    inputs: (await all(gpt.responses.inputItems.list(chained.id))).map((item) => item.role),
    items: items.map((item) => item.role),
    left: (await all(gpt.conversations.items.list(id))).length,
    metadata: (await gpt.conversations.retrieve(id)).metadata,
    deleted: (await gpt.conversations.delete(id)).deleted,
  };
  await gpt.responses.delete(first.id);
  return { ...seen, gone: await gpt.responses.retrieve(first.id).catch((error) => error.status) };
}

async function sides() {
  const input = ["red fox", "blue whale"];
  const hello = { model, messages: [user("greet")] };
  const streamed = await gpt.chat.completions.stream({ ...hello, n: 2 }).finalChatCompletion();
  const whole = await gpt.chat.completions.create({ ...hello, n: 2 });
  const embed = async (options) =>
    (await gpt.embeddings.create({ model, input, dimensions: 8, ...options })).data.map((it) => [
      ...it.embedding,
    ]);
  const { embeddings } = await google.models.embedContent({
    model,
    contents: input,
    config: { outputDimensionality: 8 },
  });
  const models = [];
  for (const sdk of [gpt, claude])
    models.push(...(await all(sdk.models.list())), await sdk.models.retrieve(model));
  models.push(...(await all(google.models.list())), await google.models.get({ model }));
  return {
    choices: [...streamed.choices, ...whole.choices].map((choice) => choice.message.content),
    vectors: [await embed({}), await embed({ encoding_format: "float" }), embeddings.map((it) => it.values)],
    counts: [
      (await gpt.responses.inputTokens.count({ model, input: "greet" })).input_tokens,
      (await claude.messages.countTokens(hello)).input_tokens,
      (await google.models.countTokens({ model, contents: "greet" })).totalTokens,
    ],
    models: models.map((it) => it.id ?? it.name),
  };
}

async function vercel(model, stream) {
  const run = (options) => (stream ? ai.streamText : ai.generateText)({ model, maxRetries: 0, ...options });
  const weather = ai.tool({ inputSchema: z.object({ city: z.string() }), execute: async () => "sunny" });
  const loop = await run({ system: SYSTEM, prompt: "call", tools: { weather }, stopWhen: ai.stepCountIs(2) });
  const structured = await run({ prompt: "describe", output: ai.Output.object({ schema: Heard }) });
  const { inputTokens, outputTokens } = await loop.usage;
  return {
    results: await loop.text,
    structured: (await structured.output).heard,
    usage: [inputTokens, outputTokens],
    ramble: await (await run({ prompt: "ramble" })).finishReason,
    refused: await ai
      .generateText({ model, maxRetries: 0, prompt: "refuse rate_limit" })
      .catch((error) => [error.statusCode, error.message]),
  };
}

async function main() {
  globalThis.AI_SDK_LOG_WARNINGS = false;
  const openai = createOpenAI({ baseURL: `${url}/v1`, apiKey });
  const googleProvider = createGoogleGenerativeAI({ baseURL: `${url}/v1beta`, apiKey });
  const providers = {
    completions: openai.chat(model),
    responses: openai.responses(model),
    messages: createAnthropic({ baseURL: `${url}/v1`, apiKey })("claude-sonnet-5-5"),
    gemini: googleProvider.chat(model),
    interactions: googleProvider.interactions(model),
  };
  const attempt = (promise) => promise.catch((error) => ({ crash: error.stack }));
  const report = { memory: await attempt(memory()), sides: await attempt(sides()) };
  for (const api of [completions, responses, messages, gemini, interactions]) {
    for (const mode of ["whole", "streamed"]) {
      report[`${api.name} ${mode}`] = await attempt(use(api, mode === "streamed"));
      report[`vercel ${api.name} ${mode}`] = await attempt(vercel(providers[api.name], mode === "streamed"));
    }
  }
  console.log(JSON.stringify(report));
}

main();
