"""Stands in, on the sandbox's head, for the hub of a release that does not exist yet.

Each reply has members, and the first also has orders, that no daemon knows. It ends when a daemon
has obeyed the known order that follows them, and prints the answer.
"""
import base64
import hashlib
import json
import socket
import ssl
import struct
import subprocess
import tempfile

ORDERS = [{"type": "levitate", "request": 5, "height": {"metres": [3]}}, {"kind": 1}, "rest",
          {"type": "check", "request": 77, "thoroughly": True}]
KEY, HEARTBEAT, ANSWER = 1, 4, 5
HEADER = struct.Struct("!IHH")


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


def serve(link, pin):
    """Returns the daemon's answer, or None if it hangs up first."""
    while header := link.read(HEADER.size):
        length, number, code = HEADER.unpack(header)
        body, reply = link.read(length), {"weather": {"wind": [1, 2]}}
        if code == ANSWER:
            return body.decode()
        if code == HEARTBEAT:
            reply["orders"], ORDERS[:] = ORDERS[:], []
        text = (subprocess.check_output(["munge", "-s", f"rollcall key {pin}"]) if code == KEY
                else json.dumps(reply).encode())
        link.write(HEADER.pack(len(text), number, 200) + text)
        link.flush()


tls, pin = make_key()
tls.set_alpn_protocols(["rollcall/2", "rollcall/1"])
answer = None
with socket.create_server(("head", 7411)) as server:
    while not answer:
        answer = serve(tls.wrap_socket(server.accept()[0], server_side=True).makefile("rwb"), pin)
print(answer)
