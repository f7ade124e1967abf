"""The server's safe defaults and limits."""

import json
import re
import select

import openai
import pytest
from served import BERT, LEGACY_IS_MEANT, LLAMA, read_all, serve, user

pytestmark = LEGACY_IS_MEANT

KEY = {"Authorization": "Bearer first"}
TOKENIZE = {"text": "a"}


@pytest.fixture(scope="module")
def server(simak):
    options = ["--max-body=100K", "--allow-host=llm.example", "--allow-origin=https://app.example"]
    with serve(simak, "--api-key=first", "--api-key=second", *options, llama=LLAMA) as running:
        yield running


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--host=0.0.0.0"], "--no-api-key"),
        (["--host=::"], "--no-api-key"),
        (["--host", ""], "--no-api-key"),
        (["--api-key", ""], "not empty"),
        (["--api-key=a", "--no-api-key"], "cannot go with"),
        (["absent"], "two models"),
    ],
)
def test_it_does_not_start_unsafely(simak, args, cause):
    done = simak.run("serve", "absent", "--port=0", *args, env={"SIMAK_API_KEY": None, "HF_HUB_OFFLINE": 1})
    assert (done.returncode, done.stdout) == (2, b"")
    assert cause in done.stderr.decode()


def test_a_port_in_use_is_an_error(server, simak):
    done = simak.run("serve", LLAMA, "--port", server.port)
    assert done.returncode == 1
    assert b"in use" in done.stderr


def test_only_health_the_page_and_the_description_need_no_key(server):
    for path, operations in server.json("/openapi.json")["paths"].items():
        status = server.request(path, {} if "post" in operations else None).status
        assert status == (200 if path in ("/", "/health", "/openapi.json") else 401), path
    for key in ("firs", "firstf", "firstfirst", "First"):
        with pytest.raises(openai.AuthenticationError):
            server.client(key).models.list()
    assert server.error("/v1/models", status=401, headers={"Authorization": "Bearer "})


def test_keys_may_come_from_the_environment(simak):
    with serve(simak, env={"SIMAK_API_KEY": "one,two"}, bert=BERT) as keyed:
        statuses = [
            keyed.request("/v1/models", headers={"Authorization": f"Bearer {key}"}).status
            for key in ("one", "two", "one,two")
        ]
    assert statuses == [200, 200, 401]


def test_keys_do_not_share_prefixes(server):
    clients = [server.client(key) for key in ("first", "second")]
    replies = [
        client.completions.create(model="llama", prompt="The code word is otter. " * 3) for client in clients * 2
    ]
    assert [reply.usage.prompt_tokens_details.cached_tokens for reply in replies] == [0, 0, 64, 64]
    assert len({reply.choices[0].text for reply in replies}) == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "LLM.example"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "127.0.0.1.other.example:80"}, 403),
        ({"Host": "192.0.2.1"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "llm.example", "Origin": "https://llm.example"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://app.example.other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_hosts_and_origins_are_refused(server, headers, status):
    response = server.request("/v1/tokenize", TOKENIZE, {**KEY, **headers})
    assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (status, None)


def test_an_allowed_origin_passes_its_preflight(server):
    origin = {"Origin": "https://app.example"}
    asked = server.request(
        "/v1/tokenize", None, {**origin, "Access-Control-Request-Headers": "authorization"}, "OPTIONS"
    )
    assert (asked.status, asked.headers["Access-Control-Allow-Headers"]) == (204, "authorization")
    for response in (asked, server.request("/v1/tokenize", TOKENIZE, {**KEY, **origin})):
        assert response.headers["Access-Control-Allow-Origin"] == origin["Origin"]


def test_a_model_is_a_name_and_never_a_path(server):
    assert server.error("/v1/embeddings", {"model": str(BERT), "input": "a"}, 404, KEY)["code"] == "model_not_found"
    assert server.error(f"/v1/models/{BERT}", None, 404, KEY)["code"] == "model_not_found"
    assert server.error("/v1/models/%ff%0a", None, 404, KEY)["code"] == "model_not_found"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        pytest.param(rb'{"text": "ok\ud83d"}', 400, "surrogate", id="surrogate"),
        pytest.param(b'{"text": "ok\xe2\x82"}', 400, "UTF-8", id="utf-8"),
        pytest.param(b"", 400, "not valid JSON", id="empty"),
        pytest.param(b'{"text": "a"', 400, "not valid JSON", id="cut"),
        pytest.param(b"[]", 400, "object", id="list"),
        pytest.param(b'{"text":' + b"[" * 40_000 + b"]" * 40_000 + b"}", 400, "64 levels", id="deep"),
        pytest.param(b" " * 3_000_000, 413, "--max-body", id="large"),
        pytest.param([b" " * 1000] * 200, 413, "--max-body", id="large-in-chunks"),
    ],
)
def test_a_bad_body_is_refused_and_the_next_request_succeeds(server, body, status, cause):
    assert cause in server.error("/v1/tokenize", body, status, KEY)["message"]
    assert server.json("/v1/tokenize", TOKENIZE, headers=KEY)["tokens"] == ["<s>", "a"]


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "multipart/form-data; boundary=a", "text/plain"])
def test_a_body_is_json_whatever_it_is_called(server, kind):
    reply = server.json(
        "/v1/tokenize", {"text": "a" * 9000}, headers={**KEY, "Content-Type": kind, "Range": "bytes=0-1"}
    )
    assert len(reply["tokens"]) == 9001


def test_what_is_not_http_gets_an_error(server):
    with server.connect() as connection:
        connection.sendall(b"hello\r\n\r\n")
        head, _, body = read_all(connection).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400")
    assert "HTTP" in json.loads(body)["error"]["message"]


def test_the_body_of_a_get_is_not_waited_for(server):
    with server.connect() as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nContent-Length: 1000000000000\r\n\r\n")
        assert b"Connection: close" in read_all(connection)


def test_a_client_that_drips_bytes_is_cut_off(simak):
    starts = [b"GET /health HTTP/1.1\r\nX: ", b"POST /v1/tokenize HTTP/1.1\r\nContent-Length: 9000\r\n\r\n"]
    with serve(simak, "--client-timeout=1", bert=BERT) as strict, strict.connect() as silent:
        dripping = [strict.connect() for _ in starts]
        for connection, start in zip(dripping, starts, strict=True):
            connection.sendall(start)
        while dripping:
            for connection in select.select(dripping, [], [], 0.05)[0]:
                with connection:
                    assert read_all(connection).startswith(b"HTTP/1.1 408")
                dripping.remove(connection)
            for connection in dripping:
                connection.sendall(b"a")
        assert read_all(silent) == b""


def test_each_request_logs_one_line_without_its_text(simak):
    with serve(simak, "--api-key=secret-key", llama=LLAMA) as logged:
        client = logged.client("secret-key")
        client.chat.completions.create(model="llama", messages=user("secret"), max_tokens=3, user="secret")
        logged.request("/secret%0aforged?secret")
        logged.request("/v1/tokenize", {"model": "secret\nforged", "text": "a"}, {"Authorization": "Bearer secret-key"})
        lines = logged.log().splitlines()
    assert [re.fullmatch(r"\S+Z id=\w+ (.*) ms=[\d.]+(.*)", line).expand(r"\1\2") for line in lines] == [
        'route=/v1/chat/completions status=200 model="llama" prompt_tokens=27 cached_tokens=0 completion_tokens=3',
        "route=other status=404",
        "route=/v1/tokenize status=404",
    ]
