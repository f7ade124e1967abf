"""A Hugging Face hub on loopback, with faults on demand."""

import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPO = "org/model"
PAGE = 5


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def is_lfs(name):
    return name.endswith((".safetensors", ".bin"))


def etag(name, data):
    return hashlib.sha256(data).hexdigest() if is_lfs(name) else git_hash(data)


@dataclass
class Seen:
    method: str
    path: str
    range: str | None
    authorization: str | None


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def reply(self, status, body=b"", headers=None, stop_at=None):
        """With `stop_at`, only so many bytes of the body are sent, and then the connection closes."""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:stop_at])
        self.close_connection = stop_at is not None

    def send_file(self, data, headers=None, stop_at=None):
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")[0])
        part = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        self.reply(206 if start else 200, data[start:], {**(headers or {}), **part}, stop_at)

    def do_GET(self):
        hub = self.server
        hub.seen.append(Seen(self.command, self.path, self.headers["Range"], self.headers["Authorization"]))
        for part, faults in hub.faults.items():
            if part in self.path and faults:
                return faults.pop(0)(self)
        return self.answer()

    do_HEAD = do_GET

    def answer(self):
        hub = self.server
        url = urlsplit(self.path)
        path = url.path.removeprefix("/api/models")
        if not path.startswith(f"/{REPO}"):
            return self.reply(401, headers={"X-Error-Code": "RepoNotFound"})
        action, revision, *name = map(unquote, (path.removeprefix(f"/{REPO}") or "/revision/main").split("/")[1:])
        commit = hub.branches.get(revision, revision)
        if commit not in hub.commits:
            return self.reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        files, name = hub.commits[commit], "/".join(name)
        if action == "revision":
            return self.reply(200, json.dumps({"id": REPO, "sha": commit}).encode())
        if action == "tree":
            start = int(parse_qs(url.query).get("cursor", [0])[0])
            more = {"Link": f'<{hub.url}{url.path}?cursor={start + PAGE}>; rel="next"'}
            page = json.dumps([hub.entry(*file) for file in files.items()][start : start + PAGE])
            return self.reply(200, page.encode(), more if start + PAGE < len(files) else {})
        if name not in files:
            return self.reply(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return self.send_file(files[name], {"X-Repo-Commit": commit, "ETag": f'"{etag(name, files[name])}"'})


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}
        self.branches = {}
        self.listed_etags = {}
        # For a part of a path, the functions that answer the next requests for it.
        self.faults = {}
        self.seen = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients that hang up are part of the tests."""

    def publish(self, files, branch="main"):
        commit = git_hash(b"%d" % len(self.commits))
        self.commits[commit] = files
        self.branches[branch] = commit
        return commit

    def entry(self, name, data):
        entry = {"type": "file", "path": name, "size": len(data), "oid": git_hash(data)}
        if is_lfs(name):
            entry["lfs"] = {"oid": self.listed_etags.get(name, etag(name, data)), "size": len(data), "pointerSize": 130}
        return entry

    def gets(self, name):
        return [seen for seen in self.seen if seen.method == "GET" and seen.path.endswith(f"/{name}")]
