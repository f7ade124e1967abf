"""The inputs on which each task is recorded: for each model, its cases by name."""

from typing import Any

from real_texts import FERRY, NEWS, SCIENCE, SCRIPTS, SPEECH
from task_results import Json


def case(command: str, *inputs: str | Json, **options: Any) -> Json:
    lines = [{"text": line} if isinstance(line, str) else line for line in inputs]
    return {"command": command, "options": options, "inputs": lines}


# A tiny checkpoint has a token for each ASCII character, and takes 64 of them.
SHORT = ["Snow fell.", "Zoë met 🦔 in Łódź, by the old mill."]
LONG = SCIENCE[:230]
PAIR = {"text": "The well is dry.", "text_pair": "It rained."}
ASKED = {"text": "Ada won the cup.", "question": "Who won?"}
QUERIED = {"text": "Trains leave hourly.", "query": "When?"}
USUAL = {
    "classify": {
        "own": case("classify", *SHORT, PAIR, LONG, truncate=True),
        "zero-shot": case("classify", *SHORT, LONG, labels="wet, dry,odd", truncate=True),
    },
    "tag": {"simple": case("tag", *SHORT, LONG)},
    "answer": {"windows": case("answer", *SHORT, ASKED, LONG, question="Where?")},
    "fill": {"masks": case("fill", "Snow <mask>ell.", "<mask> melted by no<mask>n.")},
}
RERANK = {"scores": case("rerank", *SHORT, QUERIED, LONG, query="Is it cold?", truncate=True)}


def translation(english: str | None, *targets: str) -> Json:
    lines = [{"text": "The well is dry.", "target_lang": target} for target in targets]
    first = {"target_lang": targets[0]} | ({"source_lang": english} if english else {})
    if english:
        lines.append({"text": "The pier is old.", "source_lang": targets[1]})
    scored = [{**line, "target": "the sea wall"} for line in lines]
    return {
        "greedy": case("generate", *lines, max_tokens=8, **first),
        "beams": case("generate", *lines, max_tokens=8, beams=3, **first),
        "score": case("score", *scored, **first),
    }


FAMILIES = ["bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert"]
TINY: dict[str, Json] = {f"{family}-{task}": cases for family in FAMILIES for task, cases in USUAL.items()} | {
    "bert-classify": USUAL["classify"]
    | {
        "sigmoid": case("classify", *SHORT, multi_label=True),
        "one-label": case("classify", *SHORT, labels="wet"),
        "many-labels": case("classify", *SHORT, labels="wet,dry", multi_label=True, template="It is {}!"),
    },
    "bert-tag": USUAL["tag"]
    | {how: case("tag", *SHORT, LONG, aggregation=how, overlap=9) for how in ("first", "average", "max")}
    | {"none": case("tag", *SHORT, aggregation="none")},
    "bert-answer": USUAL["answer"]
    | {
        "settings": case("answer", LONG, question="Why?", window=40, overlap=7, max_answer_tokens=3),
        "no-answer": case("answer", *SHORT, "a", "b c", "Hi", "Tea.", LONG, question="Why?", allow_no_answer=True),
    },
    "bert-fill": {"masks": case("fill", "Snow <mask>ell.", "<mask> melted by no<mask>n.", top_k=9)},
    "bert-multi-label": {"own": case("classify", *SHORT)},
    "bert-regression": {"own": case("classify", *SHORT, PAIR) | {"regression": True}},
    "modernbert-mean": USUAL["classify"] | {"many-labels": case("classify", *SHORT, labels="a,b", multi_label=True)},
    "llama-classify": USUAL["classify"],
    "gpt2-classify": USUAL["classify"],
    "bart-classify": USUAL["classify"],
    "bart-answer": USUAL["answer"],
    "bert-rerank": RERANK | {"logit": case("rerank", *SHORT, query="Is it cold?", logit=True, prompt="Q: ")},
    "xlm-roberta-rerank": RERANK,
    "bert-rerank-pooled": RERANK,
    "qwen3-rerank": RERANK
    | {"logit": case("rerank", *SHORT, query="Cold?", logit=True, prompt="Judge.", truncate=True)},
    "bert-prompts": {
        "default": case("embed", *SHORT, "  Two</s>PARTS ", LONG, truncate=True),
        "named": case("embed", *SHORT, prompt_name="query", dimensions=20),
        "given": case("embed", *SHORT, prompt="About THIS: "),
        "none": case("embed", *SHORT, prompt=""),
    },
    "qwen3-embed": {
        "plain": case("embed", "red kite", "red kite", LONG, truncate=True),
        "named": case("embed", *SHORT, prompt_name="query", dimensions=5),
    },
    "qwen3-embed-messages": {"template": case("embed", *SHORT, LONG, prompt="Find.", truncate=True)},
    "mbart": translation("en_XX", "de_DE", "fr_XX"),
    "mbart50": translation("en_XX", "de_DE", "fr_XX"),
    "m2m100": translation("en", "de", "fr"),
    "nllb": translation("eng_Latn", "deu_Latn", "fra_Latn"),
    "marian": translation(None, "deu", "fra"),
}

HERONS = ["Herons nest in early spring.", "Herons are grey.", "Trains leave hourly."]
VISIT = "Ada Lovelace wrote to Charles Babbage of the Royal Society from Ockham Park in Surrey."
#: Over 512 tokens, with names and an answer near its end.
REPORT = f"{VISIT} {NEWS} {SPEECH} {SCIENCE} {FERRY} {SCRIPTS} Captain Okonkwo of the Red Cross sailed for Lisbon."
SENTENCES = ["tea", FERRY, SCRIPTS, REPORT]


def masked(mask: str) -> Json:
    texts = ["Paris is the {} of France.", "Snow {} and melted by {}.", NEWS.replace("ferry", "{}")]
    return {"masks": case("fill", *(text.replace("{}", mask) for text in texts))}


REAL: dict[str, Json] = {
    "cross-encoder/ms-marco-MiniLM-L6-v2": {
        "scores": case("rerank", *HERONS, REPORT, query="When do herons nest?", truncate=True)
    },
    "dslim/bert-base-NER": {
        "simple": case("tag", VISIT, SCRIPTS, FERRY, REPORT),
        "first": case("tag", VISIT, SCRIPTS, aggregation="first"),
    },
    "distilbert/distilbert-base-cased-distilled-squad": {
        "windows": case(
            "answer",
            {"text": FERRY, "question": "Why was the ferry cancelled?"},
            {"text": SCRIPTS, "question": "Where did Živković meet Dvořák?"},
            {"text": REPORT, "question": "Who sailed for Lisbon?"},
        )
    },
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": {
        "own": case("classify", "A warm, funny film.", "It was all right, I suppose.", FERRY, REPORT, truncate=True)
    },
    "FacebookAI/roberta-base": masked("<mask>"),
    "sentence-transformers/all-mpnet-base-v2": {"vectors": case("embed", *SENTENCES, truncate=True)},
    "intfloat/e5-small-v2": {"vectors": case("embed", *SENTENCES, prompt="query: ", truncate=True)},
    "FacebookAI/xlm-roberta-base": masked("<mask>"),
    "answerdotai/ModernBERT-base": masked("[MASK]"),
    "facebook/bart-large-mnli": {
        "zero-shot": case("classify", FERRY, SCIENCE, labels="travel,physics,sport"),
        "many-labels": case("classify", NEWS, labels="repairs,sport", multi_label=True),
    },
    "facebook/bart-large-cnn": {"beams": case("generate", NEWS)},
    "google/flan-t5-base": {
        "greedy": case("generate", f"translate English to German: {FERRY}", f"summarize: {NEWS}", max_tokens=32),
        "beams": case("generate", "Why is the sky blue?", max_tokens=16, beams=4),
        "score": case("score", {"text": "Explain why the sky is blue.", "target": SCIENCE}),
    },
}
