"""The races of encoders, encoder-decoders, attention and tokenizers."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bench import rivals, texts
from bench.decoding import GOALS, tokenizer_of
from bench.models import BART, FLAN, MINILM, MPNET, RERANKER, T5, encoder_operations, folder_of, short_name
from bench.race import Contender, Cost, Race, Work
from bench.worker import Json

TRANSLATE = "translate English to German: "
QUERY = {"query": "What does the function return?"}
ONE_BY_ONE = {"one by one": True}
#: Keys, query heads, KV heads and the size of a head.
ATTENTION = {
    "128": (128, 12, 12, 64),
    "1024": (1024, 12, 12, 32),
    "2048": (2048, 8, 1, 256),
    "4096": (4096, 8, 2, 128),
    "8192": (8192, 9, 3, 64),
    "32768": (32768, 2, 1, 64),
}
#: A title, a model, its inputs, and the sizes of batch that the peers try.
ENCODINGS: dict[str, tuple[str, str, Callable[[], list[str]], tuple[int, ...]]] = {
    "embed-one": ("Embed one sentence at a time", MINILM, lambda: texts.sentences()[:64], (1,)),
    "embed-mixed": ("Embed 96 texts of 4 to 150 words", MINILM, lambda: texts.fortunes()[:96], (2, 4, 8)),
    "embed-long": ("Embed 4 passages of 512 tokens", "intfloat/e5-small-v2", lambda: texts.passages(4, 500), (1, 2)),
    "rerank-short": ("Rerank 96 sentences", RERANKER, lambda: texts.sentences()[:96], (4, 16)),
    "rerank-long": ("Rerank 8 passages of 250 words", RERANKER, lambda: texts.passages(8, 250), (1, 4)),
}


def attention_request(length: int, heads: int = 9, kv_heads: int = 3, head_size: int = 64, repeats: int = 1) -> Json:
    shape = {"length": length, "heads": heads, "kv_heads": kv_heads, "head_size": head_size, "repeats": repeats}
    return shape | {"task": "attention", "amount": repeats * 2 * length * (length + 1) * heads * head_size / 1e9}


def attention(name: str, quick: bool) -> Race:
    length, heads, kv_heads, head_size = ATTENTION[name]
    length = 128 if quick else length
    repeats = 1 if quick else max(int(20 / attention_request(length, heads, kv_heads, head_size)["amount"]), 1)
    work = Work(lambda n: attention_request(n, heads, kv_heads, head_size, repeats), length, "tokens", 512, 4096)
    kind = "MHA" if heads == kv_heads else "MQA" if kv_heads == 1 else "GQA"
    return Race(
        f"Causal attention, {length:,} tokens, {kind} with {heads} heads of {head_size}",
        "GFLOP/s",
        work,
        rivals.pytorch("bf16", ("K and V", ("grouped",) if kind == "MHA" else ("grouped", "repeated"))),
        cost=lambda amount: Cost(amount * 1e9),
        goals={"speed": 2},
    )


def text_work(task: str, model: str, inputs: list[str], settings: Json, amount: float | None = None) -> Work:
    def request(count: int) -> Json:
        # A part counts by its share of the characters, since its texts may be shorter or longer than the rest.
        share = sum(map(len, inputs[:count])) / sum(map(len, inputs))
        part = {"texts": inputs[:count], "amount": share * (amount or len(inputs))}
        return {"task": task, "model": str(folder_of(model))} | part | settings

    return Work(request, len(inputs), "texts", max(len(inputs) // 8, 1))


def most_tokens(model: str) -> int:
    return 256 if model == MINILM else 512


def encode(name: str, precision: str, quick: bool) -> Race:
    title, model, make_inputs, sizes = ENCODINGS[name]
    task, inputs = name.split("-")[0], make_inputs()[: 2 if quick else None]
    settings = QUERY if task == "rerank" else ONE_BY_ONE if sizes == (1,) else {}
    tokenizer = tokenizer_of(model)
    tokenizer.enable_truncation(most_tokens(model))
    lengths = [len(tokenizer.encode(text, QUERY["query"] if task == "rerank" else None)) for text in inputs]
    work = text_work(task, model, inputs, settings | {"most tokens": most_tokens(model)})
    return Race(
        f"{title}, {short_name(model)}",
        "texts/s",
        replace(work, least=work.size),  # OpenVINO compiles each shape when it first meets it.
        rivals.encoders(precision, sizes),
        precision=precision,
        cost=lambda _: Cost(encoder_operations(model, lengths)),
        goals=GOALS,
    )


def translation_sources(count: int) -> list[str]:
    return [TRANSLATE + text for text in texts.manual_sentences()[:count]]


def generate(model: str, sources: int, beams: int, precision: str, quick: bool) -> Race:
    """A lone sentence is too little to time, so four follow each other."""
    count = 2 if quick else sources if sources > 1 or model == BART else 4
    inputs = translation_sources(count) if model == T5 else texts.passages(count, 120)
    settings = {"beams": beams, "max_tokens": 3 if quick else 64} | (ONE_BY_ONE if sources == 1 else {})
    job = "Translate {} sentence" if model == T5 else "Summarise {} passage"
    search = f"{beams} beams" if beams > 1 else "greedy"
    return Race(
        f"{job.format(sources)}{'s' if sources > 1 else ''}, {search}, {short_name(model)}",
        "tokens/s",
        text_work("generate", model, inputs, settings),
        rivals.translators(precision, (1,) if sources == 1 else (32, 8)),
        precision=precision,
        kind=f"generate {sources} {beams}",
        goals=GOALS,
    )


def tokenize(model: str, kind: str, quick: bool) -> Race:
    count = 20 if quick else 2500
    inputs = texts.paragraphs()[:count] + texts.fortunes()[:count]
    work = text_work("tokenize", model, inputs, {}, sum(len(text.encode()) for text in inputs) / 1e6)
    peer = Contender(
        "tokenizers", "tokenizers_library", modes=rivals.modes(("call", ("encode_batch_fast", "encode_batch")))
    )
    return Race(f"Tokenize on one thread, {kind} of {short_name(model)}", "MB/s", work, [peer], goals={"speed": 2})


@dataclass(frozen=True)
class Task:
    """A text task, against PyTorch alone. The counts of short and of long inputs make a second or two of work."""

    task: str
    model: str
    short: int
    long: int
    settings: Json = field(default_factory=dict)
    words: int = 250  # In a long input.
    prefix: str = ""


GREEDY = {"beams": 1, "max_tokens": 20}
TASKS = {
    "classify": Task("classify", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", 48, 3),
    "zero-shot": Task("zero_shot", "facebook/bart-large-mnli", 3, 1, {"labels": ["work", "science"]}, 100),
    "tag": Task("tag", "dslim/bert-base-NER", 24, 2),
    "answer": Task("answer", "distilbert/distilbert-base-cased-distilled-squad", 32, 3, QUERY),
    "fill": Task("fill", "FacebookAI/roberta-base", 20, 2),
    "embed": Task("embed", MPNET, 24, 2),
    "translate": Task("generate", FLAN, 4, 0, GREEDY, prefix=TRANSLATE),
    "summarise": Task("generate", FLAN, 0, 1, GREEDY, prefix="summarize: "),
}


def masked(text: str) -> str:
    words = text.split()
    words[len(words) // 2] = "<mask>"
    return " ".join(words)


def text_task(name: str, long: bool, quick: bool) -> Race:
    task = TASKS[name]
    count, words = task.long if long else task.short, task.words
    settings = task.settings
    if quick:
        count, words, settings = 1 if long else 2, 12, settings | {"max_tokens": 2}
    short = texts.manual_sentences() if name == "translate" else texts.sentences()
    inputs = [task.prefix + text for text in (texts.passages(count, words) if long else short[:count])]
    work = text_work(task.task, task.model, list(map(masked, inputs)) if name == "fill" else inputs, settings)
    peers = rivals.pytorch("bf16", ("batch", (1, count) if long and count > 1 else (4, 16)))
    title = f"`{name}`, {count} x {words if long else '8 to 20'} words, {short_name(task.model).split('-finetuned')[0]}"
    return Race(title, "tokens/s" if task.task == "generate" else "texts/s", work, peers, goals=GOALS)
