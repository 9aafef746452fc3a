"""What an ordinary user's job cannot do to its node's daemon, or to an admin's terminal."""
import os
import re
from contextlib import contextmanager

import pytest

from harness import OTHER_USER, SANITIZED, SLOW_HEARTBEAT, USER, call, sandbox, wait_for
from wire import send_to_hub, signed

# A title, a bell, a backspace, CSI as a character and as a byte, and a direction override. No white
# space: proctrack/linuxproc loses a process whose name has any.
ESCAPES = "\x1b]0;x\a\b\x9b\udc9b\u202e"
UNSAFE = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u202e\udc80-\udcff]")


@pytest.fixture(scope="module")
def pair(stage):
    return stage.boot(nodes=2, stray_after="100ms", heartbeat=SLOW_HEARTBEAT)


@contextmanager
def running(cluster, *command, says="done", user=USER):
    job = cluster.start_job("srun", "-w", "n1", *command, user=user)
    try:
        job.expect(says)
        yield cluster.last_job()
    finally:
        cluster.run("scancel", "--signal=KILL", f"--user={user}")
        job.finish()


def daemon_file(name):
    return f"/proc/{sandbox('pid', 'n1').ok().out.strip()}/{name}"


def assert_daemon_answers_in_bounded_memory(cluster, job):
    assert cluster.rollcall("stacks", job).ok()["silent"] == ""
    peak = re.search(r"VmHWM:\s+(\d+) kB", cluster.on("n1", f"cat {daemon_file('status')}"))
    assert SANITIZED or int(peak[1]) < 64 << 10


def test_a_user_can_ask_nothing_about_anothers_job(pair):
    with running(pair, "./waits", says="waiting") as job:
        wait_for(lambda: pair.steps(job))
        for command in (["why"], ["binding"], ["watch", "--once"]):
            for name in (job, f"{job}.0"):
                refusal = pair.rollcall(*command, name, user=OTHER_USER)
                assert refusal.status == 2 and "only its owner" in refusal["error"], refusal
        assert send_to_hub(signed("POST", "/v1/untold", {"job": str(job)}, OTHER_USER)) == 403


def test_a_users_process_reports_its_own_launch_alone_and_cannot_blame_the_node(pair):
    with running(pair, "./waits", says="waiting", user=OTHER_USER) as other, \
            running(pair, "./misuse_socket.py", "forge", other, "made up") as job:
        wait_for(lambda: f"{job}.77" in pair.steps(job))
        why = pair.rollcall("why", job)
        assert (why["user"], why.codes) == (USER, ["launch.fabric"])
        assert why.finding("launch.fabric")["blame"] == "unknown"
        assert list(wait_for(lambda: pair.steps(other))) == [f"{other}.0"]
    assert (pair.drained(), pair.actions()) == (set(), [])


def test_root_takes_no_file_for_a_trackers_page(pair):
    pair.on("n1", "umask 077; ./misuse_socket.py print_page >/var/tmp/roots-page;"
                  "ln -s roots-page '/var/tmp/memfd:rollcall-mpi (deleted)'")
    with running(pair, "./misuse_socket.py", "point_at", "/var/tmp/memfd:rollcall-mpi (deleted)"):
        held = pair.on("n1", f"ls -l {daemon_file('fd')} || true")
    assert held.count("memfd:rollcall-mpi") == 1 and "roots-page" not in held


def test_stacks_read_no_file_through_a_link_that_the_user_could_not(pair):
    pair.run("sh", "-ec", """
        objcopy --only-keep-debug waits roots.debug; chmod 600 roots.debug
        ln -s roots.debug bare.debug
        objcopy --strip-all --add-gnu-debuglink=bare.debug waits bare""").ok()
    with running(pair, "./bare", says="waiting") as job:
        hidden = wait_for(lambda: "epoll_wait" in (out := pair.rollcall("stacks", job).out) and out)
        (pair.folder / "roots.debug").chmod(0o644)
        wait_for(lambda: "wait_for_events" in pair.rollcall("stacks", job).out)
    assert "wait_for_events" not in hidden


def views(cluster, *commands):
    """What root sees of each, for people and as JSON."""
    script = "".join(f"rollcall {command} & rollcall {command} --json & " for command in commands)
    return cluster.run("sh", "-c", f"({script}wait) 2>&1").out


def assert_shown_safely(text):
    assert "x1b]0;x" in text and not UNSAFE.search(text), text


@pytest.mark.thorough
def test_no_name_of_a_jobs_reaches_a_terminal_with_its_escapes(pair):
    name = f"./{ESCAPES}"
    call("objcopy", "--strip-debug", f"--redefine-sym=wait_for_events={ESCAPES}", "waits", name,
         cwd=pair.folder).ok()
    with running(pair, "--job-name", name, name, says="waiting") as job:
        wait_for(lambda: "epoll_wait" in pair.rollcall("stacks", job).out)
        for command in ("why", "stacks --full", "binding"):
            assert_shown_safely(views(pair, f"{command} {job}", f"watch --once {job}"))
    with running(pair, "./misuse_socket.py", "forge", 1, ESCAPES) as job:
        wait_for(lambda: f"{job}.77" in pair.steps(job))
        assert_shown_safely(views(pair, f"why {job}"))
    assert_shown_safely(views(pair, f"preflight '{name}-gone'"))

    os.symlink("/bin/sleep", pair.folder / f"{ESCAPES}.")
    pair.srun("-w", "n2", "sh", "-c", "setsid -f sh -c 'exec \"$0\" 600 >&- 2>&- <&-' \"$0\" | cat",
              f"{name}.").ok()
    wait_for(lambda: "x1b" in pair.rollcall("node", "n2").out)
    assert_shown_safely(views(pair, "node n2", "status", "history", "suspects"))
    assert_shown_safely(pair.log("n2") + pair.log("hub"))


def test_a_flood_of_huge_messages_does_not_starve_the_daemon(pair):
    with running(pair, "./misuse_socket.py", "flood") as job:
        assert_daemon_answers_in_bounded_memory(pair, job)
        why = pair.rollcall("why", job).ok()
        assert why["step_count"] < 32 and len(why.out) < 64 << 10
    assert "missing" not in str(pair.rollcall("node", "n1")["past"])


@pytest.mark.thorough
def test_ranks_that_die_with_full_pages_do_not_fill_the_daemon(pair):
    with running(pair, "./misuse_socket.py", "lose_ranks", 800) as job:
        assert_daemon_answers_in_bounded_memory(pair, job)
        assert pair.rollcall("watch", "--once", job)["worlds"][0]["states"].count("X") == 800


def test_a_descriptor_that_is_slow_to_close_does_not_hold_the_daemon(pair):
    pair.kill("n1", "STOP")  # so that the job's own copy is closed first
    with running(pair, "./misuse_socket.py", "linger") as job:
        pair.kill("n1", "CONT")
        wait_for(lambda: pair.steps(job))
        assert_daemon_answers_in_bounded_memory(pair, job)
