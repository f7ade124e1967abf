"""The program itself under qemu, on processors that lack the newer instructions."""

import os
import platform
import shutil

import pytest
from agreement import FIXTURES, Agreement

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="this is not an x86 build")

# Haswell has AVX2 and no AVX-512, Sandy Bridge only AVX, and the Core 2 not even SSE4.1.
PROCESSORS = ["Haswell", "SandyBridge", "core2duo"]


@pytest.fixture(params=PROCESSORS)
def emulated(request, simak, tmp_path):
    if shutil.which("qemu-x86_64") is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("qemu-user is not installed")
    script = tmp_path / "simak"
    script.write_text(f'#!/bin/sh\nexec qemu-x86_64 -cpu {request.param} "{simak.path}" "$@"\n')
    script.chmod(0o755)
    return type(simak)(script)


def test_results_agree_with_transformers(emulated, tmp_path):
    llama, bert = (
        Agreement(emulated, FIXTURES / "models" / name, FIXTURES / "models" / name, tmp_path, 1e-4)
        for name in ("llama", "bert")
    )
    llama.check_generation("greedy")
    bert.check_embeddings_bf16()
