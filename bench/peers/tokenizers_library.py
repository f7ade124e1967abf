"""The `tokenizers` library, on one thread."""

import os

import tokenizers

from bench.peers import serve, timed, versions
from bench.worker import Json


def tokenize(request: Json) -> Json:
    tokenizer = tokenizers.Tokenizer.from_file(f"{request['model']}/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    reply = timed(lambda: {"sample": getattr(tokenizer, request["call"])(request["texts"])})
    return reply | {"sample": sum(map(len, reply["sample"]))}


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    serve(lambda: versions("tokenizers"), {"tokenize": tokenize})
