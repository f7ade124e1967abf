"""What is raced: each function makes one row. With `quick`, sizes are only enough to show that the row runs."""

from dataclasses import dataclass, field
from functools import cache

import tokenizers

from bench import texts
from bench.models import MINILM, RANDOM, SMOL, T5, config_of, folder_of
from bench.race import Contender, Race, Work
from bench.worker import Json

SHAPES = {SMOL: "SmolLM2-135M", RANDOM: "0.5B shape"}
LLAMA_MODES = [{"weights": w, "flash attention": flash} for w in ("f16", "bf16") for flash in ("on", "off")]
TRANSLATE = "translate English to German: "
DECODE_PROMPT = 8


def short_name(model: str) -> str:
    return SHAPES.get(model, model.split("/")[-1])


def pytorch(name: str, modes: list[Json], bf16: float, f32: float | None = None) -> list[Contender]:
    """With the target against each. Without bfloat16 instructions float32 is the faster by far, so both are shown."""
    return [
        Contender(f"{name} float32", "pytorch", f32, modes, {"dtype": "float32"}),
        Contender(f"{name} bf16", "pytorch", bf16, modes, {"dtype": "bfloat16"}, may_shorten=True),
    ]


def batch_modes(*sizes: int) -> list[Json]:
    return [{"batch": size} for size in sizes]


@cache
def prose_tokens() -> list[int]:
    tokenizer = tokenizers.Tokenizer.from_file(str(folder_of(SMOL) / "tokenizer.json"))
    return tokenizer.encode(texts.passages(1, 9000)[0]).ids


def decoder_request(model: str, sequences: int, length: int, steps: int) -> Json:
    prompts = [prose_tokens()[i * length : (i + 1) * length] for i in range(sequences)]
    amount = sequences * (steps or length)
    return {"task": "decoder", "model": str(folder_of(model)), "prompts": prompts, "steps": steps, "amount": amount}


def prefill(model: str, quick: bool) -> Race:
    size = 4 if quick else 512
    work = Work(lambda n: decoder_request(model, 1, n, 0), size, "tokens", 16, 512 if model == SMOL else 128)
    rivals = [Contender("llama.cpp", "llama", 1.5, LLAMA_MODES), *pytorch("PyTorch", [{}], 1.5)]
    return Race(f"Prefill, {size} tokens, {SHAPES[model]}", "tokens/s", work, rivals)


def decode_work(model: str, sequences: int, quick: bool) -> Work:
    steps = 1 if quick else (64 if model == SMOL else 24) // (1 if sequences == 1 else 3)
    length = 1 if quick else DECODE_PROMPT
    return Work(lambda n: decoder_request(model, sequences, length, n), steps, "steps", trial=max(steps // 2, 1))


def decode(model: str, quick: bool) -> Race:
    work = decode_work(model, 1, quick)
    rivals = [
        Contender("Memory bandwidth over the weights' size", "simak", 0.85, settings={"task": "read_weights"}),
        Contender("llama.cpp", "llama", 1, LLAMA_MODES),
    ]
    return Race(f"Decode, one sequence, {work.size} steps, {SHAPES[model]}", "tokens/s", work, rivals)


def decode_batch(model: str, quick: bool) -> Race:
    sequences = 2 if quick else 16
    work = decode_work(model, sequences, quick)
    rivals = [
        Contender("simak, one sequence", "simak", 8, work=decode_work(model, 1, quick)),
        Contender("llama.cpp", "llama", None, LLAMA_MODES),
    ]
    return Race(f"Decode, {sequences} sequences, {work.size} steps, {SHAPES[model]}", "tokens/s", work, rivals)


def attention_request(model: str, length: int) -> Json:
    config = config_of(folder_of(model))
    heads, width = config["num_attention_heads"], config["hidden_size"]
    shape = {"heads": heads, "kv_heads": config["num_key_value_heads"], "head_size": width // heads}
    return {"task": "attention", "length": length, "amount": 2 * length * (length + 1) * width / 1e9} | shape


def attention(model: str, quick: bool) -> Race:
    work = Work(lambda n: attention_request(model, n), 128 if quick else 8192, "tokens", 1024, 4096, power=2)
    rivals = pytorch("PyTorch SDPA", [{"K and V": "grouped"}, {"K and V": "repeated"}], 1.5)
    return Race(f"Causal attention, {work.size:,} tokens, heads of the {SHAPES[model]}", "GFLOP/s", work, rivals)


def text_work(task: str, model: str, inputs: list[str], settings: Json, amount: float | None = None) -> Work:
    def request(count: int) -> Json:
        # A part counts by its share of the characters, since its texts may be shorter or longer than the rest.
        share = sum(map(len, inputs[:count])) / sum(map(len, inputs))
        part = {"texts": inputs[:count], "amount": share * (amount or len(inputs))}
        return {"task": task, "model": str(folder_of(model))} | part | settings

    return Work(request, len(inputs), "texts", max(len(inputs) // 64, 1))


def embed_mixed(quick: bool) -> Race:
    work = text_work("embed", MINILM, texts.fortunes()[: 4 if quick else 160], {})
    rivals = pytorch("sentence-transformers", batch_modes(16, 8, 32, 64), 2, 2)
    return Race(f"Embed {work.size} texts of 4 to 150 words, {short_name(MINILM)}", "texts/s", work, rivals)


def beam_sources(quick: bool) -> list[str]:
    return [TRANSLATE + text for text in texts.manual_sentences()[: 2 if quick else 16]]


def beams(quick: bool) -> Race:
    work = text_work("generate", T5, beam_sources(quick), {"beams": 4, "max_tokens": 3 if quick else 64})
    rivals = pytorch("transformers", batch_modes(16, 8), 4)
    return Race(f"Translate {work.size} sentences with 4 beams, {short_name(T5)}", "tokens/s", work, rivals)


def tokenize(model: str, kind: str, quick: bool) -> Race:
    count = 20 if quick else 2500
    inputs = texts.paragraphs()[:count] + texts.fortunes()[:count]
    work = text_work("tokenize", model, inputs, {}, sum(len(text.encode()) for text in inputs) / 1e6)
    rival = Contender("tokenizers", "tokenizers_library", 1, [{"call": "encode_batch_fast"}, {"call": "encode_batch"}])
    return Race(f"Tokenize {work.size:,} paragraphs on one thread, {kind} ({short_name(model)})", "MB/s", work, [rival])


@dataclass(frozen=True)
class Task:
    """A text task. The counts of short and of long inputs make a second or two of work."""

    task: str
    model: str
    peer: str
    short: int
    long: int
    settings: Json = field(default_factory=dict)
    words: int = 250  # In a long input.
    prefix: str = ""


QUERY = {"query": "What does the function return?"}
GREEDY = {"beams": 1, "max_tokens": 20}
TASKS = {
    "rerank": Task("rerank", "cross-encoder/ms-marco-MiniLM-L6-v2", "CrossEncoder", 128, 10, QUERY),
    "classify": Task("classify", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "pipeline", 48, 3),
    "zero-shot": Task("zero_shot", "facebook/bart-large-mnli", "pipeline", 3, 1, {"labels": ["work", "science"]}, 100),
    "tag": Task("tag", "dslim/bert-base-NER", "pipeline", 24, 2),
    "answer": Task("answer", "distilbert/distilbert-base-cased-distilled-squad", "transformers", 32, 3, QUERY),
    "fill": Task("fill", "FacebookAI/roberta-base", "pipeline", 20, 2),
    "embed": Task("embed", "sentence-transformers/all-mpnet-base-v2", "sentence-transformers", 24, 2),
    "translate": Task("generate", "google/flan-t5-base", "transformers", 4, 0, GREEDY, prefix=TRANSLATE),
    "summarise": Task("generate", "google/flan-t5-base", "transformers", 0, 1, GREEDY, prefix="summarize: "),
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
    rivals = pytorch(task.peer, batch_modes(4, 1, 16) if long else batch_modes(16, 4, 64), 2)
    title = f"`{name}`, {count} x {words if long else '8 to 20'} words, {short_name(task.model)}"
    return Race(title, "tokens/s" if task.task == "generate" else "texts/s", work, rivals)
