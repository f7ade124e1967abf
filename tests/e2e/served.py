"""A real server on loopback, and the checkpoints that its tests serve."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import openai
import pytest

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
LLAMA, T5, BERT = (FIXTURES / "models" / name for name in ("llama", "t5", "bert"))
TASKS = FIXTURES / "tasks/models"
PATIENCE = 120  # Seconds after which a test that hangs fails.
SPACE, END = 6, 2  # In the vocabulary of the tiny checkpoints, which has a token for each ASCII character.

# The client warns at each use of /completions.
LEGACY_IS_MEANT = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")


def user(text):
    return [{"role": "user", "content": text}]


def llama_with(folder, *, context=None, template=None):
    """A copy of the tiny Llama."""
    shutil.copytree(LLAMA, folder)
    if context:
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps({**config, "max_position_embeddings": context}))
    if template:
        (folder / "chat_template.jinja").write_text(template)
    return folder


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def read_all(connection):
    """What comes until the server closes the connection."""
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


class Server:
    def __init__(self, process, log):
        self.process, self.log_file = process, log
        line = process.stdout.readline()
        assert line.startswith("Listening on http://127.0.0.1:"), self.log()
        self.url = line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])
        self.openai = self.client()

    def client(self, key="none", strict=True):
        return openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=key,
            max_retries=0,
            timeout=PATIENCE,
            http_client=openai.DefaultHttpxClient(trust_env=False),
            _strict_response_validation=strict,
        )

    def request(self, path, body=None, headers=None, method=None):
        """A response with its `text`. `body` is bytes, or is sent as JSON."""
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def json(self, path, body=None, status=200, headers=None):
        response = self.request(path, body, headers)
        assert response.status == status, response.text
        return json.loads(response.text)

    def error(self, path, body=None, status=400, headers=None):
        return self.json(path, body, status, headers)["error"]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)

    def begin(self, path, body):
        """Sends a request, and leaves its connection open and unread."""
        data = json.dumps(body).encode()
        connection = self.connect()
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n\r\n".encode() + data
        )
        return connection

    def metric(self, name, label=""):
        """The sum of the samples whose labels contain `label`."""
        samples = (line.rpartition(" ") for line in self.request("/metrics").text.splitlines())
        return sum(
            float(value) for key, _, value in samples if key.partition("{")[0] == f"simak_{name}" and label in key
        )

    def log(self):
        return Path(self.log_file.name).read_text()


@contextlib.contextmanager
def serve(simak, *args, env=None, **models):
    command = [
        simak.path,
        "serve",
        *(f"{name}={folder}" for name, folder in models.items()),
        "--port",
        "0",
        *map(str, args),
    ]
    variables = {**os.environ, "SIMAK_API_KEY": "", **(env or {})}
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            yield Server(process, log)
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
