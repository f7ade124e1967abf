"""Schemas, tool calls and reasoning over HTTP. The models are random, so only the constraint makes a reply valid."""

import enum
import json

import jsonschema
import openai
import pydantic
import pytest
from served import END, LEGACY_IS_MEANT, LLAMA, SPACE, T5, llama_with, serve, user
from transformers import AutoTokenizer

pytestmark = LEGACY_IS_MEANT

TURNS = """{% for message in messages %}[{{ message.role }}] {{ message.content or '' }}
{%- for call in message.tool_calls or [] %}CALL{% endfor %}{{ eos_token }}{% endfor %}[assistant] """
TOOLS = "{{ bos_token }}{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
NAME, ARGUMENTS = "{{ call.function.name }}", "{{ call.function.arguments | tojson }}"
TEMPLATES = {
    "hermes": TOOLS + TURNS.replace("CALL", f'<tool_call>{{"name": "{NAME}", "arguments": {ARGUMENTS}}}</tool_call>'),
    "llama3": TOOLS + TURNS.replace("CALL", f'{{"name": "{NAME}", "parameters": {ARGUMENTS}}}'),
    "thinker": TURNS + "{% if enable_thinking is not false %}<think>{% endif %}",
}
TEMPLATES["caller"] = TEMPLATES["hermes"]
#: These models have a mark in place of the mask token.
MARKS = {"thinker": "</think>", "caller": "<tool_call>"}
MARK = 4


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


FUNCTIONS = [
    {"name": "list", "parameters": record(dir={"const": "a/{b"}, all={"type": "boolean"})},
    {"name": "wait", "description": "Waits.", "parameters": record(unit={"enum": ["s", "ms"]})},
]
WRAPPED = [{"type": "function", "function": function} for function in FUNCTIONS]
FLAT = [{"type": "function", **function} for function in FUNCTIONS]


class Colour(enum.Enum):
    RED = "red"
    GREY = "grey"


class Wing(pydantic.BaseModel):
    colour: Colour
    hurt: bool | None


class Bird(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=6)
    eggs: int = pydantic.Field(ge=0, le=12)
    wings: list[Wing] = pydantic.Field(max_length=2)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    made = {name: llama_with(root / name, context=2048, template=template) for name, template in TEMPLATES.items()}
    for model, mark in MARKS.items():
        for path in made[model].glob("tokenizer*.json"):
            path.write_text(path.read_text().replace("<mask>", mark))
    return made


@pytest.fixture(scope="module")
def server(simak, folders):
    with serve(simak, llama=LLAMA, t5=T5, **folders) as running:
        yield running


def formatted(schema):
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


@pytest.mark.parametrize("model", ["llama", "t5"])
def test_every_reply_follows_a_pydantic_schema_in_its_order(server, model):
    reply = server.openai.chat.completions.parse(
        model=model, messages=user("A bird."), response_format=Bird, temperature=2, seed=1, n=16
    )
    for choice in reply.choices:
        value = json.loads(choice.message.content)
        jsonschema.validate(value, Bird.model_json_schema())
        assert list(value) == ["name", "eggs", "wings"]
    assert len({choice.message.content for choice in reply.choices}) > 8
    assert isinstance(server.openai.responses.parse(model=model, input="A bird.", text_format=Bird).output_parsed, Bird)


def test_json_object_gives_an_object(server):
    closers = {"8": 4, "99": 4}  # The quotation mark and the brace, so that replies end.
    reply = server.openai.chat.completions.create(
        model="llama",
        messages=user("a"),
        response_format={"type": "json_object"},
        temperature=1,
        seed=1,
        n=16,
        logit_bias=closers,
    )
    finished = [choice.message.content for choice in reply.choices if choice.finish_reason == "stop"]
    assert len(finished) > 8
    assert all(isinstance(json.loads(text), dict) for text in finished)


def test_white_space_cannot_run_on(server, simak):
    schema = record(ok={"type": "boolean"})
    settings = {"model": "llama", "messages": user("a"), "response_format": formatted(schema)}
    choice = server.openai.chat.completions.create(**settings, logit_bias={str(SPACE): 100}).choices[0]
    assert choice.finish_reason == "stop"
    jsonschema.validate(json.loads(choice.message.content), schema)
    [expected] = simak.json("generate", LLAMA, "a", "--schema", json.dumps(schema))
    assert server.openai.chat.completions.create(**settings).choices[0].message.content == expected["text"]


def test_an_unsupported_keyword_is_refused_by_name(server):
    with pytest.raises(openai.BadRequestError, match="dependentSchemas"):
        server.openai.chat.completions.create(
            model="llama",
            messages=user("a"),
            response_format=formatted({"dependentSchemas": {"a": {"required": ["b"]}}}),
            stream=True,
        )


@pytest.mark.parametrize("model", ["hermes", "llama3"])
@pytest.mark.parametrize("name", [None, "list", "wait"])
def test_a_forced_call_is_the_same_streamed_and_in_responses(server, model, name):
    choice = {"type": "function", "function": {"name": name}} if name else "required"
    settings = {"model": model, "messages": user("Go."), "tools": WRAPPED, "tool_choice": choice}
    reply = server.openai.chat.completions.create(**settings).choices[0]
    [call] = reply.message.tool_calls
    assert (reply.finish_reason, reply.message.content) == ("tool_calls", None)
    assert name in (None, call.function.name)
    [function] = [function for function in FUNCTIONS if function["name"] == call.function.name]
    jsonschema.validate(json.loads(call.function.arguments), function["parameters"])

    with server.openai.chat.completions.stream(**settings) as stream:
        streamed = stream.get_final_completion().choices[0]
    [joined] = streamed.message.tool_calls
    assert (joined.function.name, joined.function.arguments) == (call.function.name, call.function.arguments)
    assert (streamed.finish_reason, len(joined.id)) == ("tool_calls", len(call.id))

    settings = {
        "model": model,
        "input": "Go.",
        "tools": FLAT,
        "tool_choice": {"type": "function", "name": name} if name else "required",
    }
    with server.openai.responses.stream(**settings) as stream:
        pieces = [event.delta for event in stream if event.type == "response.function_call_arguments.delta"]
        outputs = [stream.get_final_response().output, server.openai.responses.create(**settings).output]
    for [item] in outputs:
        assert (item.name, item.arguments, "".join(pieces)) == (call.function.name, *[call.function.arguments] * 2)


@pytest.mark.parametrize("model", ["hermes", "llama3"])
def test_a_call_and_its_result_go_back_as_transformers_writes_them(server, folders, model):
    chat, responses = server.openai.chat.completions, server.openai.responses
    message = chat.create(model=model, messages=user("Go."), tools=WRAPPED, tool_choice="required").choices[0].message
    [call] = message.tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": "done"}
    reply = chat.create(model=model, messages=[*user("Go."), message, result], tools=WRAPPED, max_tokens=8)

    [item] = responses.create(model=model, input="Go.", tools=FLAT, tool_choice="required").output
    output = {"type": "function_call_output", "call_id": item.call_id, "output": "done"}
    response = responses.create(model=model, input=[*user("Go."), item, output], tools=FLAT, max_output_tokens=8)

    made = {"function": {"name": call.function.name, "arguments": json.loads(call.function.arguments)}}
    turns = [*user("Go."), {"role": "assistant", "tool_calls": [made]}, result]
    ids = AutoTokenizer.from_pretrained(folders[model]).apply_chat_template(turns, tools=WRAPPED)["input_ids"]
    expected = server.openai.completions.create(model=model, prompt=ids, max_tokens=8)
    assert reply.usage.prompt_tokens == response.usage.input_tokens == len(ids)
    assert reply.choices[0].message.content == response.output_text == expected.choices[0].text


@pytest.mark.parametrize("parallel", [False, True])
def test_calls_that_the_model_chooses_follow_strict_tools(server, parallel):
    tools = [{"type": "function", "function": {**function, "strict": True}} for function in FUNCTIONS]
    schemas = {function["name"]: function["parameters"] for function in FUNCTIONS}
    settings = {"model": "caller", "messages": user("Go."), "tools": tools, "parallel_tool_calls": parallel}
    answer = server.openai.chat.completions.create(**settings, logit_bias={END: 100}).choices[0]
    assert (answer.finish_reason, answer.message.tool_calls) == ("stop", None)

    reply = server.openai.chat.completions.create(**settings, logit_bias={MARK: 100}, max_tokens=400).choices[0]
    calls = reply.message.tool_calls
    assert (reply.finish_reason, len(calls) > 2) == (("length", True) if parallel else ("tool_calls", False))
    for call in calls[:2]:
        jsonschema.validate(json.loads(call.function.arguments), schemas[call.function.name])


def test_tools_that_cannot_be_honoured_are_refused(server):
    body = {"model": "hermes", "messages": user("Go."), "tools": WRAPPED}
    path = "/v1/chat/completions"
    assert "chat template" in server.error(path, {**body, "model": "llama"})["message"]
    assert (
        "fly"
        in server.error(path, {**body, "tool_choice": {"type": "function", "function": {"name": "fly"}}})["message"]
    )
    strict = [{"type": "function", "function": {**FUNCTIONS[0], "strict": True}}]
    assert "strict" in server.error(path, {**body, "model": "llama3", "tools": strict})["message"]
    assert (
        server.json(path, {**body, "tools": strict, "tool_choice": "required"})["choices"][0]["finish_reason"]
        == "tool_calls"
    )


def test_reasoning_has_its_own_field(server):
    # The penalty lets the mark come once.
    extra = {"seed": 3, "logit_bias": {MARK: 3, END: -100, SPACE: -100}, "presence_penalty": 50, "top_k": 0}
    settings = {"model": "thinker", "messages": user("Why?"), "max_tokens": 40, "extra_body": extra}
    choice = server.openai.chat.completions.create(**settings, logprobs=True).choices[0]
    written = "".join(token.token for token in choice.logprobs.content if token.token not in ("<s>", "<pad>", "<unk>"))
    thought, said = (part.strip() for part in written.split("</think>"))
    assert thought
    assert said
    assert (choice.message.reasoning_content, choice.message.content.strip()) == (thought, said)

    deltas = [chunk.choices[0].delta for chunk in server.openai.chat.completions.create(**settings, stream=True)]
    assert "".join(getattr(delta, "reasoning_content", "") for delta in deltas) == thought
    events = list(
        server.openai.responses.create(
            model="thinker", input="Why?", max_output_tokens=40, extra_body=extra, stream=True
        )
    )
    response = events[-1].response
    assert [(item.type, item.content[0].text.strip()) for item in response.output] == [
        ("reasoning", thought),
        ("message", said),
    ]
    assert response.usage.output_tokens_details.reasoning_tokens == len(thought)

    extra["chat_template_kwargs"] = {"enable_thinking": False}
    assert not hasattr(server.openai.chat.completions.create(**settings).choices[0].message, "reasoning_content")
