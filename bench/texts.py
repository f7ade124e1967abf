"""Real text from Debian's packages, in a shuffled order that is the same in every run."""

import gzip
import random
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

PROSE = re.compile(r"[A-Z][A-Za-z0-9 ,.;:'\"()?!-]+[.?!]")


def installed(path: str, package: str) -> Path:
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
    folder = installed("/usr/share/doc/python3.11/html/_sources/library", "python3.11-doc")
    return shuffled(part for file in folder.glob("*.txt") for part in file.read_text().split("\n\n"))


@cache
def fortunes() -> list[str]:
    """Plain English of mixed lengths, up to 150 words."""
    folder = installed("/usr/share/games/fortunes/literature", "fortunes").parent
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
    file = installed("/usr/share/debian-reference/debian-reference.en.txt.gz", "debian-reference-en")
    return list(filter(is_sentence, shuffled(re.split(r"\n\s*\n", gzip.decompress(file.read_bytes()).decode()))))


def passages(count: int, words: int) -> list[str]:
    """Paragraphs of prose, end to end. A word is about 1.25 tokens."""
    prose = " ".join(text for text in paragraphs() if len(text) > 200 and PROSE.fullmatch(text)).split()
    return [" ".join(prose[i * words : (i + 1) * words]) for i in range(count)]
