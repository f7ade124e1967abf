"""Each fuzz target on its seeds, and on seeded mutations of them. scripts/fuzz goes on for longer, with sanitizers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "fuzz"))
import seeds  # noqa: E402

MUTATIONS = {"model": 300, "schema": 200}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    root = tmp_path_factory.mktemp("fuzz")
    seeds.write(root)
    return root


@pytest.mark.parametrize("target", seeds.TARGETS)
def test_mutated_input_is_taken_or_refused(simak, work, tmp_path, target):
    variables = {"SIMAK_FUZZ_TARGET": target, "SIMAK_FUZZ_PREPARED": work / "prepared", "SIMAK_FUZZ_SCRATCH": tmp_path}
    done = subprocess.run(
        [simak.path.with_name("fuzz"), str(MUTATIONS.get(target, 600)), *sorted((work / "seeds" / target).iterdir())],
        env={**os.environ, **variables, "HF_HUB_OFFLINE": "1"},
        cwd=tmp_path,
        capture_output=True,
    )
    assert done.returncode == 0, (done.stdout[-500:], done.stderr[-300:], tmp_path / "last-input")
