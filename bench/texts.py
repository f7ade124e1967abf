"""Real text from Debian's packages, in a shuffled order that is the same in every run."""

import gzip
import html
import random
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PROSE = re.compile(r"[A-Z][A-Za-z0-9 ,.;:'\"()?!-]+[.?!]")


def packaged(path: str, package: str) -> Path:
    if not Path(path).exists():
        raise SystemExit(f"error: {path} is missing: install Debian's package {package}")
    return Path(path)


def shuffled(texts: Iterable[str]) -> list[str]:
    distinct = sorted({" ".join(text.split()) for text in texts} - {""})
    random.Random(0).shuffle(distinct)
    return distinct


@cache
def paragraphs() -> list[str]:
    """Of Python's manual, with its code and markup."""
    folder = packaged("/usr/share/doc/python3.11/html/_sources/library", "python3.11-doc")
    return shuffled(part for file in folder.glob("*.txt") for part in file.read_text().split("\n\n"))


@cache
def fortunes() -> list[str]:
    """Plain English of mixed lengths, up to 150 words."""
    folder = packaged("/usr/share/games/fortunes/literature", "fortunes").parent
    files = (file.with_suffix("") for file in folder.glob("*.dat"))
    texts = shuffled(part for file in files for part in file.read_text(errors="replace").split("\n%\n"))
    return [text for text in texts if text.isascii() and text.isprintable() and 4 <= len(text.split()) <= 150]


def is_sentence(text: str) -> bool:
    return 8 <= len(text.split()) <= 20 and PROSE.fullmatch(text) is not None


@cache
def sentences() -> list[str]:
    """About 20 tokens each."""
    return list(filter(is_sentence, fortunes()))


@cache
def manual_sentences() -> list[str]:
    """Of the Debian Reference, to translate."""
    file = packaged("/usr/share/debian-reference/debian-reference.en.txt.gz", "debian-reference-en")
    return list(filter(is_sentence, shuffled(re.split(r"\n\s*\n", gzip.decompress(file.read_bytes()).decode()))))


def passages(count: int, words: int) -> list[str]:
    """Paragraphs of prose, end to end. A word is about 1.25 tokens."""
    prose = " ".join(text for text in paragraphs() if len(text) > 200 and PROSE.fullmatch(text)).split()
    return [" ".join(prose[i * words : (i + 1) * words]) for i in range(count)]


@cache
def held_out() -> list[str]:
    """To measure accuracy on: three of prose, three of a manual and two of code, each of more than 256 tokens."""
    literature = packaged("/usr/share/games/fortunes/literature", "fortunes").read_text().split("\n%\n")
    prose = " ".join(text for text in shuffled(literature) if len(text) > 300)
    manual = packaged("/usr/share/doc/python3.11/html/_sources/tutorial", "python3.11-doc")
    code = packaged("/usr/lib/python3.11/heapq.py", "libpython3.11-stdlib").parent
    files = [manual / f"{name}.rst.txt" for name in ("classes", "errors", "floatingpoint")]
    files += [code / "shlex.py", code / "sched.py"]
    return [prose[i * 2000 :][:2000] for i in range(3)] + [file.read_text()[3000:5000] for file in files]


def markup_paragraphs(file: Path) -> list[str]:
    parts = re.findall(r"<p>(.*?)</p>", file.read_text(), re.S)
    return [" ".join(html.unescape(re.sub(r"<[^>]*>", "", part)).split()) for part in parts]


@cache
def translations() -> list[tuple[str, str]]:
    """Short paragraphs of the Debian Reference, each with its translators' German."""
    folder = packaged("/usr/share/debian-reference/ch01.de.html", "debian-reference-de").parent
    pairs: dict[str, str] = {}
    for english in folder.glob("ch*.en.html"):
        german = english.with_name(english.name.replace(".en.", ".de."))
        pairs |= dict(zip(markup_paragraphs(english), markup_paragraphs(german), strict=True))
    sources = (text for text in shuffled(pairs) if 6 <= len(text.split()) <= 24 and PROSE.fullmatch(text))
    return [(text, pairs[text]) for text in sources if pairs[text] != text]


def functions() -> list[str]:
    """Short ones, of Python's library."""
    folder = packaged("/usr/lib/python3.11/heapq.py", "libpython3.11-stdlib").parent
    found = (re.findall(r"^def [a-z].*\n(?:(?:    .*)?\n)+", file.read_text(), re.M) for file in folder.glob("*.py"))
    chosen = sorted({text.strip() for texts in found for text in texts if 250 <= len(text) <= 400})
    random.Random(0).shuffle(chosen)
    return chosen


QUESTIONS = (
    "How do I keep a sourdough starter alive?",
    "Why do we have leap years?",
    "What should I pack for a week of hiking?",
    "Explain what a mortgage is.",
    "I can't sleep before exams. Any advice?",
    "What is the difference between weather and climate?",
    "Tell me about the Silk Road.",
    "How does a vaccine work?",
    "Suggest a birthday present for my grandmother.",
    "Why is the sea salty?",
    "Write a short note to thank a neighbour.",
    "How can I learn to play the guitar?",
)
PROGRAMS = (
    "merges two sorted lists",
    "counts the words in a file",
    "checks whether a number is prime",
    "reads a CSV file into a list of dictionaries",
    "finds an item by binary search",
    "converts a number to Roman numerals",
)


def prompts(kind: str) -> list[str]:
    """What a user might ask of a chat model. Half of the code prompts want new code, and half a change to some."""
    if kind == "chat":
        return list(QUESTIONS)
    if kind == "summary":
        return [f"Summarize this text.\n\n{text}" for text in passages(12, 120)]
    if kind == "editing":
        # Swaps the last two letters of every fifteenth word.
        texts = (enumerate(text.split()) for text in passages(40, 70)[28:])
        spoilt = (" ".join(word if i % 15 != 7 else word[:-2] + word[:-3:-1] for i, word in text) for text in texts)
        return [f"Correct the spelling in this text.\n\n{text}" for text in spoilt]
    new = [f"Write a Python function that {task}." for task in PROGRAMS]
    changed = [f"Add type hints to this function.\n\n```python\n{text}\n```" for text in functions()]
    return [prompt for pair in zip(new, changed, strict=False) for prompt in pair]
