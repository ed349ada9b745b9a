"""Servers on loopback, as fixtures. Import the ones that a test file uses.

Every fixture points every kind of store at loopback and hides the user's own credentials, so no
request can reach a real store or a metadata service.
"""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

KEY, SECRET = "test-key", "test-secret"
STORE_VARIABLES = ("AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_", "AZUR", "IDENTITY_", "HF_", "HUGGING_")


def point_at(monkeypatch, home, endpoint):
    for name in list(os.environ):
        if name.startswith(STORE_VARIABLES) or "proxy" in name.lower():
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint)
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", endpoint)
    monkeypatch.setenv("HF_ENDPOINT", endpoint)
    monkeypatch.setenv("HF_HOME", str(home))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running(name, arguments, port, env=None):
    """Runs a server program until it listens, and gives its endpoint."""
    program = shutil.which(name)
    if not program:
        pytest.skip(f"{name} is not on PATH")
    with subprocess.Popen([program, *arguments], env=env, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(1200):
                assert server.poll() is None, f"{name} did not start"
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def serve_s3(root, *options):
    """Serves each folder in `root` as a bucket."""
    port = free_port()
    arguments = ["serve", "s3", root, f"--addr=127.0.0.1:{port}", "--config=", *options]
    return running("rclone", [*arguments, "--dir-cache-time=0", "--log-level=CRITICAL"], port)


@pytest.fixture(scope="module")
def s3_servers(tmp_path_factory):
    """One folder behind two servers: one checks signatures, and one is open to all.

    They end with the module, since rclone can be left spinning after a test has ended.
    """
    root = tmp_path_factory.mktemp("buckets")
    with serve_s3(root, f"--auth-key={KEY},{SECRET}") as private, serve_s3(root) as public:
        yield SimpleNamespace(root=root, private=private, public=public)


@pytest.fixture
def bucket(s3_servers, monkeypatch, tmp_path):
    """An empty bucket, as the URLs `.s3` and `.gs` and as the `.folder` behind them."""
    folder = s3_servers.root / f"bucket-{len(os.listdir(s3_servers.root))}"
    folder.mkdir()
    point_at(monkeypatch, tmp_path, s3_servers.public)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_servers.private)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    return SimpleNamespace(folder=folder, s3=f"s3://{folder.name}", gs=f"gs://{folder.name}")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        if not self.routed():
            self.answer(None)

    def do_GET(self):
        web = self.server
        web.seen.append(SimpleNamespace(path=self.path, headers=self.headers))
        web.before_get()
        if not self.routed():
            self.answer(web.faults.pop(0) if web.faults else web.lasting_fault)

    def do_PUT(self):
        if not self.routed():
            self.answer(501)

    do_POST = do_DELETE = do_PUT

    def routed(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.query = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        reply = self.server.route(self)
        if reply:
            status, headers, body = reply
            is_framed = "Transfer-Encoding" in headers
            self.send(status, ({} if is_framed else {"Content-Length": len(body)}) | headers, body)
        return bool(reply)

    def answer(self, fault):
        web, data = self.server, self.server.files.get(unquote(urlsplit(self.path).path))
        if fault == "silence":
            return web.stopping.wait()
        if isinstance(fault, int) or data is None:
            # As real stores do, the reply echoes the request.
            echo = f"<Error><Code>Refused</Code>{self.path}{self.headers}</Error>".encode()
            return self.send(fault or 404, {"Content-Length": len(echo)}, echo)
        headers = {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        if "etag" in web.knows:
            headers["ETag"] = f'"{zlib.crc32(data)}"'
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if wanted and "ranges" in web.knows:
            start, end = int(wanted[1]), min(int(wanted[2]) + 1, len(data))
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
            data = data[start:end]
        if "length" in web.knows:
            headers["Content-Length"] = len(data)
        else:
            headers["Transfer-Encoding"] = "chunked"
            data = b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)
        status = 206 if "Content-Range" in headers else 200
        sent = {None: len(data), "headers": 0}.get(fault, len(data) // 2)
        self.send(status, headers, data[:sent])
        if fault in ("stall", "headers"):
            web.stopping.wait()
        self.close_connection |= bool(fault)

    def send(self, status, headers, body):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class WebServer(ThreadingHTTPServer):
    """Serves `files` by path. Each GET takes the next of `faults`, or else `lasting_fault`: a
    status, "silence", only the "headers", or "drop" or "stall" halfway through the body. `seen`
    holds the GETs. `route(request)` may answer any request first, with (status, headers, body)."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.seen, self.faults, self.lasting_fault = {}, [], [], None
        self.knows = {"ranges", "etag", "length"}
        self.before_get = lambda: None
        self.route = lambda request: None
        self.stopping = threading.Event()

    def handle_error(self, *_):
        """Clients hang up on purpose."""


@contextlib.contextmanager
def serving(tls=None):
    with WebServer() as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()


@pytest.fixture
def web(monkeypatch, tmp_path):
    """A web server that can misbehave. `s3://a/b` and its likes are its file `/a/b`."""
    with serving() as server:
        point_at(monkeypatch, tmp_path, server.url)
        yield server


@pytest.fixture
def other_web():
    """A second host."""
    with serving() as server:
        yield server
