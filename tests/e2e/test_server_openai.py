"""OpenAI's routes, through its own client, which validates every answer."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
from served import BERT, END, FIXTURES, LEGACY_IS_MEANT, LLAMA, T5, TASKS, llama_with, serve, user
from transformers import AutoTokenizer

pytestmark = LEGACY_IS_MEANT

LONG = "The ferry was cancelled on Monday because of fog. Sailings resume on Tuesday, if it has lifted by then."
CHAT = {"model": "llama", "messages": user("Name a river."), "max_tokens": 12}


@pytest.fixture(scope="module")
def server(simak, tmp_path_factory):
    short = llama_with(tmp_path_factory.mktemp("models") / "short", context=64)
    models = {"llama": LLAMA, "t5": T5, "bert": BERT, "short": short, "gpt2": FIXTURES / "models/gpt2"}
    with serve(simak, "--step-tokens", 64, "--precision", "f32", nllb=TASKS / "nllb", **models) as running:
        yield running


def cli(simak, command, model, *args, stdin=None):
    return simak.json(command, model, "--json", "--precision", "f32", *args, stdin=stdin)


def joined(chunks, index=0):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices if choice.index == index)


def test_models_are_listed_with_what_they_can_do(server):
    listed = {model.id: model for model in server.openai.models.list()}
    assert set(listed) == {"llama", "t5", "bert", "short", "gpt2", "nllb"}
    assert (listed["short"].family, listed["short"].context) == ("decoder-only", 64)
    assert (listed["t5"].family, listed["t5"].context) == ("encoder-decoder", None)
    assert listed["bert"].tasks == ["embed", "attention"]
    assert server.openai.models.retrieve("t5") == listed["t5"]


@pytest.mark.parametrize(
    ("name", "folder", "settings", "options"),
    [
        ("llama", LLAMA, {"temperature": 0.9, "top_k": 20, "seed": 7}, ["--temperature=0.9", "--top-k=20", "--seed=7"]),
        ("t5", T5, {"num_beams": 3, "no_repeat_ngram": 2}, ["--beams=3", "--no-repeat-ngram=2"]),
    ],
)
def test_a_reply_is_the_same_cold_cached_streamed_among_others_and_from_the_cli(
    server, simak, name, folder, settings, options
):
    def ask(text=LONG, **more):
        extra = {"min_tokens": 30, **settings}
        return server.openai.chat.completions.create(
            model=name, messages=user(text), max_tokens=40, extra_body=extra, **more
        )

    [expected] = cli(simak, "generate", folder, LONG, "--max-tokens=40", "--min-tokens=30", *options)
    cold, cached = ask(), ask()
    assert cold.choices[0].message.content == cached.choices[0].message.content == expected["text"] != ""
    assert cold.usage.completion_tokens == len(expected["token_ids"])
    assert cold.usage.prompt_tokens_details.cached_tokens == 0
    if name == "llama":
        assert cached.usage.prompt_tokens_details.cached_tokens == 96

    *chunks, last = ask(stream=True, stream_options={"include_usage": True})
    assert joined(chunks) == expected["text"]
    assert [chunk.choices[0].delta.role for chunk in chunks] == ["assistant"] + [None] * (len(chunks) - 1)
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + [
        cold.choices[0].finish_reason
    ]
    assert (last.choices, last.usage) == ([], cached.usage)

    texts = [LONG[number:] for number in range(1, 64)]
    texts.insert(40, LONG)
    with ThreadPoolExecutor(64) as pool:
        replies = [reply.choices[0].message.content for reply in pool.map(ask, texts)]
    assert replies[40] == expected["text"]
    alone = cli(simak, "generate", folder, "--max-tokens=40", "--min-tokens=30", *options, "--", *texts)
    assert replies == [line["text"] for line in alone]


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ({"presence_penalty": 1.5}, ["--presence-penalty=1.5"]),
        ({"frequency_penalty": 1.5}, ["--frequency-penalty=1.5"]),
        ({"repetition_penalty": 3}, ["--repetition-penalty=3"]),
        ({"top_p": 0.7, "seed": 1}, ["--top-p=0.7", "--seed=1"]),
        ({"min_p": 0.1, "top_k": -1, "seed": 1}, ["--min-p=0.1", "--top-k=0", "--seed=1"]),
        (
            {"num_beams": 4, "length_penalty": 2, "early_stopping": "never"},
            ["--beams=4", "--length-penalty=2", "--early-stopping=never"],
        ),
    ],
)
def test_a_setting_does_what_the_option_does(server, simak, settings, options):
    def text(extra):
        return (
            server.openai.completions.create(model="llama", prompt="Fog.", max_tokens=40, extra_body=extra)
            .choices[0]
            .text
        )

    [expected] = cli(simak, "generate", LLAMA, "Fog.", "--raw", "--max-tokens=40", *options)
    assert text(settings) == expected["text"] != text({})


def test_choices_take_seeds_in_turn_and_count_their_prompt_once(server):
    create = server.openai.chat.completions.create
    lone = [create(**CHAT, temperature=1, seed=seed) for seed in (5, 6, 7)]
    expected = [reply.choices[0].message.content for reply in lone]
    reply = create(**CHAT, temperature=1, seed=5, n=3)
    assert [choice.message.content for choice in reply.choices] == expected
    assert len(set(expected)) == 3
    assert reply.usage.prompt_tokens == lone[0].usage.prompt_tokens
    assert reply.usage.completion_tokens == sum(one.usage.completion_tokens for one in lone)
    chunks = list(create(**CHAT, temperature=1, seed=5, n=3, stream=True))
    assert [joined(chunks, index) for index in range(3)] == expected


def test_stop_strings_and_biases(server):
    create = server.openai.chat.completions.create
    whole = create(**CHAT).choices[0]
    stop = whole.message.content[5:7]
    cut = create(**CHAT, stop=stop).choices[0]
    assert (whole.finish_reason, cut.finish_reason) == ("length", "stop")
    assert (
        cut.message.content
        == joined(create(**CHAT, stop=["never", stop], stream=True))
        == whole.message.content.split(stop)[0]
    )
    assert create(**CHAT, logit_bias={"71": 100}).choices[0].message.content == "a" * 12
    assert create(**CHAT, logit_bias={str(END): 100}).choices[0].finish_reason == "stop"


def test_the_prompt_is_that_of_transformers(server):
    messages = [{"role": "system", "content": "Be brief."}, *user("Name a river.")]
    ids = AutoTokenizer.from_pretrained(LLAMA).apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    parts = [{"role": "developer", "content": "Be brief."}, *user([{"type": "text", "text": "Name a river."}])]
    chat = server.openai.chat.completions.create(model="llama", messages=parts, max_completion_tokens=16)
    plain = server.openai.completions.create(model="llama", prompt=ids)
    response = server.openai.responses.create(
        model="llama", instructions="Be brief.", input="Name a river.", max_output_tokens=16
    )
    assert ids.count(0) == 1
    assert chat.usage.prompt_tokens == plain.usage.prompt_tokens == response.usage.input_tokens == len(ids)
    assert chat.choices[0].message.content == plain.choices[0].text == response.output_text


def test_chat_logprobs_are_those_of_score_streamed_or_not(server, simak):
    choice = server.openai.chat.completions.create(**CHAT, logprobs=True, top_logprobs=3).choices[0]
    tokens = choice.logprobs.content
    assert b"".join(bytes(token.bytes) for token in tokens).decode() == choice.message.content
    tokenizer = AutoTokenizer.from_pretrained(LLAMA)
    ids = tokenizer.apply_chat_template(CHAT["messages"], add_generation_prompt=True)["input_ids"]
    ids += tokenizer.convert_tokens_to_ids([token.token for token in tokens])
    [score] = cli(simak, "score", LLAMA, "--input=-", "--top-logprobs=3", stdin=json.dumps({"token_ids": ids}))
    assert [token.logprob for token in tokens] == score["logprobs"][-12:]
    assert [top.logprob for top in tokens[-1].top_logprobs] == [logprob for _, logprob in score["top_logprobs"][-1]]
    with server.openai.chat.completions.stream(**CHAT, logprobs=True, top_logprobs=3) as stream:
        assert stream.until_done().current_completion_snapshot.choices[0].logprobs.content == tokens


# The client's types for /completions lack the nulls that the protocol has: a chunk's finish_reason, and the
# log-probability of a prompt's first token. So the next two tests turn its validation off.
@pytest.mark.parametrize("max_tokens", [0, 3])
def test_echo_scores_the_prompt(server, simak, max_tokens):
    create = server.client(strict=False).completions.create
    [score] = cli(simak, "score", LLAMA, "Fog lifts.")
    settings = {"model": "llama", "echo": True, "logprobs": 1, "max_tokens": max_tokens}
    for prompt, start in (("Fog lifts.", "Fog lifts."), (score["token_ids"], "<s>Fog lifts.")):
        reply = create(prompt=prompt, **settings)
        text, logprobs = reply.choices[0].text, reply.choices[0].logprobs
        assert text.startswith(start)
        assert logprobs.token_logprobs[: len(score["token_ids"])] == [None, *score["logprobs"]]
        assert len(logprobs.tokens) == len(score["token_ids"]) + max_tokens == reply.usage.total_tokens
        for token, offset, logprob, top in list(
            zip(logprobs.tokens, logprobs.text_offset, logprobs.token_logprobs, logprobs.top_logprobs, strict=True)
        )[1:]:
            assert text[offset:].startswith(token)
            assert top[token] == logprob
        chunks = [chunk.choices[0] for chunk in create(prompt=prompt, stream=True, **settings)]
        assert "".join(chunk.text for chunk in chunks) == text
        assert [at for chunk in chunks if chunk.logprobs for at in chunk.logprobs.text_offset] == logprobs.text_offset
    assert create(prompt=[5], **settings).choices[0].logprobs.token_logprobs[0] is None


@pytest.mark.parametrize(("name", "folder"), [("llama", LLAMA), ("t5", T5)])
def test_a_list_of_prompts_is_answered_in_order(server, simak, name, folder):
    prompts = ["Fog.", "The well is dry.", "7"]
    expected = [
        line["text"] for line in cli(simak, "generate", folder, *prompts, "--raw", "--max-tokens=16") for _ in range(2)
    ]
    assert [
        choice.text for choice in server.openai.completions.create(model=name, prompt=prompts, n=2).choices
    ] == expected
    streamed = [""] * 6
    for chunk in server.client(strict=False).completions.create(model=name, prompt=prompts, n=2, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].text
    assert streamed == expected


def test_a_translator_takes_its_languages(server, simak):
    [expected] = cli(simak, "generate", TASKS / "nllb", "The well.", "--target-lang=deu_Latn", "--max-tokens=16")
    reply = server.openai.completions.create(model="nllb", prompt="The well.", extra_body={"target_lang": "deu_Latn"})
    assert reply.choices[0].text == expected["text"]


def test_responses_stream_the_events_in_order(server):
    settings = {"model": "llama", "input": user("Name a river."), "max_output_tokens": 12}
    whole = server.openai.responses.create(**settings, store=False)
    assert (whole.status, whole.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert whole.output_text == server.openai.chat.completions.create(**CHAT).choices[0].message.content
    events = list(server.openai.responses.create(**settings, stream=True))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert list(dict.fromkeys(event.type.removeprefix("response.") for event in events)) == [
        *("created", "in_progress", "output_item.added", "content_part.added", "output_text.delta"),
        *("output_text.done", "content_part.done", "output_item.done", "incomplete"),
    ]
    assert (
        "".join(getattr(event, "delta", "") for event in events) == events[-1].response.output_text == whole.output_text
    )


def test_embeddings_are_the_clis_in_both_encodings(server, simak):
    texts = ["tea", LONG * 3, "red kite"]  # The second is five steps long.
    expected = cli(simak, "embed", BERT, *texts)
    vectors = np.array([line["embedding"] for line in expected], np.float32)
    reply = server.openai.embeddings.create(model="bert", input=texts, encoding_format="float")
    assert (np.array([item.embedding for item in reply.data], np.float32) == vectors).all()
    assert reply.usage.prompt_tokens == sum(line["usage"]["prompt_tokens"] for line in expected)
    # The client asks for base64, and validates before it decodes.
    create = server.client(strict=False).embeddings.create
    assert (np.array([item.embedding for item in create(model="bert", input=texts).data]) == vectors).all()
    for count in (4, 5, 6):  # Each length of base64's padding.
        kept = vectors[0, :count] * np.linalg.norm(vectors[0]) / np.linalg.norm(vectors[0, :count])
        np.testing.assert_allclose(
            create(model="bert", input="tea", dimensions=count).data[0].embedding, kept, rtol=1e-6
        )


def test_token_ids_are_embedded_only_if_that_is_enabled(server, simak):
    ids = AutoTokenizer.from_pretrained(BERT)("tea")["input_ids"]
    for given in (ids, [ids]):
        with pytest.raises(openai.BadRequestError, match=r"check_embedding_ctx_length=False.*--embed-token-ids"):
            server.openai.embeddings.create(model="bert", input=given)
    with serve(simak, "--embed-token-ids", bert=BERT) as enabled:
        assert enabled.json("/v1/embeddings", {"input": [ids]}) == enabled.json("/v1/embeddings", {"input": "tea"})


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_fits_whole_or_is_refused_with_both_lengths(server, stream):
    def body(length):
        return {"model": "short", "prompt": "The code word is otter.".ljust(length - 1), "stream": stream}

    for length in (63, 64):
        usage = server.json("/v1/completions", {**body(length), "stream": False})["usage"]
        assert (usage["prompt_tokens"], usage["completion_tokens"]) == (length, 1)
    assert "65 tokens, but the model takes at most 64" in server.error("/v1/completions", body(65))["message"]
    usage = server.json("/v1/completions", {**body(65), "stream": False, "truncate": True})["usage"]
    assert usage["truncated_tokens"] == 65 - usage["prompt_tokens"] > 0


def test_truncate_applies_to_all_requests_and_is_reported(simak):
    with serve(simak, "--truncate", bert=BERT) as cutting:
        usage = cutting.json("/v1/embeddings", {"input": "a" * 398})["usage"]
    assert (usage["prompt_tokens"], usage["truncated_tokens"]) == (330, 70)


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("chat/completions", {"temprature": 0}, "temprature"),
        ("chat/completions", {"reasoning_effort": "high"}, "reasoning_effort"),
        ("chat/completions", {"modalities": ["text", "audio"]}, "modalities"),
        ("chat/completions", {"store": True}, "store"),
        ("chat/completions", {"top_logprobs": 2}, "top_logprobs"),
        ("chat/completions", {"max_completion_tokens": 3}, "max_tokens"),
        ("chat/completions", {"n": 2, "num_beams": 2}, "n"),
        ("chat/completions", {"n": 129}, "n"),
        ("chat/completions", {"top_p": 1.5, "stream": True}, "top_p"),
        ("chat/completions", {"logit_bias": {"a": 1}}, "logit_bias"),
        ("chat/completions", {"stream_options": {"usage": True}}, "stream_options.usage"),
        ("chat/completions", {"messages": []}, "messages"),
        ("chat/completions", {"messages": [{"role": "user"}]}, "messages[0].content"),
        ("chat/completions", {"messages": user([{"type": "image_url"}])}, "messages[0].content[0].type"),
        ("chat/completions", {"model": "gpt2"}, "model"),
        ("chat/completions", {"model": "t5", "messages": user("a") * 2}, "model"),
        ("completions", {"prompt": "a", "suffix": "b"}, "suffix"),
        ("completions", {"prompt": "a", "best_of": 2}, "best_of"),
        ("completions", {"prompt": "a", "max_tokens": 0}, "max_tokens"),
        ("completions", {"prompt": [[1, -1]]}, "prompt[0]"),
        ("completions", {"prompt": "a", "echo": True, "model": "t5"}, "echo"),
        ("completions", {"prompt": [101], "echo": True, "max_tokens": 0}, "prompt"),
        ("responses", {"input": "a", "previous_response_id": "resp_1"}, "previous_response_id"),
        ("responses", {"input": "a", "reasoning": {"effort": "low"}}, "reasoning.effort"),
        ("responses", {"input": "a", "tools": [{"type": "web_search"}]}, "tools[0].type"),
        ("embeddings", {"input": []}, "input"),
        ("embeddings", {"input": ["a"] * 2049}, "input"),
        ("embeddings", {"input": "a", "dimensions": 25}, "dimensions"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(server, path, body, param):
    error = server.error(f"/v1/{path}", {**(CHAT if path.startswith("chat") else {"model": "llama"}), **body})
    assert error["param"] == param
    assert param in error["message"]


def test_what_changes_nothing_is_accepted(server):
    harmless = {"user": "u", "metadata": {"a": "b"}, "store": False, "modalities": ["text"], "tools": [], "n": 1}
    nulls = dict.fromkeys(("audio", "stop", "seed", "logit_bias", "response_format", "reasoning_effort"))
    path = "/v1/chat/completions"
    assert server.json(path, {**CHAT, **harmless, **nulls})["choices"] == server.json(path, CHAT)["choices"]


def test_the_engines_refusals_come_before_a_stream(server):
    assert (
        "it can: embed" in server.error("/v1/completions", {"model": "bert", "prompt": "a", "stream": True})["message"]
    )
    assert (
        "101" in server.error("/v1/completions", {"model": "llama", "prompt": [[5], [101]], "stream": True})["message"]
    )
