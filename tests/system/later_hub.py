"""Stands in, on the sandbox's head, for the hub of a release that does not exist yet.

Each reply has members, and the first also has orders, that no daemon knows. It ends when a daemon
has obeyed the known order that follows them, and prints the answer.
"""
import hashlib
import json
import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer

ORDERS = [{"type": "levitate", "request": 5, "height": {"metres": [3]}}, {"kind": 1}, "rest",
          {"type": "check", "request": 77, "thoroughly": True}]
answers = []


def digest(data):
    return hashlib.sha256(data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        scheme, credential = self.headers["Authorization"].encode().split(maxsplit=1)
        if scheme != b"Munge":  # a session with the hub that was here before
            self.send_error(401)
            return
        reply = {"weather": {"wind": [1, 2]}}
        if self.path == "/v1/heartbeat":
            reply["orders"], ORDERS[:] = ORDERS[:], []
        if self.path == "/v1/answer":
            answers.append(asked)
        body = json.dumps(reply).encode()
        signature = subprocess.check_output(
            ["munge", "-s", f"rollcall reply {digest(credential)} 200 {digest(body)}"], text=True)
        self.send_response(200)
        self.send_header("Rollcall-Signature", signature.strip())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


with HTTPServer(("head", 7411), Handler) as server:
    while not answers:
        server.handle_request()
print(json.dumps(answers[0]))
