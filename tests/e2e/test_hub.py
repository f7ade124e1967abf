"""Downloads, against a mock hub on loopback. huggingface_hub is the judge of the cache."""

import fcntl
import json
import os
import pty
import random
import resource
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download
from mock_hub import REPO, MockHub, etag

WEIGHTS = "model.safetensors"
DATA = random.Random(0).randbytes(300_000)
TOKEN = "hf_not_a_real_token"
TOKENIZER = {
    "config.json": b'{"model_type": "bert"}',
    "tokenizer_config.json": b"{}",
    "tokenizer.json": json.dumps(
        {
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "added_tokens": [],
            "model": {
                "type": "WordPiece",
                "unk_token": "[UNK]",
                "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100,
                "vocab": {"[UNK]": 0, "tea": 1},
            },
        }
    ).encode(),
}
NEEDED = {**TOKENIZER, WEIGHTS: DATA}
UNNEEDED = {"README.md": b"#", "pytorch_model.bin": b"old", "onnx/config.json": b"{ }", "vocab.txt": b"tea"}
DEEP_LISTING = b'[{"type": "file", "path": "a", "oid": "", "lfs": {"size": 1, "oid": %b}}]' % (
    b"[" * 500_000 + b"]" * 500_000
)


class User:
    """Runs simak with a cache of its own, and none of this machine's hub or proxy settings."""

    def __init__(self, simak, hub, home):
        self.simak, self.hub, self.home = simak, hub, home
        self.cache = home / ".cache/huggingface/hub"
        self.repo = self.cache / "models--org--model"
        self.blob = self.repo / "blobs" / etag(WEIGHTS, DATA)
        self.partial = Path(f"{self.blob}.incomplete")

    def start(self, *args, preexec_fn=None, stderr=subprocess.PIPE, **env):
        kept = {name: value for name, value in os.environ.items() if name.endswith(("SAN_OPTIONS", "LIBRARY_PATH"))}
        env = {**kept, "HOME": self.home, "HF_ENDPOINT": self.hub.url, **env}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": stderr}
        return subprocess.Popen([self.simak.path, *args], env=env, text=True, preexec_fn=preexec_fn, **pipes)

    def run(self, *args, status=0, **env):
        process = self.start(*args, **env)
        out, error = process.communicate()
        assert process.returncode in ([0] if status == 0 else [1, 2]), error
        assert TOKEN not in out + (error or "")
        return error if status else out

    def pull(self, model=REPO, **env):
        return Path(self.run("pull", model, **env).strip())

    def refusal(self, model=REPO, **env):
        return self.run("pull", model, status=1, **env)

    def tokenize(self, **env):
        return self.run("tokenize", REPO, "tea", **env)

    def python(self, function, *args, **options):
        return Path(function(REPO, *args, cache_dir=self.cache, endpoint=self.hub.url, token=False, **options))


@pytest.fixture
def hub():
    with MockHub() as server:
        server.publish({**UNNEEDED, **NEEDED})
        yield server


@pytest.fixture
def user(simak, hub, tmp_path):
    user = User(simak, hub, tmp_path)
    yield user
    # Whatever happened, Python finds nothing wrong with the cache, and each blob is what its name says.
    if user.cache.exists():
        assert not scan_cache_dir(user.cache).warnings
    for blob in user.repo.glob("blobs/*"):
        assert blob.suffix == ".incomplete" or blob.name in (etag(name, blob.read_bytes()) for name in ("", WEIGHTS))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def status(code, **headers):
    return lambda request: request.reply(code, b"no", {name.replace("_", "-"): headers[name] for name in headers})


def cut(count):
    return lambda request: request.send_file(DATA, stop_at=count)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_fetches_only_what_is_needed_and_python_uses_it(user, hub):
    folder = user.pull()
    assert contents(folder) == NEEDED
    assert os.readlink(folder / WEIGHTS) == f"../../blobs/{user.blob.name}"
    assert (user.repo / "refs/main").read_text() == hub.branches["main"]
    assert user.python(hf_hub_download, WEIGHTS, local_files_only=True) == folder / WEIGHTS
    assert contents(user.python(snapshot_download)) == {**NEEDED, **UNNEEDED}
    assert len(hub.gets(WEIGHTS)) == 1


SHARDED = {
    "model.safetensors.index.json": b'{"weight_map": {"a": "a 1.safetensors", "b": "b.safetensors"}}',
    "a 1.safetensors": b"a",
    "b.safetensors": b"b",
}
SENTENCE = {
    "modules.json": b'[{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Dense"}, {"path": "3_Normalize"}]',
    "1_Pooling/config.json": b"{}",
    "2_Dense/config.json": b"",
    "2_Dense/pytorch_model.bin": b"dense",
}
TEMPLATES = {"chat_template.jinja": b"a", "additional_chat_templates/tool_use.jinja": b"b"}


@pytest.mark.parametrize(
    ("needed", "unneeded"),
    [
        ({**TOKENIZER, **SHARDED, **TEMPLATES}, {"consolidated.safetensors": b"c", "pytorch_model.bin": b"d"}),
        ({**NEEDED, **SENTENCE}, {"checkpoint-5/model.safetensors": b"c"}),
        ({"source.spm": b"a", "target.spm": b"b", "vocab.json": b"{}", "pytorch_model.bin": b"c"}, {"tf.h5": b"d"}),
        ({"adapter_config.json": b"{}", "adapter_model.safetensors": b"a"}, {"adapter_model.bin": b"b"}),
    ],
)
def test_selects_files(user, hub, needed, unneeded):
    hub.publish({**needed, **unneeded})
    assert contents(user.pull()) == needed


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"model.gguf": b"GGUF"}, "GGUF"),
        ({**NEEDED, "modules.json": b'[{"path": "../other"}]'}, "outside the model's folder"),
        ({"model.safetensors.index.json": b'{"weight_map": {"a": "../a"}}', "../a": b"a"}, "outside"),
        ({"model.safetensors.index.json": b'{"weight_map": {"a": "a.safetensors"}}'}, "lacks the shard a.safetensors"),
    ],
)
def test_refuses_a_repository_it_cannot_use(user, hub, files, cause):
    hub.publish(files)
    assert cause in user.refusal()


def test_a_tokenizer_needs_no_weights_and_then_no_network(user, hub):
    user.tokenize()
    assert contents(user.repo / "snapshots" / hub.branches["main"]) == TOKENIZER
    hub.seen.clear()
    user.tokenize()
    assert not hub.seen
    assert f"lacks {WEIGHTS}" in user.refusal(HF_HUB_OFFLINE="1")
    assert contents(user.pull()) == NEEDED


def test_uses_what_python_downloaded(user, hub):
    folder = user.python(snapshot_download, allow_patterns=list(NEEDED))
    hub.seen.clear()
    user.tokenize()
    assert not hub.seen
    assert user.pull() == folder
    assert not hub.gets(WEIGHTS)


def test_completes_single_files_from_python_at_their_commit(user, hub):
    folder = user.python(hf_hub_download, "tokenizer.json").parent
    hub.publish({**NEEDED, "config.json": b"{}"})
    user.tokenize()
    assert contents(folder) == TOKENIZER
    hub.seen.clear()
    user.tokenize()
    assert not hub.seen


def test_moves_on_when_the_cached_commit_is_gone(user, hub):
    user.python(hf_hub_download, "config.json")
    del hub.commits[hub.branches["main"]]
    hub.branches["main"] = "a" * 40
    hub.commits["a" * 40] = NEEDED
    user.tokenize()
    assert contents(user.repo / "snapshots" / ("a" * 40)) == TOKENIZER


def test_an_update_replaces_the_old_copy_only_when_it_is_whole(user, hub):
    old = user.pull()
    hub.publish({**NEEDED, WEIGHTS: b"new"})
    hub.faults[WEIGHTS] = [status(400)]
    assert "status 400" in user.refusal()
    assert user.pull(HF_HUB_OFFLINE="yes") == old
    assert contents(user.pull()) == {**NEEDED, WEIGHTS: b"new"}
    assert len(hub.gets("tokenizer.json")) == 1


def test_revisions(user, hub):
    commit = hub.publish({**NEEDED, WEIGHTS: b"pr"}, branch="refs/pr/1")
    assert user.pull(f"{REPO}@refs/pr/1").name == commit
    assert user.pull(f"{REPO}@{commit}", TRANSFORMERS_OFFLINE="1").name == commit
    assert user.python(hf_hub_download, WEIGHTS, revision="refs/pr/1", local_files_only=True).read_bytes() == b"pr"
    assert 'no revision "v9"' in user.refusal(f"{REPO}@v9")


def test_offline_and_unreachable(user, hub):
    assert "HF_HUB_OFFLINE" in user.refusal(HF_HUB_OFFLINE="ON")
    assert not hub.seen
    folder = user.pull()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert user.pull(HF_ENDPOINT=f"http://127.0.0.1:{deaf.getsockname()[1]}") == folder


@pytest.mark.parametrize(
    ("variable", "value", "cache"),
    [("HF_HUB_CACHE", "~/a", "a"), ("HF_HOME", "${HOME}/b", "b/hub"), ("XDG_CACHE_HOME", "$HOME", "huggingface/hub")],
)
def test_cache_variables(user, variable, value, cache):
    assert user.pull(**{variable: value}).parents[2] == user.home / cache


def test_a_cut_body_is_resumed(user, hub):
    hub.faults[WEIGHTS] = [cut(1000), cut(2000)]
    assert contents(user.pull()) == NEEDED
    assert [seen.range for seen in hub.gets(WEIGHTS)] == [None, "bytes=1000-", "bytes=3000-"]


@pytest.mark.parametrize(
    "fault",
    [
        lambda request: request.reply(200, DATA),
        lambda request: request.reply(206, DATA[5:], {"Content-Range": f"bytes 5-{len(DATA) - 1}/{len(DATA)}"}),
        lambda request: request.send_file(DATA[::-1]),
        status(416),
    ],
    ids=["ignored", "other part", "wrong bytes", "refused"],
)
def test_a_range_that_goes_wrong(user, hub, fault):
    hub.faults[WEIGHTS] = [cut(1000), fault]
    assert contents(user.pull()) == NEEDED


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        (WEIGHTS, DATA[::-1], "checksum"),
        ("config.json", TOKENIZER["config.json"].upper(), "checksum"),
        (WEIGHTS, DATA + b"!", "more than"),
    ],
    ids=["sha256", "sha1", "too long"],
)
def test_wrong_content_is_discarded(user, hub, name, body, cause):
    hub.faults[f"/{name}"] = [lambda request: request.reply(200, body)] * 2
    message = user.refusal()
    assert cause in message and name in message
    assert not list(user.repo.glob("blobs/*.incomplete"))
    hub.faults.clear()
    assert contents(user.pull()) == NEEDED


def test_a_truncated_blob_is_fetched_again(user):
    user.pull()
    user.blob.write_bytes(DATA[:10])
    assert contents(user.pull()) == NEEDED


def test_busy_servers_are_tried_again_but_not_for_ever(user, hub):
    hub.faults["/revision/"] = [status(429, Retry_After=3600)]
    assert "3600 s" in user.refusal()
    hub.faults["/revision/"] = [status(503, Retry_After=0)] * 5
    assert "503" in user.refusal()
    hub.faults = {part: [status(429, Retry_After=0), status(502, Retry_After=0)] for part in ("/revision/", "/tree/")}
    hub.faults[WEIGHTS] = [status(500)]
    assert contents(user.pull()) == NEEDED


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_only(user, hub, source):
    if source == "file":
        user.cache.mkdir(parents=True)
        (user.cache.parent / "token").write_text(f"{TOKEN}\r\n")
    with MockHub() as cdn:
        cdn.faults["/signed"] = [cut(1000), cut(None)]
        hub.faults[WEIGHTS] = [status(307, Location="/moved")] * 2
        hub.faults["/moved"] = [status(302, Location=f"{cdn.url}/signed")] * 2
        assert contents(user.pull(**({"HF_TOKEN": TOKEN} if source == "variable" else {}))) == NEEDED
    assert {seen.authorization for seen in hub.seen} == {f"Bearer {TOKEN}"}
    assert [(seen.authorization, seen.range) for seen in cdn.seen] == [(None, None), (None, "bytes=1000-")]


@pytest.mark.parametrize(
    ("part", "fault", "cause"),
    [
        (WEIGHTS, status(302, Location=WEIGHTS), "loop"),
        (WEIGHTS, status(302, Location="file:///dev/null"), "not HTTPS"),
        ("config.json", status(403, X_Error_Code="GatedRepo"), "gated"),
        ("/revision/", status(401, X_Error_Message=f"Bad token {TOKEN}"), "rejects your token"),
        ("/revision/", status(200), "not a Hugging Face hub"),
        ("/revision/", lambda request: request.reply(200, b'{"sha": "../x"}'), "not a Hugging Face hub"),
    ],
)
def test_refusals_name_their_cause(user, hub, part, fault, cause):
    hub.faults[part] = [fault] * 20
    assert cause in user.refusal(HF_TOKEN=TOKEN)


@pytest.mark.parametrize(("listed", "cause"), [("../" + "a" * 61, "invalid checksum"), ("*" * 64, "gated")])
def test_an_etag_must_be_a_checksum(user, hub, listed, cause):
    hub.listed_etags[WEIGHTS] = listed
    assert cause in user.refusal()
    assert not user.repo.exists()


def test_wrong_names_and_settings(user, hub):
    (user.home / WEIGHTS).touch()
    assert "no folder" in user.refusal(user.home / "modle")
    assert "is a file" in user.refusal(user.home / WEIGHTS)
    assert "by its id" in user.refusal(f"{hub.url}/{REPO}")
    for name in ["a/b/c", "org/a b", "org--x/model", f"{REPO}@", f"{REPO}@../x"]:
        assert "neither a folder nor" in user.refusal(name)
    assert "line break" in user.refusal(HF_TOKEN=f"{TOKEN}\nmore")
    assert not hub.seen
    assert "no such model" in user.refusal("org/modle")
    assert not user.cache.exists()


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_proxies(user, hub, variable):
    with MockHub() as proxy:
        proxy.faults[hub.url] = [status(418)]
        assert "418" in user.refusal(**{variable: proxy.url})
        assert contents(user.pull(**{variable: proxy.url, "NO_PROXY": "127.0.0.1"})) == NEEDED
    assert len(proxy.seen) == 1


def test_a_failed_write_keeps_what_arrived(user, hub):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "cannot write" in user.refusal(preexec_fn=limit_file_size)
    assert contents(user.pull()) == NEEDED
    assert hub.gets(WEIGHTS)[-1].range == "bytes=100000-"


def test_a_file_that_the_disk_cannot_hold_is_not_begun(user, hub):
    listed = [hub.entry(*file) for file in NEEDED.items()]
    listed[-1]["lfs"]["size"] = 1 << 60
    hub.faults["/tree/"] = [lambda request: request.reply(200, json.dumps(listed).encode())]
    assert "MB free" in user.refusal()
    assert hub.gets(WEIGHTS) == []


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda request: request.reply(200, b"[]", {"Link": f'<{request.server.url}/tree/>; rel="next"'}), "100 pages"),
        (lambda request: request.reply(200, b" " * ((32 << 20) + 1)), "33554432 bytes"),
        (lambda request: request.reply(200, DEEP_LISTING), "not a Hugging Face hub"),
    ],
    ids=["endless", "huge", "deep"],
)
def test_a_listing_has_limits(user, hub, fault, cause):
    hub.faults["/tree/"] = [fault] * 101
    assert cause in user.refusal()


def test_inspect_names_a_missing_folder_for_temporary_files(user):
    assert "set TMPDIR" in user.run("inspect", REPO, status=1, TMPDIR=user.home / "absent")


def stall(until):
    def answer(request):
        request.send_file(DATA, stop_at=100_000)
        until.wait()
        request.wfile.write(DATA[100_000:])

    return answer


def test_progress_is_shown_on_a_terminal(user, hub):
    def slowly(request):
        request.send_file(DATA, stop_at=0)
        for start in range(0, len(DATA), 50_000):
            time.sleep(0.1)
            request.wfile.write(DATA[start : start + 50_000])

    hub.faults[WEIGHTS] = [slowly]
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    user.pull(stderr=terminal, TERM="xterm")
    shown = os.read(screen, 100_000).decode()
    os.close(screen)
    os.close(terminal)
    assert WEIGHTS in shown and "%" in shown


def test_a_kill_midway(user, hub):
    killed = threading.Event()
    hub.faults[WEIGHTS] = [stall(killed)]
    with user.start("pull", REPO) as process:
        wait_until(lambda: user.partial.exists() and user.partial.stat().st_size == 100_000)
        process.kill()
    killed.set()
    assert not scan_cache_dir(user.cache).warnings
    assert f"lacks {WEIGHTS}" in user.refusal(f"{REPO}@{hub.branches['main']}", HF_HUB_OFFLINE="1")
    assert contents(user.pull()) == NEEDED
    assert hub.gets(WEIGHTS)[-1].range == "bytes=100000-"


def test_two_processes_download_once_under_pythons_lock(user, hub):
    go_on = threading.Event()
    hub.faults[WEIGHTS] = [stall(go_on)]
    processes = [user.start("pull", REPO) for _ in range(2)]
    wait_until(lambda: hub.gets(WEIGHTS) and len(hub.gets("revision/main")) == 2)
    lock = user.cache / ".locks" / user.repo.name / f"{user.blob.name}.lock"
    with lock.open() as file, pytest.raises(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    time.sleep(0.1)
    go_on.set()
    for process in processes:
        assert contents(Path(process.communicate()[0].strip())) == NEEDED
    assert len(hub.gets(WEIGHTS)) == 1


@pytest.mark.parametrize("name", ["llama", "llama-mqa-biases-sharded"])
def test_inspect_fetches_only_headers_and_leaves_nothing_behind(user, hub, tmp_path, name):
    folder = Path(__file__).resolve().parents[1] / "fixtures/models" / name
    files = contents(folder)
    hub.publish(files)
    for file, data in files.items():
        if file.endswith(".safetensors"):
            header = 8 + int.from_bytes(data[:8], "little")
            hub.faults[f"/{file}"] = [lambda exchange, data=data, end=header: exchange.send_file(data, stop_at=end)]
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    assert user.run("inspect", REPO, TMPDIR=scratch) == user.run("inspect", folder)
    assert not hub.gets("tokenizer.json") and not list(scratch.iterdir()) and not user.cache.exists()
