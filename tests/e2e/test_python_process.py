"""The Python package among threads, asyncio, signals and forks."""

import asyncio
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from mock_hub import REPO, MockHub
from served import BERT, LLAMA, PATIENCE, llama_with, until

import simak as package

CONTEXT = 1 << 20
ENDLESS = {"min_tokens": CONTEXT - 99, "temperature": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return llama_with(tmp_path_factory.mktemp("endless") / "model", context=CONTEXT)


@pytest.fixture
def model(folder):
    with package.load(folder, threads=1) as loaded:
        yield loaded


def jobs(model):
    now = model.statistics()
    return now.running + now.waiting


def start(script, *args, **options):
    prelude = f"import os, signal, sys, threading, time, simak\nENDLESS = {ENDLESS}\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(script), *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def output_of(process):
    try:
        out, err = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert (process.returncode, err) == (0, "")
    return out.split()


def test_threads_wait_without_the_gil_and_share_steps_until_the_model_is_closed(model):
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(model.generate, str(number), **ENDLESS) for number in range(8)]
        until(lambda: model.statistics().running == 8)
        model.close()
        assert {type(call.exception()) for call in calls} == {package.CancelledError}
    with pytest.raises(package.CancelledError, match="closed"):
        model.generate("a")


def test_threads_get_their_own_results():
    bert, texts = package.load(BERT), [f"text {number}" for number in range(400)]
    with ThreadPoolExecutor(16) as pool:
        np.testing.assert_array_equal(list(pool.map(bert.embed, texts)), bert.embed(texts))


def test_what_is_abandoned_is_cancelled(model):
    for _ in model.stream("a", **ENDLESS):
        assert jobs(model) == 1
        break
    until(lambda: jobs(model) == 0)

    with model.stream("a", **ENDLESS) as stream:
        next(stream)
        assert 0 < stream.usage().completion_tokens < CONTEXT
    until(lambda: jobs(model) == 0)
    with pytest.raises(package.CancelledError, match="stream"):
        stream.result()

    next(model.map("generate", [{"text": "a", "min_tokens": 0, "max_tokens": 1}, "b"], **ENDLESS))
    until(lambda: jobs(model) == 0)

    with pytest.raises(TypeError) as kept:
        model.generate([None, "a"], **ENDLESS)
    until(lambda: jobs(model) == 0)
    assert kept.value.index == 0


def test_asyncio(model):
    async def until_jobs(count):
        while jobs(model) != count:
            await asyncio.sleep(0.005)

    async def read(stream):
        return "".join([piece async for piece in stream])

    async def main():
        texts = [str(number) for number in range(40)]
        results = await asyncio.gather(*(model.aio.generate(text, max_tokens=9) for text in texts))
        assert [result.text for result in results] == [result.text for result in model.generate(texts, max_tokens=9)]
        assert await read(model.aio.stream("0", max_tokens=9)) == results[0].text
        with pytest.raises(package.BadTypeError):
            await model.aio.score(1.5)

        endless = [model.aio.generate(text, **ENDLESS) for text in texts]
        endless += [model.aio.generate(texts[:2], **ENDLESS), read(model.stream("a", **ENDLESS))]
        tasks = [asyncio.create_task(call) for call in endless]
        await until_jobs(43)
        for task in tasks:
            task.cancel()
        await until_jobs(0)

    with ThreadPoolExecutor(1) as pool:  # Playwright may have a loop in this thread.
        pool.submit(asyncio.run, asyncio.wait_for(main(), PATIENCE)).result()


def test_ctrl_c_stops_a_call_and_leaves_the_model_usable(folder):
    script = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = simak.load(sys.argv[1], threads=1)
        def interrupt():
            while model.statistics().running == 0: time.sleep(0.001)
            time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)
        for call in (
            lambda: model.generate("a", **ENDLESS),
            lambda: model.generate(["a"] * 3, **ENDLESS),
            lambda: model.stream("a", **ENDLESS).result(),
        ):
            threading.Thread(target=interrupt).start()
            try:
                call()
            except KeyboardInterrupt as error:
                kept = error
            while model.statistics().running: time.sleep(0.001)
            print(len(model.generate("a", min_tokens=3, max_tokens=3).token_ids))
            while model.statistics().running: time.sleep(0.001)
    """
    assert output_of(start(script, folder)) == ["3"] * 3


def test_ctrl_c_stops_a_stalled_download_and_the_next_one_finishes(tmp_path):
    script = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            simak.load(sys.argv[1])
        except KeyboardInterrupt:
            print("stopped", flush=True)
        print(simak.load(sys.argv[1]).description.architecture)
    """
    stalled, released = threading.Event(), threading.Event()

    def stall(exchange):
        stalled.set()
        released.wait(PATIENCE)
        exchange.answer()

    with MockHub() as hub:
        hub.publish({path.name: path.read_bytes() for path in LLAMA.iterdir() if "reference" not in path.name})
        hub.faults["model.safetensors"] = [stall]
        process = start(script, REPO, env={"HOME": str(tmp_path), "HF_ENDPOINT": hub.url})
        assert stalled.wait(PATIENCE)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "stopped\n"
        released.set()
        assert output_of(process) == ["llama"]


def test_after_a_fork_old_models_raise_and_new_ones_work(folder):
    script = """
        import asyncio, gc, warnings, numpy as np
        warnings.simplefilter("ignore", DeprecationWarning)
        model, x = simak.load(sys.argv[1], threads=2), np.ones((4, 300, 64), np.float32)
        sample = lambda model: model.generate("a", temperature=9, top_k=0, min_tokens=30, max_tokens=30).token_ids
        sample(model), asyncio.run(model.aio.embed("a")), simak.ops.attention(x, x, x, threads=2)
        stream, results = model.stream("a", **ENDLESS), model.map("embed", ["a"] * 5000)
        next(stream), next(results)
        for _ in range(2):
            if os.fork() == 0:
                for call in (
                    lambda: model.embed("a"), lambda: model.stream("a"), lambda: stream.result(), model.statistics,
                    lambda: list(results), lambda: asyncio.run(model.aio.embed("a")),
                ):
                    try:
                        call()
                    except simak.ForkError:
                        continue
                    raise AssertionError(call)
                del model, stream, results, call
                gc.collect()
                assert np.allclose(simak.ops.attention(x, x, x, threads=2), 1)
                print(hash(tuple(sample(simak.load(sys.argv[1])))))
                sys.exit()
            assert os.wait()[1] == 0
        print(len(list(results)))
    """
    first, second, rest = output_of(start(script, folder))
    assert first != second and rest == "4999"


@pytest.mark.parametrize("call", ["model.generate('a', **ENDLESS)", "model.embed('a')", "simak.load(sys.argv[1])"])
def test_the_interpreter_ends_cleanly_while_daemon_threads_work(folder, call):
    script = f"""
        model = simak.load(sys.argv[1])
        def work():
            while True: {call}
        for _ in range(3): threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """
    assert output_of(start(script, folder)) == []


def test_dropping_a_model_ends_its_threads():
    before = set(os.listdir("/proc/self/task"))
    model = package.load(BERT, threads=3)
    assert len(set(os.listdir("/proc/self/task")) - before) >= 3
    del model
    until(lambda: set(os.listdir("/proc/self/task")) <= before)
