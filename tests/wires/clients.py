"""Use each vendor's Python SDK on the server at argv[1], and print what it made of the answers.

clients.cjs does the same in Node, and test_sdks.py judges both.
"""

import json
import sys
import traceback

import anthropic
import openai
import pydantic
from google import genai
from google.genai import types

URL = sys.argv[1]
SYSTEM = "Be brief."
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "Today's."}
# The SDKs let a missing field pass unless they are told otherwise.
STRICT = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}

gpt = openai.OpenAI(base_url=f"{URL}/v1", **STRICT)
claude = anthropic.Anthropic(base_url=URL, **STRICT)
GOOGLE = {
    "api_key": "none",
    "http_options": {"base_url": URL, "retry_options": {"attempts": 1, "initial_delay": 0.001}},
}
google = genai.Client(**GOOGLE)


class Heard(pydantic.BaseModel):
    heard: str


def user(text):
    return {"role": "user", "content": text}


def streamed_or_not(stream, whole, streaming, final, **options):
    if not stream:
        return whole(**options)
    with streaming(**options) as events:
        for _ in events:
            pass
        return final(events)


class Completions:
    def __init__(self, stream):
        self.stream, self.messages = stream, [{"role": "developer", "content": SYSTEM}]

    def ask(self, text=None):
        self.messages += [user(text)] if text else []
        completion = streamed_or_not(
            self.stream,
            gpt.chat.completions.create,
            gpt.chat.completions.stream,
            lambda events: events.current_completion_snapshot,
            model="m",
            messages=self.messages,
            tools=[{"type": "function", "function": WEATHER | {"parameters": CITY}}],
            **({"stream_options": {"include_usage": True}} if self.stream else {}),
        )
        [choice], usage = completion.choices, completion.usage
        calls = choice.message.tool_calls or []
        self.messages += [choice.message.model_dump()]
        self.messages += [{"role": "tool", "tool_call_id": call.id, "content": "sunny"} for call in calls]
        calls = [[call.function.name, call.function.arguments] for call in calls]
        return (
            choice.message.content,
            calls,
            choice.finish_reason,
            usage.prompt_tokens,
            usage.completion_tokens,
        )

    def structured(self):
        sdk, options = (
            gpt.chat.completions,
            {"model": "m", "messages": [user("describe")], "response_format": Heard},
        )
        completion = streamed_or_not(
            self.stream, sdk.parse, sdk.stream, lambda it: it.get_final_completion(), **options
        )
        return completion.choices[0].message.parsed.heard


class Responses:
    def __init__(self, stream):
        self.stream, self.items = stream, []

    def ask(self, text=None):
        self.items += [user(text)] if text else []
        tools = [{"type": "function", "parameters": CITY} | WEATHER]
        options = {"model": "m", "instructions": SYSTEM, "input": self.items, "tools": tools}
        if self.stream:
            with gpt.responses.stream(**options) as stream:
                *events, last = stream
            response = last.response
            assert (
                "".join(it.delta for it in events if it.type == "response.output_text.delta")
                == response.output_text
            )
        else:
            response = gpt.responses.create(**options)
        calls = [item for item in response.output if item.type == "function_call"]
        self.items += response.output
        self.items += [
            {"type": "function_call_output", "call_id": it.call_id, "output": "sunny"} for it in calls
        ]
        calls, usage = [[call.name, call.arguments] for call in calls], response.usage
        return response.output_text, calls, response.status, usage.input_tokens, usage.output_tokens

    def structured(self):
        sdk, options = gpt.responses, {"model": "m", "input": "describe", "text_format": Heard}
        response = streamed_or_not(
            self.stream, sdk.parse, sdk.stream, lambda it: it.get_final_response(), **options
        )
        return response.output_parsed.heard


class Messages:
    def __init__(self, stream):
        self.stream, self.messages = stream, []

    def send(self, whole, **options):
        options |= {"model": "m", "max_tokens": 99}
        return streamed_or_not(
            self.stream, whole, claude.messages.stream, lambda it: it.get_final_message(), **options
        )

    def ask(self, text=None):
        self.messages += [user(text)] if text else []
        tools = [WEATHER | {"input_schema": CITY}]
        message = self.send(claude.messages.create, system=SYSTEM, messages=self.messages, tools=tools)
        calls = [block for block in message.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "sunny"} for call in calls]
        self.messages += [{"role": "assistant", "content": message.content}, user(results)]
        text = "".join(block.text for block in message.content if block.type == "text")
        calls, usage = [[call.name, json.dumps(call.input)] for call in calls], message.usage
        return text, calls, message.stop_reason, usage.input_tokens, usage.output_tokens

    def structured(self):
        message = self.send(claude.messages.parse, messages=[user("describe")], output_format=Heard)
        return message.parsed_output.heard


class Gemini:
    def __init__(self, stream):
        tools = [types.Tool(function_declarations=[WEATHER | {"parameters": CITY}])]
        self.chat = google.chats.create(model="m", config={"system_instruction": SYSTEM, "tools": tools})
        self.stream, self.results = stream, []

    def send(self, *message):
        return (
            list(self.chat.send_message_stream(*message))
            if self.stream
            else [self.chat.send_message(*message)]
        )

    def ask(self, text=None):
        chunks = self.send(text or self.results)
        calls = [call for chunk in chunks for call in chunk.function_calls or ()]
        self.results = [
            types.Part.from_function_response(name=it.name, response={"output": "sunny"}) for it in calls
        ]
        text = "".join(part.text or "" for chunk in chunks for part in chunk.parts or ())
        calls, usage = [[call.name, json.dumps(call.args)] for call in calls], chunks[-1].usage_metadata
        stop = chunks[-1].candidates[0].finish_reason
        return text, calls, stop, usage.prompt_token_count, usage.candidates_token_count

    def structured(self):
        chunks = self.send("describe", {"response_mime_type": "application/json", "response_schema": Heard})
        return Heard.model_validate_json("".join(chunk.text or "" for chunk in chunks)).heard


class Interactions:
    def __init__(self, stream):
        self.stream, self.previous, self.results = stream, {}, []

    def send(self, **options):
        """The text, the calls as [id, name, arguments], and the interaction."""
        made = google.interactions.create(model="m", stream=self.stream, **options)
        if not self.stream:
            calls = [
                [it.id, it.name, json.dumps(it.arguments)] for it in made.steps if it.type == "function_call"
            ]
            return made.output_text, calls, made
        text, calls = "", []
        for event in made:
            if event.event_type == "step.start" and event.step.type == "function_call":
                calls.append([event.step.id, event.step.name, ""])
            elif event.event_type == "step.delta" and event.delta.type == "text":
                text += event.delta.text
            elif event.event_type == "step.delta":
                calls[-1][2] += event.delta.arguments
        return text, calls, event.interaction

    def ask(self, text=None):
        tools = [{"type": "function", "parameters": CITY} | WEATHER]
        text, calls, made = self.send(
            input=text or self.results, system_instruction=SYSTEM, tools=tools, **self.previous
        )
        assert google.interactions.get(made.id).status == made.status
        self.previous = {"previous_interaction_id": made.id}
        self.results = [{"type": "function_result", "call_id": call[0], "result": "sunny"} for call in calls]
        return (
            text,
            [call[1:] for call in calls],
            made.status,
            made.usage.total_input_tokens,
            made.usage.total_output_tokens,
        )

    def structured(self):
        wanted = {"type": "text", "mime_type": "application/json", "schema": Heard.model_json_schema()}
        return Heard.model_validate_json(self.send(input="describe", response_format=wanted)[0]).heard


def use(api, stream):
    seen = {text: api(stream).ask(text) for text in ("greet", "nothing", "ramble", "break")}
    loop = api(stream)
    seen |= {"call": loop.ask("call"), "results": loop.ask(), "structured": api(stream).structured()}
    for why in ("invalid", "unauthorized", "rate_limit", "server", "context_overflow"):
        try:
            api(stream).ask(f"refuse {why}")
        except Exception as error:
            seen[why] = [
                type(error).__name__,
                getattr(error, "status_code", None) or error.code,
                error.message,
            ]
    return seen


def memory():
    first = gpt.responses.create(model="m", input="greet")
    chained = gpt.responses.create(model="m", input="describe", previous_response_id=first.id)
    conversation = gpt.conversations.create(items=[user("before")], metadata={"topic": "x"})
    gpt.responses.create(model="m", input="greet", conversation=conversation.id)
    gpt.conversations.items.create(conversation.id, items=[user("between")])
    continued = gpt.responses.create(model="m", input="describe", conversation={"id": conversation.id})
    items = list(gpt.conversations.items.list(conversation.id, limit=2, order="asc"))
    gpt.conversations.items.delete(items[0].id, conversation_id=conversation.id)
    seen = {
        "chained": chained.output_text,
        "continued": continued.output_text,
        "retrieved": gpt.responses.retrieve(first.id).output_text,
        "inputs": [item.role for item in gpt.responses.input_items.list(chained.id)],
        "items": [item.role for item in items],
        "left": len(list(gpt.conversations.items.list(conversation.id))),
        "metadata": gpt.conversations.retrieve(conversation.id).metadata,
        "deleted": gpt.conversations.delete(conversation.id).deleted,
    }
    gpt.responses.delete(first.id)
    try:
        gpt.responses.retrieve(first.id)
    except openai.NotFoundError as error:
        seen["gone"] = error.status_code
    return seen


def sides():
    texts, hello = ["red fox", "blue whale"], {"model": "m", "messages": [user("greet")]}
    with gpt.chat.completions.stream(n=2, **hello) as stream:
        choices = stream.get_final_completion().choices
    # Its own check would refuse the base64 that it asks for.
    lenient = openai.OpenAI(base_url=f"{URL}/v1", api_key="none")
    vectors = google.models.embed_content(model="m", contents=texts, config={"output_dimensionality": 8})
    return {
        "choices": [
            it.message.content for it in (*choices, *gpt.chat.completions.create(n=2, **hello).choices)
        ],
        "vectors": [
            [it.embedding for it in lenient.embeddings.create(model="m", input=texts, dimensions=8).data],
            [
                it.embedding
                for it in gpt.embeddings.create(
                    model="m", input=texts, dimensions=8, encoding_format="float"
                ).data
            ],
            [it.values for it in vectors.embeddings],
        ],
        "counts": [
            gpt.responses.input_tokens.count(model="m", input="greet").input_tokens,
            claude.messages.count_tokens(**hello).input_tokens,
            google.models.count_tokens(model="m", contents="greet").total_tokens,
        ],
        "models": [
            *(model.id for sdk in (gpt, claude) for model in (*sdk.models.list(), sdk.models.retrieve("m"))),
            *(model.name for model in (*google.models.list(), google.models.get(model="m"))),
        ],
    }


def hosts():
    azure = openai.AzureOpenAI(azure_endpoint=URL, api_version="2025-04-01-preview", api_key="none")
    vertex = anthropic.AnthropicVertex(base_url=URL, region="r", project_id="p", access_token="none")
    express = genai.Client(vertexai=True, **GOOGLE)
    hello = {"model": "m", "messages": [user("greet")]}
    with vertex.messages.stream(max_tokens=99, **hello) as stream:
        streamed = stream.get_final_text()
    return [
        azure.chat.completions.create(**hello).choices[0].message.content,
        azure.responses.create(model="m", input="greet").output_text,
        vertex.messages.create(max_tokens=99, **hello).content[0].text,
        streamed,
        express.models.generate_content(model="m", contents="greet").text,
        len(
            express.models.embed_content(
                model="text-embedding-005", contents="fox", config={"output_dimensionality": 8}
            )
            .embeddings[0]
            .values
        ),
    ]


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except Exception:
        return {"crash": traceback.format_exc()}


report = {
    f"{api.__name__.lower()} {mode}": attempt(use, api, mode == "streamed")
    for api in (Completions, Responses, Messages, Gemini, Interactions)
    for mode in ("whole", "streamed")
}
print(json.dumps(report | {function.__name__: attempt(function) for function in (memory, sides, hosts)}))
