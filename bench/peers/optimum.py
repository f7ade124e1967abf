"""Encoder-decoders on OpenVINO or ONNX Runtime, which is the argument. Optimum puts `transformers`' search on them."""

import sys
from typing import Any

import torch
import transformers

from bench.conversions import converted
from bench.peers import loaded, serve, timed, versions
from bench.peers.pytorch import generate
from bench.worker import Json

ENGINE = sys.argv[1]


def load(folder: str, threads: int) -> Any:
    if ENGINE == "openvino":
        from optimum.intel import OVModelForSeq2SeqLM

        return OVModelForSeq2SeqLM.from_pretrained(folder, ov_config={"INFERENCE_NUM_THREADS": threads})
    from onnxruntime import SessionOptions
    from optimum.onnxruntime import ORTModelForSeq2SeqLM

    options = SessionOptions()
    options.intra_op_num_threads = threads
    return ORTModelForSeq2SeqLM.from_pretrained(folder, session_options=options, use_merged=False)


def translate(request: Json) -> Json:
    torch.set_num_threads(1)  # Its idle threads would spin beside the engine's.
    model = loaded(load, str(converted(request["model"], ENGINE, request["weights"])), request["threads"])
    with torch.inference_mode():
        return timed(generate(model, request))


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    serve(lambda: versions("optimum-intel" if ENGINE == "openvino" else "optimum-onnx"), {"generate": translate})
