"""The command line's conventions, on tiny checkpoints whose tokenizers have one token for each ASCII character."""

import json
import os
import pty
import resource
import select
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

MODELS = Path(__file__).resolve().parents[1] / "fixtures/models"
GPT2, LLAMA, BERT, T5 = (MODELS / name for name in ("gpt2", "llama", "bert", "t5"))
CONTEXT = json.loads((BERT / "config.json").read_text())["max_position_embeddings"]
TOKENIZER = Tokenizer.from_file(str(GPT2 / "tokenizer.json"))
COMMANDS = ["generate", "score", "embed", "tokenize", "pull", "bench"]
PATIENCE = 120  # Seconds. It only turns a hang into a failure.


def ids(text):
    return TOKENIZER.encode(text).ids


def plain_ids(*texts):
    return "".join(" ".join(map(str, ids(text))) + "\n" for text in texts).encode()


def jsonl(*objects):
    return "".join(json.dumps(line) + "\n" for line in objects)


def parsed(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def recorded(case):
    """The options, text and output of the longest generation that transformers made with the tiny GPT-2."""
    reference = json.loads((GPT2 / "reference.json").read_text())["generations"][case]
    pairs = zip(reference["inputs"], reference["outputs"], strict=True)
    line, output = max(pairs, key=lambda pair: len(pair[1]["text"]))
    text = line.get("text") or TOKENIZER.decode(line["token_ids"])
    return ["--precision", "f32", "--max-tokens", reference["options"]["max_new_tokens"]], text, output


@contextmanager
def running(simak, *args, **streams):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    with subprocess.Popen([simak.path, *map(str, args)], bufsize=0, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def read_line(stream):
    assert select.select([stream], [], [], PATIENCE)[0], "nothing came"
    return stream.readline()


class TestUsage:
    @pytest.mark.parametrize("command", COMMANDS)
    def test_help_has_an_example(self, simak, command):
        for args in (["--help"], [command, "--help"]):
            done = simak.run(*args)
            assert done.returncode == 0
            assert any(f"simak {command} " in line and "/" in line for line in done.stdout.decode().splitlines())

    @pytest.mark.parametrize(
        ("args", "named"),
        [
            ([], "Usage"),
            (["translate", GPT2], "translate"),
            (["generate"], "MODEL"),
            (["generate", GPT2, "a", "--speculate", "maybe"], "--speculate"),
            (["generate", GPT2, "a", "--max-tokens", "0"], "--max-tokens"),
            (["generate", GPT2, "a", "--max-tokens", "1.5"], "--max-tokens"),
            (["generate", GPT2, "a", "--max-tokens", "99999999999"], "--max-tokens"),
            (["generate", GPT2, "a", "--context", "0"], "from 1 up to 16777216,"),
            (["generate", GPT2, "a", "--max_new_tokens=[3]"], "no option --max_new_tokens, but there is --max-tokens;"),
            (["generate", GPT2, "a", "--greedy"], "there is no option --greedy;"),
            (["generate", GPT2, "a", "--seed=1", "--seed=2"], "--seed is given more than once"),
            (["inspect", GPT2, "{a}"], '"{a}" is one argument too many'),
            (["attention", BERT, "a", "--output", "maps.png"], ".html page"),
            (["generate", GPT2, "a", "--temperature", "nan"], "--temperature"),
            (["generate", GPT2, "a", "--top-p", "0,9"], "--top-p"),
            (["generate", GPT2, "a", "--seed", "-1"], "--seed"),
            (["generate", GPT2, "a", "--early-stopping", "yes"], "true|false|never"),
            (["generate", GPT2, "a", "--kv-memory", "lots"], "--kv-memory"),
            (["generate", GPT2, "a", "--output", "a.npy"], "only embed"),
            (["embed", BERT, "a", "--input", "-"], "--input"),
            (["embed", BERT, "a", "--precision", "f16"], "f32|bf16"),
            (["embed", BERT, "a", "--json", "--output", "a.npy"], "--json"),
            (["score", GPT2, "a", "--top-logprobs", "2"], "--json"),
        ],
    )
    def test_wrong_usage(self, simak, args, named):
        done = simak.run(*args)
        assert (done.returncode, done.stdout) == (2, b"")
        assert named in done.stderr.decode()

    @pytest.mark.parametrize("option", ["--device cuda"])
    def test_what_is_not_supported_is_named(self, simak, option):
        done = simak.run("embed", BERT, "a", *option.split())
        assert done.returncode == 1
        assert f"{option} is not supported" in done.stderr.decode()

    def test_a_limit_is_given_in_full(self, simak):
        assert b"to 16777216, not 99999999" in simak.run("generate", GPT2, "a", "--max-tokens=99999999").stderr

    def test_a_likely_slip_is_noted(self, simak, tmp_path):
        done = simak.run("tokenize", GPT2, __file__)
        assert (done.stdout, b"--input" in done.stderr) == (plain_ids(__file__), True)
        assert b"--json" in simak.run("tokenize", GPT2, "a.", "--output", tmp_path / "a.json").stderr
        assert simak.run("tokenize", GPT2, "a.", "--output", tmp_path / "a.json", "--json").stderr == b""

    def test_arguments_stay_text(self, simak):
        texts = ["[a, b]", "[]", "[[aabb]]", "{}", "%%", "++", "embed", '{"text": "a"}', " a ", "", "-5", "- a"]
        assert simak.run("tokenize", GPT2, *texts, "--", "--json").stdout == plain_ids(*texts, "--json")

    def test_a_model_that_cannot_do_the_task_says_so_once(self, simak):
        done = simak.run("generate", BERT, "--input", "-", stdin="a\nb\nc\n")
        assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (1, b"", 1)
        assert b"embed" in done.stderr


class TestInput:
    @pytest.mark.parametrize("lines", [["red kite", "a heron"], ['{"text": "red kite"}', '{"text": "a heron"}']])
    @pytest.mark.parametrize("form", ["{}\n{}\n", "{}\n{}", "{}\r\n{}\r\n", "\ufeff{}\r\n{}", "\ufeff{}\n\ufeff{}\n"])
    def test_files_as_people_save_them(self, simak, tmp_path, lines, form):
        path = tmp_path / "in put.txt"
        path.write_bytes(form.format(*lines).encode())
        done = simak.run("tokenize", GPT2, "--input", path)
        assert (done.returncode, done.stdout, done.stderr) == (0, plain_ids("red kite", "a heron"), b"")

    def test_blank_lines_keep_files_aligned(self, simak):
        lines = "\na\n \t\r\nb\n\n"
        assert simak.run("tokenize", GPT2, stdin=lines).stdout == plain_ids("", "a", "", "b", "")
        assert [result["line"] for result in simak.json("tokenize", GPT2, stdin=lines)] == [2, 4]

    def test_lines_across_read_blocks(self, simak):
        texts = ["ab" * length for length in (1, 32766, 1, 70000, 3)]
        assert simak.run("tokenize", GPT2, stdin="\r\n".join(texts)).stdout == plain_ids(*texts)

    @pytest.mark.parametrize("document", ["a\n\nb", "a\n\nb\n", "a\n\nb\n\n\n", "\ufeffa\r\n\r\nb\r\n"])
    def test_standard_input_is_one_document_for_score(self, simak, document):
        assert [result["token_ids"] for result in simak.json("score", GPT2, stdin=document)] == [ids("a\n\nb")]

    def test_ids_are_echoed(self, simak):
        names = ['é"\\\n\x01🦔', 7, 2**63 + 1, "007"]
        results = simak.json("tokenize", GPT2, stdin=jsonl(*({"id": name, "text": "a", "more": []} for name in names)))
        assert [result["id"] for result in results] == names

    @pytest.mark.parametrize(
        ("line", "cause"),
        [
            (b'{"text": "a"', "not valid JSON"),
            (b"plain text", "--input-format text"),
            (b'{"text": "caf\xe9"}', "UTF-8"),
            (b'{"text": "\\ud83d"}', "surrogate"),
            (b'["a"]', "array"),
            (b'{"sentence": "a"}', '"text"'),
            (b'{"text": 5}', "string"),
            (b'{"text": "a", "token_ids": [5]}', "both"),
            (b'{"token_ids": [5.5]}', "whole numbers"),
            (b'{"token_ids": [4294967301]}', "whole numbers"),
            (b'{"token_ids": [5, 123456]}', "123456"),
            (b'{"id": 123456789012345678901234567890, "text": "a"}', '"id"'),
            (json.dumps({"text": "a" * 400}).encode(), "--truncate"),
        ],
    )
    def test_a_bad_line_loses_no_other(self, simak, line, cause):
        done = simak.run("embed", BERT, "--json", stdin=b'{"text": "a"}\n' + line + b'\n{"text": "a"}\n')
        first, bad, last = parsed(done)
        assert done.returncode == 1
        assert (bad["line"], first["embedding"]) == (2, last["embedding"])
        assert cause in bad["error"]
        assert f"line 2: {bad['error']}" in done.stderr.decode()

    @pytest.mark.parametrize(
        ("line", "cause"),
        [(b"caf\xe9", "UTF-8"), (b"a\x00b", "NUL"), (b"a\rb", "carriage return"), (b'{"text": "a"}', "--input-format")],
    )
    def test_a_bad_text_line_leaves_an_empty_one(self, simak, line, cause):
        done = simak.run("tokenize", GPT2, stdin=b"a\n" + line + b"\nb\n")
        assert (done.returncode, done.stdout) == (1, plain_ids("a", "", "b"))
        assert "line 2" in done.stderr.decode()
        assert cause in done.stderr.decode()

    @pytest.mark.parametrize(
        "content",
        [
            json.dumps({"text": "a"}, indent=2).encode(),
            json.dumps([{"text": "a"}], indent=2).encode(),
            b'[{"text": "a"}]',
            b'["a", "b"]',
            b"{'text': 'a'}",
            b'{"prompt": "a"}',
            "a\nb\n".encode("utf-16"),
            "a\nb\n".encode("utf-16-le"),
        ],
    )
    def test_other_formats_never_pass_for_text(self, simak, content):
        done = simak.run("tokenize", GPT2, stdin=content)
        assert (done.returncode, done.stdout.strip()) == (1, b"")

    def test_text_that_resembles_json(self, simak):
        texts = ["{name} is here", "[1] Smith", '{"a": 1}']
        assert simak.run("tokenize", GPT2, stdin="\n".join(texts)).stdout == plain_ids(*texts)
        line = '{"text": "a"}'
        assert simak.run("tokenize", GPT2, "--input-format", "text", stdin=line).stdout == plain_ids(line)

    @pytest.mark.parametrize(("name", "cause"), [("missing.txt", "No such file"), ("", "Is a directory")])
    def test_a_file_that_cannot_be_read(self, simak, tmp_path, name, cause):
        done = simak.run("embed", BERT, "--input", tmp_path / name)
        assert done.returncode == 1
        assert f"{tmp_path / name}: {cause}" in done.stderr.decode()

    @pytest.mark.parametrize("args", [["tokenize", GPT2], ["embed", BERT], ["score", GPT2, "--input", "-"]])
    def test_an_answer_does_not_wait_for_later_lines(self, simak, args):
        with running(simak, *args, "--json") as process:
            for number in (1, 2):
                process.stdin.write(b"a heron\n")
                assert json.loads(read_line(process.stdout))["line"] == number
            process.stdin.close()
            assert process.wait(PATIENCE) == 0

    def test_memory_does_not_grow_with_the_file(self, simak):
        def peak_kilobytes(process):
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(status.partition("VmHWM:")[2].split()[0])

        block = jsonl({"text": "ab", "padding": "x" * 1000}).encode() * 1000
        with running(simak, "embed", BERT, stdout=subprocess.DEVNULL) as process:
            peaks = []
            for megabytes in (4, 36):
                for _ in range(megabytes):
                    process.stdin.write(block)
                peaks.append(peak_kilobytes(process))
        assert peaks[1] - peaks[0] < 10_000


class TestResults:
    def test_generate_prints_the_text_and_why_it_ended(self, simak):
        options, text, expected = recorded("greedy")
        done = simak.run("generate", GPT2, text, *options)
        assert (done.returncode, done.stdout.decode()) == (0, expected["text"] + "\n")
        assert expected["finish_reason"] == "length"
        assert b"--max-tokens" in done.stderr

    def test_stop_strings(self, simak):
        options, text, expected = recorded("greedy")
        stop = expected["text"][5:8]
        [result] = simak.json("generate", GPT2, text, *options, "--stop", "[never]", "--stop", stop)
        assert (result["text"], result["finish_reason"]) == (expected["text"].partition(stop)[0], "stop")

    def test_a_full_context_is_reported(self, simak):
        done = simak.run("generate", GPT2, "a" * (CONTEXT - 3), "--min-tokens", 9, "--json")
        assert parsed(done)[0]["finish_reason"] == "context"
        assert b"context is full" in done.stderr

    def test_plain_output_has_one_line_for_each_input(self, simak):
        args = ["generate", GPT2, *"abcdefghijklmnop", "--max-tokens", 200, "--temperature", 50, "--top-k", 0]
        texts = [result["text"] for result in simak.json(*args, "--min-tokens", 200, "--seed", 1)]
        assert any("\n" in text for text in texts)
        lines = simak.run(*args, "--min-tokens", 200, "--seed", 1).stdout.decode().splitlines()
        assert lines == [text.replace("\n", "\\n") for text in texts]

    def test_messages_go_through_the_chat_template(self, simak):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
        [given] = simak.json("generate", LLAMA, "--input", "-", "--max-tokens", 8, stdin=jsonl({"messages": messages}))
        [built] = simak.json("generate", LLAMA, "Hello", "--system", "Be brief.", "--max-tokens", 8)
        assert given["token_ids"] == built["token_ids"]
        assert given["usage"]["prompt_tokens"] == len(ids("<s>[system] Be brief.</s>[user] Hello</s>[assistant] "))

    def test_results_keep_the_order_of_many_inputs(self, simak):
        texts = [f"{number} " + "x" * (number * 37 % 90) for number in range(1500)]
        results = simak.json("score", GPT2, "--input", "-", stdin="\n".join(texts))
        assert [result["token_ids"] for result in results] == [ids(text) for text in texts]

    def test_a_target_comes_from_the_option_or_the_line(self, simak):
        [option] = simak.json("score", T5, "source", "--target", "goal")
        lines = jsonl({"text": "source", "target": "goal"}, {"text": "source", "target_ids": option["token_ids"][1:]})
        assert option["token_ids"][1:-1] == ids("goal")
        assert [line["logprobs"] for line in simak.json("score", T5, "--input", "-", stdin=lines)] == [
            option["logprobs"]
        ] * 2

    def test_truncation_is_asked_for_and_reported(self, simak):
        refused = simak.run("embed", BERT, "a" * 400)
        assert (refused.returncode, refused.stdout) == (1, b"")
        assert all(part in refused.stderr.decode() for part in ("402", str(CONTEXT), "--truncate"))
        done = simak.run("embed", BERT, "a" * 400, "a" * (CONTEXT - 2), "--truncate", "--json")
        cut, whole = parsed(done)
        assert (done.returncode, cut["embedding"]) == (0, whole["embedding"])
        assert (cut["truncated"], cut["usage"]["truncated_tokens"]) == (True, 402 - CONTEXT)
        assert "truncated" not in whole
        assert b"input 1: truncated" in done.stderr

    def test_every_form_of_an_embedding_has_the_same_bits(self, simak, tmp_path):
        lines = b"\nred kite\ncaf\xe9\na heron\n"
        assert simak.run("embed", BERT, "--output", tmp_path / "a.npy", stdin=lines).returncode == 1
        matrix = np.load(tmp_path / "a.npy")
        assert (matrix.dtype, len(matrix)) == (np.float32, 4)
        assert np.isnan(matrix[[0, 2]]).all()
        in_json = [result["embedding"] for result in simak.json("embed", BERT, "red kite", "a heron")]
        in_text = simak.run("embed", BERT, "red kite", "a heron").stdout.decode().splitlines()
        assert np.array(in_json, np.float32).tobytes() == matrix[[1, 3]].tobytes()
        assert np.loadtxt(in_text, np.float32).tobytes() == matrix[[1, 3]].tobytes()

    def test_tokens_are_valid_json(self, simak):
        text = 'a"\\\n b'
        [result] = simak.json("tokenize", GPT2, text)
        expected = TOKENIZER.encode(text)
        assert (result["tokens"], result["offsets"]) == (expected.tokens, [list(pair) for pair in expected.offsets])

    def test_pull_prints_the_folder(self, simak):
        assert Path(simak.json("pull", GPT2)[0]["folder"]).samefile(GPT2)

    @pytest.mark.parametrize(
        ("model", "rows"),
        [
            (GPT2, ["prefill", "decode_lone", "decode_batch"]),
            (T5, ["decode_batch"]),
            (BERT, ["embed_batch"]),
            (MODELS.parent / "tasks/models/gpt2-classify", ["embed_lone"]),
        ],
    )
    def test_bench(self, simak, model, rows):
        [result] = simak.json("bench", model, "--threads", 1)
        assert min(result["matrix_flops"], result["read_bytes_per_second"], *(result[row]["rate"] for row in rows)) > 0


class TestOutput:
    @pytest.fixture
    def old(self, tmp_path):
        path = tmp_path / "results.txt"
        path.write_text("old")
        return path

    def test_a_file_is_replaced_through_its_link_and_stays_private(self, simak, old):
        old.chmod(0o600)
        link = old.with_name("link")
        link.symlink_to(old)
        done = simak.run("tokenize", GPT2, "a", "--output", link)
        assert (done.returncode, done.stdout, old.read_bytes()) == (0, b"", plain_ids("a"))
        assert (old.stat().st_mode & 0o777, sorted(old.parent.iterdir())) == (0o600, [link, old])

    @pytest.mark.parametrize("args", [["embed", MODELS, "a"], ["embed", BERT, "a" * 400, "b" * 400, "--json"]])
    def test_a_run_without_results_keeps_the_old_file(self, simak, old, args):
        assert simak.run(*args, "--output", old).returncode == 1
        assert (old.read_text(), list(old.parent.iterdir())) == ("old", [old])

    def test_the_input_is_not_overwritten(self, simak, old):
        assert simak.run("tokenize", GPT2, "--input", old, "--output", old).returncode == 2
        assert old.read_text() == "old"

    @pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
    def test_an_interrupt_keeps_the_old_file_and_the_results_so_far(self, simak, old, number):
        # A shell starts background jobs with SIGINT ignored.
        default = {"preexec_fn": lambda: signal.signal(number, signal.SIG_DFL)}
        with running(simak, "tokenize", GPT2, "--output", old, **default) as process:
            process.stdin.write(b"a\n\xff\n")
            assert b"line 2" in read_line(process.stderr)
            process.send_signal(number)
            assert process.wait(PATIENCE) == -number
            assert f"{old}.partial" in process.stderr.read().decode()
        assert (old.read_text(), Path(f"{old}.partial").read_bytes()) == ("old", plain_ids("a", ""))

    def test_a_failed_write_keeps_the_old_file(self, simak, old):
        limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))}
        with running(simak, "embed", BERT, "a", "--output", old, **limit) as process:
            assert process.wait(PATIENCE) == 1
            assert f"cannot write {old}" in process.stderr.read().decode()
        assert old.read_text() == "old"

    @pytest.mark.parametrize("args", [["embed", BERT, "a"], ["generate", GPT2, "a", "--min-tokens", 9], ["pull", GPT2]])
    def test_a_full_disk_is_an_error(self, simak, args):
        with open("/dev/full", "wb") as full, running(simak, *args, stdout=full) as process:
            assert process.wait(PATIENCE) == 1
            assert process.stderr.read() == b"error: cannot write standard output: No space left on device\n"

    def test_a_closed_pipe_ends_quietly(self, simak):
        with running(simak, "embed", BERT) as process:
            process.stdout.close()
            process.stdin.write(b"a\n")
            assert (process.wait(PATIENCE), process.stderr.read()) == (-signal.SIGPIPE, b"")

    @pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
    def test_a_terminal_gets_a_bar_and_colour(self, simak, no_color, coloured):
        screen, terminal = pty.openpty()
        environment = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
        with running(simak, "tokenize", GPT2, stderr=terminal, env=environment) as process:
            os.close(terminal)
            process.stdin.write(b"\xff\n")
            shown = b""
            while b"1 done" not in shown:
                assert select.select([screen], [], [], PATIENCE)[0]
                shown += os.read(screen, 4096)
            process.stdin.close()
            with suppress(OSError):  # How Linux ends a terminal's output.
                while block := os.read(screen, 4096):
                    shown += block
        os.close(screen)
        assert (b"\x1b[1;31merror:" in shown) == coloured
        assert b"\r\x1b[K" in shown.rpartition(b"1 done")[2]

    def test_a_pipe_gets_neither(self, simak):
        assert b"\x1b" not in simak.run("tokenize", GPT2, stdin=b"\xff\n", env={"TERM": "xterm"}).stderr
