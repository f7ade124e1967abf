"""Who races in each precision, and the modes that each tries first."""

from bench.machine import FEATURES
from bench.race import Contender
from bench.worker import Json

PRECISIONS = ("bf16", "int8", "int4")
#: Without instructions for it, bfloat16 is several times slower than float32 in every peer.
HAS_BF16 = "bf16" in FEATURES
FLOATS = ("float32", "bfloat16") if HAS_BF16 else ("float32",)
#: The first of each is the one that simak's own targets name.
LLAMA_WEIGHTS = {"bf16": ("f16", "bf16") if HAS_BF16 else ("f16",), "int8": ("Q8_0",), "int4": ("Q4_K_M", "Q4_0")}
#: The formats that each engine has in each precision. OpenVINO keeps f16 weights, and computes in float32 or bfloat16.
OPENVINO = {"bf16": ("f16",), "int8": ("int8",), "int4": ("int4 in groups", "int4 by row")}
ONNX = {"bf16": ("f32",), "int8": ("int8",), "int4": ("int4",)}
CTRANSLATE = {"bf16": ("float32",), "int8": ("int8",), "int4": ()}

Choice = tuple[str, tuple[object, ...]]


def modes(*choices: Choice) -> list[Json]:
    """Every combination."""
    combined: list[Json] = [{}]
    for name, values in choices:
        combined = [mode | {name: value} for mode in combined for value in values]
    return combined


def llama(precision: str, target: float | None, natural: bool = False) -> list[Contender]:
    flash = ("flash attention", (True, False))
    tried = modes(("lookup", (0, 2, 5)), ("flash attention", (True,))) if natural else modes(flash)
    return [
        Contender(f"llama.cpp {weights}", f"llama {weights}", None if index else target, tried, {"weights": weights})
        for index, weights in enumerate(LLAMA_WEIGHTS[precision])
    ]


def pytorch(precision: str, *choices: Choice) -> list[Contender]:
    tried = modes(("dtype", FLOATS), *choices)
    return [Contender("PyTorch", "pytorch", modes=tried)] if precision == "bf16" else []


def vllm(precision: str) -> list[Contender]:
    return [Contender("vLLM", "servers vllm", settings={"weights": FLOATS[-1]})] if precision == "bf16" else []


def peer(name: str, engine: str, formats: tuple[str, ...], *choices: Choice) -> list[Contender]:
    """None, if it has no format of that precision."""
    return [Contender(name, engine, modes=modes(("weights", formats), *choices))] if formats else []


def decoders(precision: str, llama_target: float | None, natural: bool = False, long: bool = False) -> list[Contender]:
    # Only the paged pipeline can keep a long prompt.
    tried = modes(("weights", OPENVINO[precision]), ("attention", ("paged",) if long else ("paged", "plain")))
    openvino = [Contender("OpenVINO GenAI", "openvino", modes=tried, slow_to_load=True)]
    if natural:
        lookup = tried[0] | {"attention": "paged, with prompt lookup"}
        openvino.append(Contender("OpenVINO GenAI with lookup", "openvino lookup", modes=[lookup]))
    return [
        *llama(precision, llama_target, natural),
        *openvino,
        *peer("ONNX Runtime GenAI", "onnxruntime", ONNX[precision]),
        *peer("CTranslate2", "ctranslate2", CTRANSLATE[precision]),
        *pytorch(precision),
    ]


def servers(precision: str) -> list[Contender]:
    llamas = [
        Contender(f"llama.cpp {weights}", f"servers llama {weights}", settings={"weights": weights})
        for weights in LLAMA_WEIGHTS[precision]
    ]
    return [*llamas, *peer("OpenVINO GenAI", "openvino", OPENVINO[precision]), *vllm(precision)]


def encoders(precision: str, sizes: tuple[int, ...]) -> list[Contender]:
    batch, calibrated = ("batch", sizes), ("int8 calibrated",) if precision == "int8" else ()
    return [
        *peer("OpenVINO", "openvino", OPENVINO[precision] + calibrated, batch),
        *peer("ONNX Runtime", "onnxruntime", ONNX[precision], batch),
        *peer("CTranslate2", "ctranslate2", CTRANSLATE[precision], batch),
        *pytorch(precision, batch),
    ]


def translators(precision: str, sizes: tuple[int, ...]) -> list[Contender]:
    batch = ("batch", sizes)
    return [
        *peer("CTranslate2", "ctranslate2", CTRANSLATE[precision], batch),
        *peer("OpenVINO", "optimum openvino", OPENVINO[precision], batch),
        *peer("ONNX Runtime", "optimum onnx", ONNX[precision], batch),
        *pytorch(precision, batch),
    ]
