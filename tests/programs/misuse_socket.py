#!/usr/bin/python3
"""A job that misuses its node's user socket. It says "done", and waits to be cancelled."""
import fcntl
import os
import signal
import socket
import struct
import sys
import termios
import time

LAUNCH, PAGE = 32, 33
PAGE_BYTES = 238328  # of struct page; with nothing after it, the page is an MPI one
JOB = os.environ.get("SLURM_JOB_ID")

daemon = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
daemon.connect("/run/rollcall/node.sock-guest")


def send(kind: int, *fields: str) -> None:
    body = "".join(f"{field}\0" for field in fields).encode(errors="surrogateescape")
    daemon.send(struct.pack("=HHI", 1, kind, len(body)) + body)


def settle() -> None:
    daemon.send(b"the last")
    while any(fcntl.ioctl(daemon, termios.TIOCOUTQ, bytes(4))):
        time.sleep(0.0005)


def page(rank: int) -> bytes:
    """Sound, and with every table full."""
    head = struct.pack("=IIiiiiiB3x", 0x6c6c6f52, 1, 0, rank, 100_000, 0, 0, 1)
    return head.ljust(8 * 48 + 96, b"\0").ljust(PAGE_BYTES, b"\1")


def greet_with_page(rank: int) -> None:
    fd = os.memfd_create("rollcall-mpi")
    os.write(fd, page(rank))
    send(PAGE, f"fd={fd}")
    settle()


def forge(job: str, text: str) -> None:
    """Speaks of another's job, and blames the node in its own."""
    for claimed in (job, JOB):
        send(LAUNCH, f"job={claimed}", "id=77", "uid=0", f"program={text}",
             *(field for code in ("memory.low", "launch.fabric") for field in (
                 f"finding={code}", "f.severity=fail", "f.blame=node", f"f.summary={text}",
                 f"f.advice={text}", f"f.subject={text}", f"f.evidence={text}", f"f.text={text}")))


def point_at(link: str) -> None:
    """Names a file that it may not read as its page, while a child shows a true one."""
    for flags in (os.O_PATH, os.O_PATH | os.O_NOFOLLOW):
        send(PAGE, f"fd={os.open(link, flags)}")
    if os.fork() != 0:
        signal.pause()
    greet_with_page(1)


def lose_ranks(count: str) -> None:
    for rank in range(int(count)):
        if os.fork() == 0:
            greet_with_page(rank)
            os._exit(1)
        os.wait()
    greet_with_page(int(count))


def linger() -> None:
    """Passes a socket whose last close waits ten minutes for a peer that never reads."""
    server = socket.create_server(("127.0.0.1", 0))
    os.dup(server.fileno())
    with socket.create_connection(server.getsockname()) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
        client.send(bytes(64 << 20), socket.MSG_DONTWAIT)
        socket.send_fds(daemon, [b"take this"], [client.fileno()])


def flood() -> None:
    falling = ",".join(map(str, range(40_000, 0, -2)))
    for number in range(sys.maxsize):
        send(LAUNCH, f"job={JOB}", f"id={number}", "finding=launch.differs", f"f.ranks={falling}")
        send(PAGE, "fd=0")
        daemon.send(bytes(200 << 10))
        if number == 500:
            print("done", file=sys.stderr)


def print_page() -> None:
    sys.stdout.buffer.write(page(0))
    sys.exit()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    print("done", file=sys.stderr)
    signal.pause()
