"""simak.ray on a cluster of two CPUs, on loopback."""

import http.client
import json
import os
import re
import signal
import socket
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from served import BERT, FIXTURES, LLAMA, PATIENCE, TASKS, until

import simak as package

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Ray's own.
SAMPLING = {"temperature": 1.0, "min_tokens": 60, "max_tokens": 60}


@pytest.fixture(scope="module")
def ray():
    def stay_on_loopback():
        """A replica of Ray Serve listens on every interface, and no setting changes that."""
        from ray._common import tls_utils

        add = tls_utils.add_port_to_grpc_server
        tls_utils.add_port_to_grpc_server = lambda server, address: add(server, address.replace("[::]", "127.0.0.1"))

    # A short path, since Ray's sockets go into it.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, pytest.MonkeyPatch.context() as patch:
        # Without this file Ray asks the clouds' metadata addresses where it runs, even with its statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", os.path.expanduser("~/.cache/huggingface")))
        patch.setenv("HOME", home)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_worker_niceness", "0")  # Else a busy machine starves the workers.
        patch.setenv("RAY_raylet_start_wait_time_s", str(PATIENCE))
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this keeps it to loopback.
        import ray.serve

        import simak.ray  # noqa: F401

        assert ray.util.get_node_ip_address() == "127.0.0.1"
        ray.init(
            "local",
            num_cpus=2,
            include_dashboard=False,
            object_store_memory=200 << 20,
            _temp_dir=home,
            runtime_env={"worker_process_setup_hook": stay_on_loopback},
        )
        try:
            yield ray
        finally:
            ray.shutdown()


@pytest.fixture(scope="module")
def port(ray):
    with socket.create_server(("127.0.0.1", 0)) as free:
        number = free.getsockname()[1]
    ray.serve.start(http_options={"host": "127.0.0.1", "port": number})
    return number


def workers(title):
    """The ids of this process's descendants that Ray has given the title."""
    found = set()
    for child in psutil.Process().children(recursive=True):
        try:
            if title in " ".join(child.cmdline()):
                found.add(child.pid)
        except psutil.NoSuchProcess:
            pass
    return found


def test_no_row_is_lost_or_doubled_when_a_worker_is_killed(ray):
    rows = [{"id": number, "body": f"row {number}", "seed": number} for number in range(1600)]
    dataset = ray.data.from_arrow(blocks_of(rows, 40))
    column = {"text": "body", "seed": "seed"}
    job = package.ray.generate(dataset, LLAMA, column=column, workers=2, batch_size=40, **SAMPLING)
    found, victim, seen = [], None, set()
    for batch in job.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        found += batch.to_pylist()
        seen |= workers("MapBatches(Simak)")
        if victim is None and (busy := workers("MapBatches(Simak)).submit")):
            victim = busy.pop()
            os.kill(victim, signal.SIGKILL)
            assert len(found) < len(rows) / 2
    assert victim in seen and len(seen) >= 2

    alone = package.load(LLAMA).generate([{"text": row["body"], "seed": row["seed"]} for row in rows], **SAMPLING)
    assert sorted(found, key=lambda row: row["id"]) == [
        {**row, "generated": result.text, "generated_finish_reason": "length"}
        for row, result in zip(rows, alone, strict=True)
    ]


def blocks_of(rows, size):
    import pyarrow

    return [pyarrow.Table.from_pylist(rows[start : start + size]) for start in range(0, len(rows), size)]


def test_embeddings_equal_one_process_and_a_bad_row_is_reported(ray, monkeypatch):
    texts = [*(f"row {number}" for number in range(98)), None, "long " * 999]
    dataset = ray.data.from_arrow(blocks_of([{"id": index, "text": text} for index, text in enumerate(texts)], 10))
    monkeypatch.chdir(BERT.parent)
    job = package.ray.embed(dataset, "bert", errors="error", workers=2, batch_size=10)
    *good, empty, long = sorted(job.take_all(), key=lambda row: row["id"])
    np.testing.assert_array_equal([row["embedding"] for row in good], package.load(BERT).embed(texts[:98]))
    assert {row["error"] for row in good} == {None} == {empty["embedding"], long["embedding"]}
    assert "not NoneType" in empty["error"] and "`truncate`" in long["error"]
    with pytest.raises(Exception, match="not NoneType .in the row with None"):
        package.ray.embed(dataset, BERT, workers=1).take_all()


def post(port, path, body, kind="application/json"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body), {"Content-Type": kind})
    with connection.getresponse() as response:
        return response.status, json.load(response)


def test_replicas_answer_as_one_process_does(ray, port):
    handle = ray.serve.run(package.ray.deployment(LLAMA, replicas=2), route_prefix="/llama")
    llama, texts = package.load(LLAMA), [f"text {number}" for number in range(30)]
    expected = [result.text for result in llama.generate(texts, seed=1, **SAMPLING)]
    calls = [handle.generate.remote(text, seed=1, **SAMPLING) for text in texts]
    assert [call.result().text for call in calls] == expected
    assert "".join(handle.options(stream=True).stream.remote(texts[0], seed=1, **SAMPLING)) == expected[0]
    assert handle.describe.remote().result().threads == 1
    assert len(workers("ServeReplica")) == 2
    sockets = [each for pid in workers("ServeReplica") for each in psutil.Process(pid).net_connections()]
    assert {each.laddr.ip for each in sockets} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    with pytest.raises(package.UnsupportedError):
        handle.tag.remote("a").result()

    status, reply = post(port, "/llama/generate", {"input": texts[:2], "seed": 1, **SAMPLING})
    assert (status, [result["text"] for result in reply["result"]]) == (200, expected[:2])
    assert post(port, "/llama/embed", {"input": "a"}) == (200, {"result": llama.embed("a").tolist()})
    for path, body, status, message in (
        ("embed", {"input": "a", "wrong": 1}, 400, "wrong"),
        ("embed", {"text": "a"}, 400, "input"),
        ("embed", b"\xff{", 400, ""),
        ("rerank", {"input": "a", "query": "b"}, 400, "rerank"),
        ("close", {"input": "a"}, 404, "generate"),
    ):
        found, reply = post(port, f"/llama/{path}", body)
        assert found == status and message in reply["error"]
    assert post(port, "/llama/embed", {"input": "a"}, "text/plain")[0] == 415
    ray.serve.delete("default")


def test_threads_follow_the_allotment(ray, port):
    handle = ray.serve.run(package.ray.deployment(TASKS / "bert-rerank", cpus=2))
    assert handle.describe.remote().result().threads == 2
    expected = package.load(TASKS / "bert-rerank").rerank("Who?", ["a", "b"])
    assert post(port, "/rerank", {"query": "Who?", "input": ["a", "b"]}) == (200, {"result": expected.tolist()})
    ray.serve.delete("default")


def test_the_documented_examples_run(ray, port, real_model):
    blocks = re.findall(r"```python\n(.*?)```", (FIXTURES.parents[1] / "docs/scaling.md").read_text(), re.S)
    assert len(blocks) >= 2
    names = {}
    for block in blocks:
        for model in re.findall(r'"([\w-]+/[\w.-]+)"', block):
            block = block.replace(model, str(real_model(model)))
        until(lambda: ray.available_resources().get("CPU") == 2)
        exec(block, names)
