"""The manual is true: its links lead somewhere, its configs are valid, and its commands work.

A command is a line of an `sh` block, a line after `$ `, or an example in a `--help`. Each must be
in one of the tables below, so a new one fails here until it is run or accounted for.
"""
import re
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Dict, Iterator, List, NamedTuple, Set, Tuple

from harness import CHECKOUT, HOME, USER, Cluster, Result, call, sandbox, wait_for

README = CHECKOUT / "README.md"
PAGES = sorted(page for folder in (".", "docs", "tests", "tests/bench")
               for page in (CHECKOUT / folder).glob("*.md"))
PREFIX = HOME / "prefix"
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Outcome(NamedTuple):
    says: str = ""
    statuses: Tuple[int, ...] = (0,)
    host: str = "head"


ANY_VERDICT = (0, 1, 3)  # on the health of the machine that runs the tests
WRITE_CONFIG = "cat >/etc/slurm/rollcall.conf <<EOF"
FIRST_SCREEN = "srun -N8 -n16 ./solver"

# What the manual's cluster has, and what the sandbox has in its place.
STAND_INS = {
    "/etc/slurm/": "./",
    "/backup/": "./",
    "/usr/share/": f"{PREFIX}/share/",
    "/opt/fftw/lib": ".",
    "build/cli/rollcall": "rollcall",
    "rollcall-hub ": f"{PREFIX}/sbin/rollcall-hub ",
    "'n[1-972]' --min-nodes 640 -- ./xhpl": "'n[7-8]' --min-nodes 2 -- true",
}

# Run side by side, while job 4711 runs ./solver on n1 and n2. Head lacks its library.
WHILE_A_JOB_RUNS = {
    "rollcall why": Outcome("running"),
    "rollcall why 4711": Outcome("running"),
    "rollcall why 4711.0": Outcome("running"),
    "rollcall watch 4711": Outcome("2 ranks"),
    "rollcall watch --once --json 4711.0": Outcome('"worlds"'),
    "rollcall stacks 4711": Outcome("main at solver.c"),
    "rollcall stacks --full 4711.0": Outcome("main at solver.c"),
    "rollcall binding 4711": Outcome("the binding of 2 ranks is fine"),
    "rollcall binding --pids $(pgrep solver)": Outcome("rank 0", host="n1"),
    "rollcall binding --topology node.xml --cpus 0-3 4-7": Outcome("CPUs 4-7"),
    "rollcall binding --topology node.xml --cpus 2 18 5": Outcome("[binding.shared-core]"),
    "rollcall preflight ./solver": Outcome("[launch.missing-library]", (1,)),
    "rollcall preflight env LD_LIBRARY_PATH=/opt/fftw/lib ./solver": Outcome("should start"),
    "rollcall preflight mpirun -n 4 ./solver": Outcome("[launch.missing-library]", (1,)),
    "rollcall check": Outcome("memory", ANY_VERDICT),
    "build/cli/rollcall check": Outcome("memory", ANY_VERDICT),
    "rollcall status": Outcome("serving"),
    "rollcall status m2": Outcome("n[5-8]"),
    "rollcall status --json 'n[1-4]'": Outcome('"n4"'),
    "rollcall status --help": Outcome("Usage: rollcall status"),
    "rollcall node n5": Outcome("bigphys"),
    "rollcall report": Outcome("report from"),
    "rollcall report --since now-7days": Outcome("report from"),
    "rollcall report --json --since midnight": Outcome('"jobs"'),
    "rollcall suspects": Outcome("jobs"),
    "rollcall suspects --json m2": Outcome('"findings"'),
    "rollcall inventory": Outcome("MEMORY"),
    "rollcall inventory kernel gpu-driver": Outcome("GPU_DRIVER"),
    "rollcall inventory -w m2 all": Outcome("PORT_RATE"),
    "rollcall web": Outcome("https://head:7411/#"),
    "rollcall web 4711": Outcome("https://head:7411/#"),
    "rollcall web --for 8h m2": Outcome("m2"),
    "rollcall doctor": Outcome("draining"),
    "rollcall untold 4711.0": Outcome(),
}

# Run in this order, as root, on a cluster of their own.
AS_AN_ADMIN = {
    WRITE_CONFIG: Outcome(),
    "cat /usr/share/rollcall/plugstack.conf.example >>/etc/slurm/plugstack.conf": Outcome(),
    "(umask 077 && echo 'https://chat.example.org/hooks/SECRET' >/etc/slurm/rollcall.webhook)":
        Outcome(),
    "srun ./no-such-program": Outcome("[launch.not-found]", (2,)),
    "srun -w n3 rollcall check --json": Outcome('"n3"', ANY_VERDICT),
    "srun -w n3 rollcall doctor": Outcome("daemon"),
    "srun -w n3 rollcall preflight --json ./solver": Outcome('"launch.missing-library"', (1,)),
    "rollcall hunt -w 'n[1-972]' --min-nodes 640 -- ./xhpl": Outcome("[hunt.nowhere]"),
    "rollcall gate --wait 20s": Outcome(host="n1"),
    "rollcall drain m2 --reason 'swapping the board'": Outcome("n[5-8]"),
    "rollcall resume 'n[5,7]' --reason 'new cable'": Outcome("n[5,7]"),
    "rollcall resume m2": Outcome("resume"),
    "rollcall mute n3 --for 2d --code fabric.link": Outcome("fabric.link"),
    "rollcall mute n3 --off": Outcome("unmute"),
    "rollcall history": Outcome("unmute"),
    "rollcall history --limit 5 m2": Outcome("swapping the board"),
    "rollcall evidence n5": Outcome("Findings", (0, 1)),
    "rollcall evidence m2": Outcome("Evidence for n[5-8]", (0, 1)),
    "rollcall-hub --backup /backup/rollcall.db": Outcome(),
}
RESTORE = "rollcall-hub --restore /backup/rollcall.db"

# The test that runs each or its like, with sizes and paths of its own.
ELSEWHERE = {
    "test_sandbox.py::test_the_demo_tells_the_story_and_cleans_up": [
        "sudo scripts/demo", "scripts/sandbox up --set hold=10s",
        "scripts/sandbox on n5 sed -i '/largest/s/524288/98304/' /var/tmp/root/proc/bigphysarea",
        "scripts/sandbox run rollcall status", "scripts/sandbox down"],
    "test_sandbox.py::test_the_training_demo_explains_a_hang_and_a_crash": [
        "sudo scripts/demo-training"],
    "test_sandbox.py::test_an_installed_rollcall_runs_from_wherever_it_lies": [
        "sudo SANDBOX_INSTALLED=/usr scripts/demo"],
    "test_sandbox.py::test_sixty_four_nodes_boot_and_run_a_job": [
        "scripts/sandbox run srun -N8 hostname"],
    "test_bench.py::test_a_launch_adds_no_filesystem_calls_for_each_task": [
        "sudo scripts/bench --quick launch", "sudo scripts/bench --quick --json launch"],
    "test_nested_steps.py::test_a_step_blocked_by_its_parent_is_reported_but_a_queued_one_is_not": [
        "sbatch -N1 -n2 --wrap 'srun -n1 -c2 srun -n2 -c1 hostname'"],
    "test_container_launch.py::test_apptainers_binds_and_the_images_environment_count": [
        "srun apptainer exec --bind /data solver.sif /opt/solver"],
    "test_hangs.py::test_every_language_is_watched": ["srun -N4 --mpi=pmi2 ./mismatch"],
    "test_gloo_hangs.py::test_each_hang_gets_its_rank_and_line": [
        "srun -N2 torchrun --nnodes=2 --nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=n1 "
        "train.py"],
    "test_hunt.py::test_the_big_job_hangs_until_a_hunt_drains_its_module": [
        "rollcall hunt -w 'n[1-32]' -- ./solver"],
    "test_hunt.py::test_the_built_in_probe_passes_on_healthy_nodes": [
        "rollcall hunt -w 'n[1-32]' --drain"],
    "test_hunt.py::test_large_jobs_hang_at_random_and_a_sweep_says_why": [
        "rollcall sweep --nodes 5:145:5 --repeat 10 -w 'n[1-160]' -- ./osu_allreduce"],
    "test_access.py::test_with_tls_all_works_and_a_hub_that_cannot_be_verified_is_sent_nothing": [
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650 "
        "-subj /CN=head01 -addext subjectAltName=DNS:head01 "
        "-keyout rollcall-hub.key -out rollcall-hub.crt"],
    "test_hub_requests.py::test_the_manuals_curl_example_works": [
        "sum=$(sha256sum </dev/null | cut -d' ' -f1)",
        "pin=$(curl -s http://head:7411/v1/key | unmunge -k UID | "
        "awk 'NR == 1 && $NF != \"(0)\" {exit} $2 == \"key\" {print $3}')",
        'curl -k --pinnedpubkey "sha256//$pin" '
        '-H "Authorization: Munge $(munge -s "rollcall request GET /v1/status $sum $pin")" '
        "https://head:7411/v1/status"],
    "test_recovery.py::"
    "test_a_damaged_database_is_reported_and_left_alone_until_a_backup_is_restored": [
        "mkdir /var/lib/rollcall/damaged && mv /var/lib/rollcall/hub.db* "
        "/var/lib/rollcall/damaged"],
    "test_upgrades.py::"
    "test_plugins_for_two_releases_lie_side_by_side_and_the_wrong_one_harms_no_job": [
        "meson setup build-26.05 -Dslurm_prefix=/opt/slurm-26.05",
        "meson install -C build-26.05 --tags plugin",
        "ln -s /usr/local/lib/rollcall/rollcall.so.26.05 /opt/slurm-26.05/lib/slurm/rollcall.so"],
}

NOT_RUN = {
    "it starts the tests, of which this is one": [
        "sudo scripts/test", "sudo scripts/test system -k admin -x"],
    "it takes many minutes": [
        "sudo scripts/bench", "sudo scripts/bench --json", "sudo scripts/test-packages",
        "sudo CHAOS_SEED=7 CHAOS_SECONDS=600 CHAOS_KILLS=1000 scripts/test system -k test_chaos "
        "-m '' -s"
    ],
    "it builds everything again; scripts/test-packages does that, by hand": [
        "dpkg-buildpackage -b -uc", "meson setup build && ninja -C build"],
    "it installs on the machine that runs the tests": [
        "apt-get update && apt-get build-dep --yes ./",
        "apt-get install --yes ../rollcall_*.deb ../rollcall-node_*.deb ../rollcall-hub_*.deb",
        "meson setup build && meson install -C build"],
    "the sandbox has no systemd; test_systemd.py plays its part": [
        "systemctl enable --now rollcall-hub", "systemctl enable --now rollcalld",
        "systemctl daemon-reload", "systemctl stop rollcall-hub", "systemctl start rollcall-hub"],
    "it is for an RPM system": [
        "dnf install git rpm-build dnf-plugins-core && dnf builddep rollcall.spec",
        "git archive --prefix=rollcall-0.2.0/ -o rollcall-0.2.0.tar.gz HEAD",
        "rpmbuild -tb rollcall-0.2.0.tar.gz"],
    "it needs a second Slurm": ["sudo SANDBOX_SLURM_PREFIX=/opt/slurm-26.05 scripts/test system"],
}


def blocks(language: str, pages: List[Path] = PAGES) -> List[str]:
    return [textwrap.dedent(text) for page in pages
            for label, text in FENCED.findall(page.read_text()) if label == language]


def commands_in_pages() -> Dict[str, str]:
    """Each command's first line, and all of it, which is more if it has a here-document."""
    script = re.sub(r"\\\n *", "", "".join(blocks("sh")))
    found = re.findall(r"^.*<<EOF\n(?:.*\n)*?EOF$|^[^#\n].*", script, re.MULTILINE)
    found += re.findall(r"^\$ (.*)", "".join(blocks("")), re.MULTILINE)
    return {re.split(r"\n| +# ", command)[0]: command for command in found}


def commands_in_help() -> Iterator[str]:
    rollcall = PREFIX / "bin/rollcall"
    overview = call(rollcall, "--help").ok().out
    names = re.findall(r"^  (\w+) ", overview.partition("Examples")[0], re.MULTILINE)
    scripts = [path for path in (CHECKOUT / "scripts").iterdir() if path.is_file()]
    assert names and scripts
    for text in [overview, *(call(rollcall, name, "--help").ok().out for name in names),
                 *(call(script, "--help").ok().out for script in scripts)]:
        for examples in re.findall(r"Examples?:\n((?:  .*\n)+)", text):
            yield from (line.strip().split("  ")[0] for line in examples.splitlines())


def run(cluster: Cluster, command: str, outcome: Outcome, user: str, job: int = 0) -> Result:
    typed = commands_in_pages().get(command, command).replace("4711", str(job))
    for theirs, ours in STAND_INS.items():
        typed = typed.replace(theirs, ours)
    where = ("run", "--user", user) if outcome.host == "head" else ("on", outcome.host)
    result = sandbox(*where, "timeout", 30, "bash", "-ec", typed, cwd=cluster.folder)
    assert result.status in outcome.statuses, (command, result)
    assert outcome.says in result.out + result.err, (command, result)
    return result


def check_config(path: Path) -> None:
    for daemon in ("rollcalld", "rollcall-hub"):
        call(PREFIX / "sbin" / daemon, "--config", path, "--check-config").ok()


def test_every_command_is_run_or_accounted_for_and_no_other(cluster: Cluster) -> None:
    listed = [FIRST_SCREEN, RESTORE, *WHILE_A_JOB_RUNS, *AS_AN_ADMIN,
              *sum([*ELSEWHERE.values(), *NOT_RUN.values()], [])]
    assert len(listed) == len(set(listed))
    assert {*commands_in_pages(), *commands_in_help()} == set(listed)
    for file, name in (test.split("::") for test in ELSEWHERE):
        assert f"\ndef {name}(" in Path(__file__).with_name(file).read_text()


def test_a_users_commands_work_and_the_readme_shows_real_output(cluster: Cluster) -> None:
    cluster.run("lstopo-no-graphics", "--force", "--input", "pack:2 core:8 pu:2(indexes=2*16:1*2)",
                "node.xml").ok()
    cluster.give_library(cluster.nodes - {"n3", "n7"})
    # With the library beside the program, the advice would point to it.
    cluster.run("install", "-D", "solver", "alone/solver").ok()
    alone = Cluster(cluster.folder / "alone", len(cluster.nodes))
    said = run(alone, FIRST_SCREEN, Outcome(statuses=(127,)), USER).lines
    assert said and "\n".join([f"$ {FIRST_SCREEN}", *said, ""]) in README.read_text(), said

    running = cluster.start_job("srun", "-N2", "-w", "n[1-2]", "sh", "-c",
                                "echo up >&2; exec ./solver 60").expect("up\nup\n")
    try:
        job = cluster.last_job()
        wait_for(lambda: cluster.steps(job))
        wait_for(lambda: cluster.on_each(["n1", "n2"], "ps -o state= -C solver || true"),
                 ["S\n"] * 2)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda row: run(cluster, *row, USER, job), WHILE_A_JOB_RUNS.items()))
    finally:
        cluster.cancel(running)
        cluster.give_library([])


def test_an_admins_commands_work(boot: Callable[[], Cluster]) -> None:
    cluster = boot()
    for command, outcome in AS_AN_ADMIN.items():
        run(cluster, command, outcome, "root")
    check_config(cluster.folder / "rollcall.conf")
    assert re.search(r"(?m)^optional /\S+\.so$", (cluster.folder / "plugstack.conf").read_text())
    assert (cluster.folder / "rollcall.webhook").stat().st_mode & 0o777 == 0o600
    assert cluster.drained() == set()

    cluster.kill("hub", "TERM")
    wait_for(lambda: sandbox("pid", "hub").status)
    run(cluster, RESTORE, Outcome("hub.db.before-"), "root")
    cluster.restart("hub")
    wait_for(lambda: cluster.rollcall("history").status, 0)
    assert cluster.actions()[-2:] == [("unmute", "n3"), ("restore", "")]


def test_the_configs_are_valid(cluster: Cluster, tmp_path: Path) -> None:
    configs = [text for text in blocks("") if re.search(r"(?m)^[a-z_]+ (= |\S+ \{)", text)]
    assert configs
    for text in configs:
        (tmp_path / "conf").write_text("hub = head\n" + text)
        check_config(tmp_path / "conf")
    [prometheus] = blocks("yaml")
    (tmp_path / "conf").write_text(prometheus.replace("/usr/share/", STAND_INS["/usr/share/"]))
    assert "rules found" in call("promtool", "check", "config", tmp_path / "conf").ok().out


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def anchors(page: Path) -> Set[str]:
    """As GitHub makes them."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)}


def links(page: Path) -> Iterator[Tuple[Path, str]]:
    for target in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        file, _, anchor = target.partition("#")
        if "://" not in file:
            yield (page.parent / file).resolve() if file else page, anchor


def test_every_link_leads_to_a_file_and_a_heading() -> None:
    assert [f"{page.name}: {file.name}#{anchor}" for page in PAGES for file, anchor in links(page)
            if not file.exists() or anchor and anchor not in anchors(file)] == []


def test_every_source_file_that_is_named_exists() -> None:
    named = re.findall(r"`((?:cli|common|daemon|etc|scripts|spank|tests)/[a-z0-9_./-]*)[` ]",
                       "".join(map(prose, PAGES)))
    assert named and [path for path in named if not (CHECKOUT / path).exists()] == []


def test_every_page_that_the_source_names_exists() -> None:
    files = [path for folder in ("cli", "common", "daemon", "etc", "scripts", "spank", "tests")
             for path in (CHECKOUT / folder).rglob("*")
             if path.suffix in (".c", ".h", ".py", ".in", ".yml", ".example", ".build")]
    named = {(path.name, page) for path in files
             for page in re.findall(r"\b[\w-]+\.md\b", path.read_text(errors="replace"))}
    assert named and [name for name in named if name[1] not in {page.name for page in PAGES}] == []


def test_the_index_has_every_page() -> None:
    index = CHECKOUT / "docs/README.md"
    assert set(PAGES) - {file for file, _ in links(index)} == {README, index}


def test_the_manual_says_what_to_do_about_every_code() -> None:
    """Codes about a job have advice in the table of codes. The guide may group the others."""
    codes = re.findall(r', "([a-z]+\.[a-z-]+)"',
                       (CHECKOUT / "common/finding/codes.def").read_text())
    tables = re.findall(r"^\| Code \|.* What to do \|\n((?:\|.*\n)+)",
                        "".join(map(prose, PAGES)), re.MULTILINE)
    heads = re.findall(r"^\| (.*?) \|.*[^|] \|$", "".join(tables), re.MULTILINE)
    rows = set(re.findall(r"`([a-z]+\.[a-z*-]+)`", "".join(heads)))
    families = {code: code.split(".")[0] + ".*" for code in codes
                if not re.match(r"(launch|binding|crash|hang|hunt|sweep)\.", code)}
    assert codes and [code for code in codes if not {code, families.get(code)} & rows] == []
    assert rows <= {*codes, *families.values()}
