"""Times the CUDA backend beside PyTorch on the same GPU, on random weights that it makes. It needs no network."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

LLAMA = {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 8192}
LLAMAS = {
    "1B": LLAMA
    | {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "tie_word_embeddings": True},
    "8B": LLAMA | {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32},
}
BANDWIDTH_TARGETS = {"1B": 0.6, "8B": 0.8}
TINY = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
TINY_T5 = {"vocab_size": 64, "d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2}
#: What FlashAttention-3 is reported to reach on an H100.
FLASH_3_TFLOPS = 616


@dataclass
class Row:
    workload: str
    unit: str
    simak: float
    beside: str
    other: float
    target: float  #: The least ratio of the two.

    def __str__(self) -> str:
        ratio = self.simak / self.other
        verdict = f"{ratio:.2f}x, target {self.target}x: {'met' if ratio >= self.target else 'SHORT'}"
        return f"{self.workload:<26}{self.simak:>10.1f} {self.unit:<12}{self.beside:<18}{self.other:>10.1f}  {verdict}"


class Bench:
    def __init__(self, programs: Path, rehearses: bool) -> None:
        self.programs, self.rehearses = programs, rehearses
        self.device = torch.device("cpu" if rehearses else "cuda")
        source = torch.randn(self.size(1 << 28, 1 << 16), device=self.device)
        self.bandwidth = 2 * source.nbytes / self.seconds(partial(torch.empty_like(source).copy_, source), repeats=10)

    def size(self, real: int, rehearsed: int) -> int:
        return rehearsed if self.rehearses else real

    def seconds(self, work: Callable[[], object], repeats: int = 1) -> float:
        """The median of three rounds, after one that warms up."""
        times = []
        for _ in range(4):
            start = time.perf_counter()
            for _ in range(repeats):
                work()
            if not self.rehearses:
                torch.cuda.synchronize()
            times.append((time.perf_counter() - start) / repeats)
        return statistics.median(times[1:])

    def run(self, program: str, *args: object) -> Any:
        command = [str(self.programs / program), *map(str, args)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def simak_bench(self, folder: str, *options: object) -> Any:
        return self.run("simak", "bench", folder, "--device", "cuda", "--json", *options)

    def tokens(self, model: Any, *shape: int) -> Any:
        return torch.randint(2, model.config.vocab_size, shape, device=self.device)

    @contextmanager
    def random_model(self, kind: Any, config: Any) -> Iterator[tuple[Any, str]]:
        with self.device:
            model = kind.from_config(config, dtype=torch.bfloat16).eval()
        with tempfile.TemporaryDirectory() as folder:
            model.save_pretrained(folder)
            tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, unk_token="a")).save(f"{folder}/tokenizer.json")
            yield model, folder

    def generating(self, model: Any, prompts: Any, tokens: int, beams: int = 1) -> float:
        lengths = {"min_new_tokens": tokens, "max_new_tokens": tokens}
        settings = {"attention_mask": torch.ones_like(prompts), "do_sample": False, "pad_token_id": 0}
        return self.seconds(partial(model.generate, prompts, num_beams=beams, **lengths, **settings))

    def prefill_attention(self) -> Iterator[Row]:
        heads, size, total = self.size(16, 1), 128, self.size(16384, 128)
        for length in (total // 4, total // 2, total):
            shape = (total // length, heads, length, size)
            tera_flops = 2 * total * length * heads * size / 1e12  # Half of the scores are masked.
            own = tera_flops / self.run("driver", "attention", shape[0], length, length, heads, heads, size)
            q, k, v = (torch.randn(shape, dtype=torch.bfloat16, device=self.device) for _ in range(3))
            with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
                attend = partial(torch.nn.functional.scaled_dot_product_attention, q, k, v, is_causal=True)
                other = tera_flops / self.seconds(attend, repeats=10)
            yield Row(f"prefill attention, {length}", "TFLOP/s", own, "PyTorch's flash", other, 1)
        yield Row(f"prefill attention, {total}", "TFLOP/s", own, "FlashAttention-3", FLASH_3_TFLOPS, 1)

    def decode_attention(self) -> Iterator[Row]:
        sequences, keys, kv_heads, size = self.size(64, 2), self.size(4096, 600), self.size(8, 1), 128
        seconds = self.run("driver", "attention", sequences, keys, 1, 4 * kv_heads, kv_heads, size)
        read = sequences * keys * kv_heads * size * 2 * 2
        yield Row("paged decode attention", "GB/s", read / seconds / 1e9, "bandwidth", self.bandwidth / 1e9, 0.8)

    def decode(self, name: str) -> Iterator[Row]:
        sizes = LLAMAS[name] | (TINY | {"num_key_value_heads": 1} if self.rehearses else {})
        batch, steps = self.size(64, 2), self.size(64, 16)
        with self.random_model(transformers.AutoModelForCausalLM, transformers.LlamaConfig(**sizes)) as (model, folder):
            own = self.simak_bench(folder, "--batch", batch, "--max-tokens", steps, "--prompt-tokens", 8)
            read = sum(weight.nbytes for weight in model.parameters())
            if not model.config.tie_word_embeddings:
                read -= model.get_input_embeddings().weight.nbytes
            lone, limit = own["decode_lone"]["rate"], self.bandwidth / read
            yield Row(f"decode, {name}", "tokens/s", lone, "bandwidth", limit, BANDWIDTH_TARGETS[name])
            prompts = self.tokens(model, batch, 8)
            other = batch * steps / (self.generating(model, prompts, 1 + steps) - self.generating(model, prompts, 1))
            yield Row(f"{batch}-way decode, {name}", "tokens/s", own["decode_batch"]["rate"], "transformers", other, 2)

    def embeddings(self) -> Iterator[Row]:
        config = transformers.BertConfig(**(TINY if self.rehearses else {}))
        with self.random_model(transformers.AutoModel, config) as (model, folder):

            def row(batch: int, length: int, own: float) -> Row:
                ids = self.tokens(model, batch, length)
                other = batch / self.seconds(lambda: model(ids).last_hidden_state.mean(1).cpu(), repeats=16)
                return Row(f"BERT-base, {batch} x {length}", "sentences/s", own, "transformers", other, 2)

            batch, length = self.size(64, 1), self.size(128, 8)
            own = self.simak_bench(folder, "--batch", batch, "--prompt-tokens", length, "--rounds", 9)
            yield row(1, length, own["embed_lone"]["rate"])
            yield row(batch, length, own["embed_batch"]["rate"])

    def beams(self) -> Iterator[Row]:
        sources, length = self.size(32, 2), self.size(64, 4)
        config = transformers.T5Config(decoder_start_token_id=0, **(TINY_T5 if self.rehearses else {}))
        with self.random_model(transformers.AutoModelForSeq2SeqLM, config) as (model, folder):
            own = sources / self.run("driver", "beams", folder, sources, length, length, 4)
            other = sources / self.generating(model, self.tokens(model, sources, length), length, beams=4)
            yield Row("T5-small, 4 beams", "sentences/s", own, "transformers", other, 2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder with simak and driver")
    parser.add_argument("results", type=Path, help="a JSON Lines file to write")
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes and no GPU: the figures mean nothing")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    bench = Bench(args.programs, args.rehearse)
    machine = "a rehearsal" if args.rehearse else torch.cuda.get_device_name()
    print(f"{machine}, PyTorch {torch.__version__}, bandwidth {bench.bandwidth / 1e9:.0f} GB/s", flush=True)

    # The slowest is last, and a row is written at once, so a run that is cut short loses little.
    workloads = [bench.prefill_attention(), bench.decode_attention(), bench.embeddings(), bench.beams()]
    status = 0
    with args.results.open("w") as results:
        for workload in (*workloads, *map(bench.decode, LLAMAS)):
            try:
                for row in workload:
                    print(row, flush=True)
                    print(json.dumps(asdict(row) | {"machine": machine}), file=results, flush=True)
            except Exception:
                traceback.print_exc()
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
