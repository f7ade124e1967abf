"""The `tokenizers` library, on one thread."""

import os
import time

import tokenizers

from bench.worker import Json, serve


def reply_to(request: Json) -> Json:
    if request["task"] != "tokenize":
        return {"about": f"tokenizers {tokenizers.__version__}"}
    tokenizer = tokenizers.Tokenizer.from_file(f"{request['model']}/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    encode = getattr(tokenizer, request["call"])
    start = time.perf_counter()
    encodings = encode(request["texts"])
    return {"seconds": time.perf_counter() - start, "sample": sum(map(len, encodings))}


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    serve(reply_to)
