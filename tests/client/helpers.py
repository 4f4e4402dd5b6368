import datetime
import ipaddress
import json
import ssl
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anyio
import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def raw(manner="modern", delay=0):
    return [
        sys.executable,
        "-S",
        str(Path(__file__).with_name("raw_server.py")),
        manner,
        str(delay),
    ]


async def value(client, tool, arguments=None, **options):
    return json.loads((await client.call_tool(tool, arguments, **options)).text)


async def eventually(check):
    with anyio.fail_after(30):
        while not check():
            await anyio.sleep(0.01)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Exchange(BaseHTTPRequestHandler):
    """One HTTP request to a scripted server. `rpc` is its JSON-RPC method, or the HTTP verb."""

    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.message = json.loads(body or "{}")
        self.rpc = self.message.get("method", self.command)
        self.params = self.message.get("params", {})
        self.server.seen.append(self)
        with suppress(OSError):
            self.server.routes.get(self.rpc, Exchange.default)(self)

    do_GET = do_POST = do_DELETE = do_CONNECT = serve

    def log_message(self, *args):
        pass

    def default(self):
        modern, capabilities = self.server.modern, self.server.capabilities
        if self.rpc == "server/discover" and modern:
            self.result(supportedVersions=["2026-07-28"], capabilities=capabilities)
        elif self.rpc == "initialize" and not modern:
            session = {"Mcp-Session-Id": f"s{len(self.server.got('initialize'))}"}
            result = {"protocolVersion": "2025-06-18", "capabilities": capabilities}
            self.reply(200, self.envelope(result=result), **session)
        elif self.rpc == "server/discover":
            self.reply(400, "Missing session")
        elif self.rpc == "GET":
            self.reply(405)
        elif "id" in self.message and "method" in self.message:
            self.result()
        else:
            self.reply(202)

    def envelope(self, **members):
        return {"jsonrpc": "2.0", "id": self.message.get("id"), **members}

    def reply(self, status, body="", **headers):
        kind = "text/plain" if isinstance(body, str) else "application/json"
        self.send_response(status)
        for name, text in {"Content-Type": kind, **headers}.items():
            self.send_header(name, text)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def result(self, **result):
        self.reply(200, self.envelope(result=result))

    def error(self, code, status=200):
        self.reply(status, self.envelope(error={"code": code, "message": "Refused"}))

    def stream(self, text=""):
        self.reply(200, text, **{"Content-Type": "text/event-stream"})

    def event(self, message):
        self.wfile.write(f"data: {json.dumps({'jsonrpc': '2.0', **message})}\n\n".encode())

    def hold(self):
        """Wait until the client hangs up."""
        self.connection.settimeout(60)
        with suppress(ConnectionError):
            self.rfile.read(1)
        self.server.hung_up.append(self.rpc)


class Scripted(ThreadingHTTPServer):
    request_queue_size = 64

    def got(self, rpc):
        return [exchange for exchange in self.seen if exchange.rpc == rpc]


@contextmanager
def scripted(routes=None, *, modern=True, capabilities=None, certificate=None):
    with Scripted(("127.0.0.1", 0), Exchange) as server:
        server.routes, server.modern, server.capabilities = routes or {}, modern, capabilities or {}
        server.seen, server.hung_up = [], []
        server.origin = f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}"
        server.url = f"{server.origin}/mcp"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def self_signed(folder):
    """A file with a certificate for 127.0.0.1, and its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    file = folder / "authority.pem"
    secret = key.private_bytes(pem, pkcs8, serialization.NoEncryption())
    file.write_bytes(certificate.public_bytes(pem) + secret)
    return file


def in_turn(*steps):
    """A route that takes each step once, and then repeats the last."""
    left = list(steps)
    return lambda exchange: (left.pop(0) if left[1:] else left[0])(exchange)
