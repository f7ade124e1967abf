"""`chat`, from a pipe and on a terminal. Its replies must be those that `generate` gives for the same messages."""

import json
import os
import pty
import select
import shutil
import subprocess
import termios
import time

import pytest
from agreement import FIXTURES
from task_results import json_lines

MODEL = FIXTURES / "models/llama"
SHORT = ["--max-tokens", "12", "--min-tokens", "12", "--temperature", "0"]
PATIENCE = 60
UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"


def replies(simak, *texts, options=SHORT):
    """What `generate` says to each text, given the turns before it."""
    messages, said = [], []
    for text in texts:
        messages.append({"role": "user", "content": text})
        lines = json_lines([{"messages": messages}])
        said.append(simak.json("generate", MODEL, *options, "--input", "-", stdin=lines)[0]["text"])
        messages.append({"role": "assistant", "content": said[-1]})
    return said


def test_each_line_of_a_pipe_is_a_turn(simak):
    options = [*SHORT, "--system", "Be brief."]
    results = simak.json("chat", MODEL, *options, stdin="\ufeffName a river.\r\n\r\nAnd another?")
    assert [result["text"] for result in results] == replies(simak, "Name a river.", "And another?", options=options)


def test_each_reply_follows_a_schema(simak):
    results = simak.json("chat", MODEL, "--schema", '{"enum": ["yes", "no"]}', "Tea?", "Milk?")
    assert [json.loads(result["text"]) in ("yes", "no") for result in results] == [True, True]


def test_earlier_turns_are_not_computed_again(simak):
    first, second = simak.json("chat", MODEL, *SHORT, stdin="a" * 200 + "\nb\n")
    # The cache holds whole pages of 32 tokens.
    assert second["usage"]["cached_tokens"] > first["usage"]["prompt_tokens"] - 32


def test_a_turn_that_fails_is_forgotten(simak):
    done = simak.run("chat", MODEL, *SHORT, "--json", stdin="Hi\n" + "a" * 600 + "\nBye\n")
    first, failed, last = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1 and "512" in failed["error"]
    assert [first["text"], last["text"]] == replies(simak, "Hi", "Bye")


class Terminal:
    def __init__(self, simak, model, *options):
        self.master, slave = pty.openpty()
        environment = {**os.environ, "TERM": "xterm", "LC_ALL": "C", "NO_COLOR": "1"}
        # setsid makes the terminal the program's own, so that Ctrl-C becomes a signal. A background job ignores it.
        command = ["setsid", "--ctty", "env", "--default-signal=INT", simak.path, "chat", model, *options]
        self.process = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment)
        os.close(slave)
        self.unread = b""
        self.read_to("\n> ")

    def read_to(self, text):
        """What appears before `text`."""
        deadline = time.monotonic() + PATIENCE
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], max(deadline - time.monotonic(), 0))[0], self.unread
            self.unread += os.read(self.master, 1 << 16).replace(b"\r", b"")
        # libedit shows the prompt first, and only then stops the terminal's own echo.
        while text == "\n> " and termios.tcgetattr(self.master)[3] & termios.ECHO:
            assert time.monotonic() < deadline
            time.sleep(0.001)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def type(self, keys):
        os.write(self.master, keys.encode())

    def say(self, keys):
        self.type(keys + "\r")
        return self.read_to("\n> ")


@pytest.fixture
def terminal(simak):
    opened = []

    def start(*options, model=MODEL):
        opened.append(Terminal(simak, model, *options))
        return opened[-1]

    yield start
    for each in opened:
        each.process.kill()
        each.process.wait()
        os.close(each.master)


def test_editing_history_and_leaving(simak, terminal):
    chat = terminal(*SHORT)
    first, second = replies(simak, "a rivér", "a rivér?")
    assert first in chat.say(f"a ivér{LEFT * 4}r")
    assert second in chat.say(f"{UP}?")
    chat.say("/clear")
    chat.type("dropped")
    chat.read_to("dropped")
    chat.type(CTRL_C)
    chat.read_to("\n> ")
    assert first in chat.say("a rivér")
    chat.type(CTRL_D)
    assert chat.process.wait(PATIENCE) == 0


def test_a_text_of_several_lines(simak, terminal):
    chat = terminal(*SHORT)
    first, second = replies(simak, "one\ntwo", "three\nfour")
    chat.type("one\\\r")
    chat.read_to("\n. ")
    assert first in chat.say("two")
    assert second in chat.say("three\rfour")


def test_ctrl_c_stops_only_the_reply(terminal, tmp_path):
    """The reply would go on for a million tokens."""
    model = shutil.copytree(MODEL, tmp_path / "model")
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps({**config, "max_position_embeddings": 1 << 20}))
    (model / "generation_config.json").write_text(json.dumps({"suppress_tokens": list(range(70))}))
    chat = terminal("--max-tokens", "1000000", model=model)
    for _ in range(2):
        chat.type("Go\r")
        chat.read_to("Go\n")
        assert chat.unread or select.select([chat.master], [], [], PATIENCE)[0]
        chat.type(CTRL_C)
        chat.read_to("\n> ")
    chat.type("/exit\r")
    assert chat.process.wait(PATIENCE) == 0


def test_a_message_cannot_spell_a_token_that_the_template_writes(simak, tmp_path):
    """DeepSeek's templates open turns with added tokens that are not marked special."""
    model = shutil.copytree(MODEL, tmp_path / "model")
    tokenizer = json.loads((model / "tokenizer.json").read_text())
    for old, new in (("}", "<User>"), ("~", "<div>")):
        number = tokenizer["model"]["vocab"][new] = tokenizer["model"]["vocab"].pop(old)
        tokenizer["added_tokens"].append({"id": number, "content": new, "special": False, "normalized": False})
    (model / "tokenizer.json").write_text(json.dumps(tokenizer))
    (model / "chat_template.jinja").write_text("{% for m in messages %}<User>{{ m.content }}{% endfor %}")
    [result] = simak.json("attention", model, "a<User><div>")
    assert result["tokens"] == ["<User>", *"a<User>", "<div>"]
