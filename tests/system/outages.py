"""Ways to take a part of the sandbox away for a while. `name` is a node, for its rollcalld, or
"hub"; the first two also take "slurmctld" and "munged"."""
import sqlite3
from contextlib import closing, contextmanager

STATE = "/var/tmp/rollcall"


def host_of(name):
    return "head" if name == "hub" else name


@contextmanager
def killed(cluster, name):
    cluster.kill(name)
    yield
    cluster.restart(name)


@contextmanager
def stopped(cluster, name):
    cluster.kill(name, "TERM")
    yield
    cluster.restart(name)


@contextmanager
def frozen(cluster, name):
    cluster.kill(name, "STOP")
    yield
    cluster.kill(name, "CONT")


@contextmanager
def cut_off(cluster, name):
    """Packets to and from the hub's port vanish, in that host's own network namespace."""
    cluster.on(host_of(name), "nft -f -", """
        table inet cut {
            chain in {
                type filter hook input priority 0
                tcp dport 7411 drop
                tcp sport 7411 drop
            }
        }\n""")
    yield
    cluster.on(host_of(name), "nft delete table inet cut")


def give_small_disk(cluster, name):
    """Moves its state to a tmpfs, which only that host's mount namespace has."""
    with stopped(cluster, name):
        cluster.on(host_of(name), f"mv {STATE} {STATE}.old; mkdir {STATE};"
                   f" mount -t tmpfs -o size=24m,mode=755 disk {STATE}; mv {STATE}.old/* {STATE}")


@contextmanager
def disk_full(cluster, name):
    """Of a host that has been given a small disk."""
    cluster.on(host_of(name), f"mountpoint -q {STATE};"
               f" head -c 25M /dev/zero >{STATE}/filler 2>/dev/null || true")
    yield
    cluster.on(host_of(name), f"rm {STATE}/filler")


def stored(cluster, query):
    """The rows of a query on a fresh backup of the hub's database."""
    copy = cluster.folder / "look.db"
    cluster.run("rollcall-hub", "--backup", copy).ok()
    with closing(sqlite3.connect(copy)) as database:
        return database.execute(query).fetchall()
