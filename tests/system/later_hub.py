"""Stands in, on the sandbox's head, for the hub of a release that does not exist yet.

Each reply has members, and the first also has orders, that no daemon knows. It ends when a daemon
has obeyed the known order that follows them, and prints the answer.
"""
import base64
import hashlib
import json
import socket
import ssl
import subprocess
import tempfile
from http.server import BaseHTTPRequestHandler, HTTPServer

ORDERS = [{"type": "levitate", "request": 5, "height": {"metres": [3]}}, {"kind": 1}, "rest",
          {"type": "check", "request": 77, "thoroughly": True}]
answers = []


def make_key():
    """Returns a TLS context with a key that no daemon has seen, and that key's pin."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.TemporaryDirectory() as folder:
        public = subprocess.check_output(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=later"
            " -keyout key -out cert 2>/dev/null && openssl pkey -in key -pubout -outform der",
            shell=True, cwd=folder)
        context.load_cert_chain(f"{folder}/cert", f"{folder}/key")
    return context, base64.b64encode(hashlib.sha256(public).digest()).decode()


TLS, PIN = make_key()


class Handler(BaseHTTPRequestHandler):
    def answer(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.answer(subprocess.check_output(["munge", "-s", f"rollcall key {PIN}"]))

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = {"weather": {"wind": [1, 2]}}
        if self.path == "/v1/heartbeat":
            reply["orders"], ORDERS[:] = ORDERS[:], []
        if self.path == "/v1/answer":
            answers.append(asked)
        self.answer(json.dumps(reply).encode())


class Server(HTTPServer):
    def get_request(self):
        peer, address = super().get_request()
        encrypted = peer.recv(1, socket.MSG_PEEK) == b"\x16"
        return TLS.wrap_socket(peer, server_side=True) if encrypted else peer, address


with Server(("head", 7411), Handler) as server:
    while not answers:
        server.handle_request()
print(json.dumps(answers[0]))
