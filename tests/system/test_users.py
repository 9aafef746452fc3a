"""An ordinary user cannot get a healthy node drained."""
import struct

import pytest

from harness import USER, wait_for
from wire import send_locally

SOCKET = "/run/rollcall/node.sock"


def test_a_user_may_not_drain_resume_or_mute(boot):
    cluster = boot(nodes=2)
    cluster.rollcall("drain", "n2").ok()
    for command in (["drain", "n1"], ["resume", "n2"], ["mute", "n1"]):
        refusal = cluster.rollcall(*command, user=USER)
        assert refusal.status == 2 and "admin" in refusal["error"], refusal
    assert (cluster.drained(), cluster.actions()) == ({"n2"}, [("drain", "n2")])


def test_a_user_who_leaves_dev_shm_full_is_named_and_drains_nothing(boot):
    cluster = boot()
    cluster.srun("-w", "n[5-6]", "fallocate", "-l", "255M", "/dev/shm/left").ok()
    wait_for(cluster.unhealthy, {"n5": "warn", "n6": "warn"})
    finding = cluster.rollcall("status").finding("fabric.shm-full")
    assert (finding["severity"], finding["nodes"]) == ("warn", "n[5-6]")
    assert USER in finding["summary"]
    assert cluster.decide(spare="n1") == set()
    assert cluster.on("n5", "ls /dev/shm") == "left\n"


def leave_a_process(cluster, node):
    """The task waits until the process has left Slurm's sight. Returns its pid."""
    script = "setsid -f sh -c 'echo $$; exec sleep 600 >&- 2>&- <&-' | cat"
    return int(cluster.srun("-w", node, "sh", "-c", script).ok().out)


@pytest.mark.thorough
def test_a_process_that_a_job_left_behind_is_named_and_drains_nothing(boot):
    cluster = boot(nodes=2, stray_after="100ms")
    pid = leave_a_process(cluster, "n2")
    wait_for(cluster.unhealthy, {"n2": "warn"})
    evidence = cluster.rollcall("node", "n2").finding("process.stray")["evidence"]
    assert (evidence["owner"], evidence["job"], evidence["pid"]) == (USER, cluster.last_job(), pid)
    assert cluster.decide(spare="n1") == set()
    assert cluster.on("n2", f"cat /proc/{pid}/comm") == "sleep\n"


@pytest.mark.thorough
def test_clean_up_removes_what_a_user_left_and_nothing_of_roots_or_behind_a_link(boot):
    cluster = boot(nodes=2, stray_after="100ms", clean_up="on")
    cluster.on("n1", "echo keep >/dev/shm/roots;"
                     f"install -o {USER} /dev/null /var/tmp/root/elsewhere")
    cluster.srun("-w", "n1", "sh", "-ec", "ln -s /var/tmp/root /dev/shm/link;"
                 "fallocate -l 250M /dev/shm/left").ok()
    pid = leave_a_process(cluster, "n2")
    wait_for(lambda: cluster.on("n1", "ls /dev/shm"), "roots\n")
    assert "elsewhere" in cluster.on("n1", "ls /var/tmp/root")
    wait_for(lambda: str(pid) not in cluster.on("n2", "ls /proc").split())
    wait_for(cluster.unhealthy, {})


def step_opens(job):
    fields = f"job={job}\0id=0\0uid=0\0node_count=1\0task_count=1\0nodelist=n1\0".encode()
    return struct.pack("=HHI", 1, 1, len(fields)) + fields


def test_the_local_socket_hears_root_alone_whatever_a_message_claims(boot):
    cluster = boot(nodes=1)
    assert cluster.on("n1", f"stat -c %a {SOCKET}").strip().endswith("00")
    cluster.on("n1", f"chmod 777 {SOCKET}")  # only the peer's credentials are left to go by
    send_locally("n1", SOCKET, step_opens(job=4001), user=USER)
    send_locally("n1", SOCKET, step_opens(job=4002), user="root")
    wait_for(lambda: cluster.steps(4002))
    assert cluster.steps(4001) == {}


def test_nonsense_on_the_local_socket_does_not_hurt_the_daemon(cluster):
    for nonsense in (b"GET / HTTP/1.0\r\n\r\n", struct.pack("=HHI", 1, 1, 0xffffffff),
                     struct.pack("=HHI", 1, 5, 0), step_opens(job=4001)[:-3]):
        send_locally("n1", SOCKET, nonsense, user="root")
    job = cluster.srun("-wn1", "-n2", "--cpu-bind=map_cpu:0,0", "true").ok()
    assert job.shown == ["binding.shared-core"]
    assert cluster.steps(4001) == {}
