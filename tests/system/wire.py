"""Speaks to the sandbox's own hub and daemons byte by byte, as Rollcall's programs never would."""
import hashlib
import json
import pwd

from harness import sandbox

# Runs inside the sandbox, which has no route to anywhere else. A peer that refuses may hang up
# before it has read everything.
COURIER = """
import os, socket, ssl, sys
if sys.argv[1] == "hub":
    peer = ssl._create_unverified_context().wrap_socket(
        socket.create_connection(("head", 7411), timeout=20))
else:
    os.setuid(int(sys.argv[2]))
    peer = socket.socket(socket.AF_UNIX)
    peer.connect(sys.argv[1])
try:
    peer.sendall(sys.stdin.buffer.read())
except (ConnectionError, ssl.SSLError):
    pass
if sys.argv[1] == "hub":
    sys.stdout.buffer.write(peer.makefile("rb").readline())
"""


def carry(host, data, *arguments):
    return sandbox("on", host, "/usr/bin/python3", "-ISc", COURIER, *arguments,
                   stdin=data.decode(errors="surrogateescape")).ok().out


def send_locally(node, path, data, user):
    carry(node, data, path, pwd.getpwnam(user).pw_uid)


def send_to_hub(data):
    """Returns the status of the reply."""
    return int(carry("head", data, "hub").split()[1])


def encode(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def hub_pin():
    return sandbox("run", "sh", "-c", "curl -sf --noproxy '*' http://head:7411/v1/key | unmunge"
                   ).ok().out.split()[-1]


def claim(method, target, body, pin=None):
    digest = hashlib.sha256(encode(body)).hexdigest()
    pin = hub_pin() if pin is None else pin
    return f"rollcall request {method} {target} {digest} {pin}".strip()


def sign(method, target, body=b"", user="root", pin=None):
    munge = sandbox("run", "--user", user, "munge", stdin=claim(method, target, body, pin))
    return munge.ok().out.strip()


def request(method, target, body=b"", credential=None):
    head = [f"{method} {target} HTTP/1.1", "Host: head", "Connection: close",
            "Content-Type: application/json", f"Content-Length: {len(encode(body))}"]
    if credential is not None:
        head.append(f"Authorization: Munge {credential}")
    return "\r\n".join(head).encode() + b"\r\n\r\n" + encode(body)


def signed(method, target, body=b"", user="root"):
    return request(method, target, body, sign(method, target, body, user))
