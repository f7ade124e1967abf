"""Fixtures for the tests that drive the built program."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOKENIZER_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.spm"]
MODEL_FILES = [*TOKENIZER_FILES, "model*.safetensors", "*_Dense/*.safetensors"]
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*", "runs/*"]
REFUSALS = {401, 403, 404}

# The tests measure with the functions that the references were recorded with.
sys.path.append(str(ROOT / "tests/reference"))
pytest.register_assert_rewrite("agreement")

# huggingface_hub's HTTP client fails on a timeout of 2^31 milliseconds or more, which is how some say "none".
if timeout := os.environ.get("HF_HUB_ETAG_TIMEOUT"):
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(timeout), 2**31 // 1000))

real_model_tests_run = []


class Simak:
    def __init__(self, path, device=None):
        self.path, self.device = path, device

    def run(self, *args, stdin=None, env=None):
        """`stdin` is bytes or text. `env` is laid over this process's environment, and None removes a variable."""
        data = stdin.encode() if isinstance(stdin, str) else stdin or b""
        variables = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
        command = [self.path, *(arg if isinstance(arg, bytes) else str(arg) for arg in args)]
        if self.device and args[0] not in {"inspect", "tokenize"}:
            command[2:2] = ["--device", self.device]
        return subprocess.run(command, input=data, env=variables, capture_output=True, check=False)

    def json(self, *args, stdin=None, env=None):
        """The parsed lines of a run with --json, which must succeed."""
        flag = [] if "--json" in args else ["--json"]
        done = self.run(*args, *flag, stdin=stdin, env=env)
        assert done.returncode == 0, (done.returncode, done.stderr.decode(errors="replace"), done.stdout[-1000:])
        return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="session")
def simak():
    path = Path(os.environ.get("SIMAK_BUILD", ROOT / "build")).resolve() / "simak"
    if not path.is_file():
        pytest.fail(f"{path} does not exist: build it, or set SIMAK_BUILD to the build folder", pytrace=False)
    return Simak(path, os.environ.get("SIMAK_DEVICE"))


@pytest.fixture(scope="session", autouse=True)
def weight_cache(tmp_path_factory):
    """Not the user's, and too small for published models, which would fill the disk."""
    os.environ["SIMAK_CACHE_GB"] = "0.05"
    os.environ["SIMAK_CACHE"] = str(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. It ends with the module, since Playwright keeps an event loop running in this thread."""
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--no-sandbox"])


def reason_to_skip(error):
    """Why a failed download is no fault of the project's, or None: only being offline and being refused count."""
    from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled

    cause = error
    while cause is not None:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status is not None:
            return f"the hub refused it with status {status}" if status in REFUSALS else None
        cause = cause.__cause__
    return (
        "offline, and it is not cached" if isinstance(error, LocalEntryNotFoundError | OfflineModeIsEnabled) else None
    )


@functools.cache
def download(model_id, tokenizer_only):
    """The model's folder, or the reason to skip."""
    from huggingface_hub import snapshot_download

    patterns = TOKENIZER_FILES if tokenizer_only else MODEL_FILES
    try:
        return Path(snapshot_download(model_id, allow_patterns=patterns, ignore_patterns=OTHER_RUNTIMES))
    except Exception as error:
        if reason := reason_to_skip(error):
            return reason
        raise


@pytest.fixture(scope="session")
def real_model():
    """`real_model(id, tokenizer_only=False)` is the folder of a published model, in the standard cache."""

    def folder(model_id, tokenizer_only=False):
        found = download(model_id, tokenizer_only)
        if isinstance(found, str):
            pytest.skip(f"{model_id}: {found}")
        if not tokenizer_only:
            real_model_tests_run.append(model_id)
        return found

    return folder


def pytest_sessionfinish(session):
    # A run that selects no real-model test at all, such as one of a single file, is not held to this.
    selected = any("real_model" in getattr(item, "fixturenames", ()) for item in getattr(session, "items", ()))
    in_ci = os.environ.get("CI") == "true" and not session.config.option.collectonly
    if in_ci and selected and not real_model_tests_run and session.exitstatus == pytest.ExitCode.OK:
        session.config.get_terminal_writer().line("\nCI needs a test on real weights, and none ran.", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
