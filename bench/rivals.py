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


def modes(*choices: tuple[str, tuple[object, ...]]) -> list[Json]:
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


def pytorch(precision: str, *choices: tuple[str, tuple[object, ...]], shorten: bool = False) -> list[Contender]:
    tried = modes(("dtype", FLOATS), *choices)
    return [Contender("PyTorch", "pytorch", modes=tried, may_shorten=shorten)] if precision == "bf16" else []


def vllm(precision: str) -> list[Contender]:
    return [Contender("vLLM", "servers vllm", settings={"weights": FLOATS[-1]})] if precision == "bf16" else []


def decoders(precision: str, llama_target: float | None, natural: bool = False) -> list[Contender]:
    return [*llama(precision, llama_target, natural), *pytorch(precision)]


def servers(precision: str) -> list[Contender]:
    llamas = [
        Contender(f"llama.cpp {weights}", f"servers llama {weights}", settings={"weights": weights})
        for weights in LLAMA_WEIGHTS[precision]
    ]
    return [*llamas, *vllm(precision)]


def encoders(precision: str, sizes: tuple[int, ...]) -> list[Contender]:
    return pytorch(precision, ("batch", sizes))


def translators(precision: str, sizes: tuple[int, ...]) -> list[Contender]:
    return pytorch(precision, ("batch", sizes), shorten=True)
