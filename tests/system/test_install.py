"""What is installed around the programs agrees with them: man pages, completion, units, packages.

scripts/test-packages builds the packages themselves.
"""
import re
import shlex
from fnmatch import fnmatch

import pytest

from harness import CHECKOUT, HOME, USER, call

UNITS = ["rollcalld.service", "rollcall-hub.service"]


@pytest.fixture
def prefix(cluster):
    if (HOME / "prefix").is_symlink():
        pytest.skip("these look at what meson installs")
    return HOME / "prefix"


def commands():
    return set(re.findall(r"&([a-z]+)_command\b", (CHECKOUT / "cli/main.c").read_text()))


def man(prefix, page):
    shown = call("groff", "-man", "-t", "-k", "-Tascii", "-P-cbou",
                 prefix / f"share/man/man{page[-1]}/{page}").ok()
    assert shown.err == "" and not re.search(r"\]\(|^ *\| |\\_", shown.out, re.MULTILINE)
    return shown.out


def terms(page):
    return set(re.findall(r"^ {5,7}(\S+)\n {9,11}\S", page, re.MULTILINE))


def test_the_man_pages_have_every_command_key_and_option_of_the_daemons(prefix):
    assert commands() <= terms(man(prefix, "rollcall.1"))
    keys = re.findall(r"\{KEY\((\w+),", (CHECKOUT / "common/config/keys.c").read_text())
    assert keys and set(keys) <= terms(man(prefix, "rollcall.conf.5"))
    for daemon in ("rollcalld", "rollcall-hub"):
        options = re.findall(r"--[a-z-]+", call(prefix / "sbin" / daemon, "--help").ok().out)
        assert options and set(options) <= set(re.findall(r"--[a-z-]+", man(prefix, f"{daemon}.8")))


def complete(cluster, *lines):
    """What Tab offers at the end of each line."""
    script = [f". {HOME}/prefix/share/bash-completion/completions/rollcall",
              "tab=$(complete -p rollcall | grep -oP -- '-F \\K\\S+')"]
    for words in (["rollcall", *line.split(" ")] for line in lines):
        script.append(f"COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}; "
                      f"$tab rollcall {shlex.join(words[:-3:-1])}; echo ${{COMPREPLY[*]}}")
    offered = cluster.run("bash", "-c", "\n".join(script), user=USER).ok()
    assert offered.err == ""
    return [set(line.split()) for line in offered.out.splitlines()]


def test_tab_offers_every_command_and_every_option_that_its_table_has(cluster):
    assert complete(cluster, "", "help st") == [commands(), {"status", "stacks"}]
    public = sorted(commands() - {"untold"})
    offered = dict(zip(public, complete(cluster, *(f"{name} --" for name in public))))
    sources = "".join(path.read_text() for path in (CHECKOUT / "cli").rglob("*.[ch]")
                      if path.name != "untold.c")
    table = set(re.findall(r'"([a-z-]+)",[\s\\]*(?:required|optional|no)_argument', sources))
    table |= {"help", "json"}
    assert set().union(*offered.values()) == {f"--{name}" for name in table}
    assert offered["mute"] == {"--help", "--json", "--for", "--code", "--off"}


@pytest.mark.thorough
def test_tab_offers_nodes_and_my_jobs_where_they_belong(cluster):
    cluster.srun("true").ok()
    mine = str(cluster.last_job())
    cluster.srun("true", user="root").ok()
    jobs, *others = complete(cluster, "why ", "drain ", "node --check n", "hunt -w ",
                             "drain n1 --reason ", "hunt -w n1 -- --", "nonesuch ")
    assert mine in jobs and str(cluster.last_job()) not in jobs
    assert others == [cluster.nodes] * 3 + [set()] * 3


def test_systemd_finds_nothing_wrong_in_the_units(prefix, tmp_path):
    for unit in UNITS:
        text = (prefix / "lib/systemd/system" / unit).read_text()
        (tmp_path / unit).write_text(re.sub(r"=/\S*/sbin/", f"={prefix}/sbin/", text))
    verdict = call("systemd-analyze", "verify", "--man=no", *UNITS, cwd=tmp_path).ok()
    assert "rollcall" not in verdict.out + verdict.err


def test_the_node_daemons_unit_hides_nothing_from_the_checks(prefix):
    unit = (prefix / "lib/systemd/system/rollcalld.service").read_text()
    assert not re.findall(r"^(?:Private|Protect|Proc|Device|ReadOnly|Inaccessible|Bind|Temporary|"
                          r"Allowed|User|Dynamic).*", unit, re.MULTILINE)
    [dropped] = re.findall(r"^CapabilityBoundingSet=~(.*)", unit, re.MULTILINE)
    assert not re.findall("PTRACE|SYSLOG|SYS_ADMIN|DAC_|FOWNER|KILL|IPC_|SET.ID|RAWIO", dropped)


def debian_lists():
    return {path.stem: [re.sub("^usr/", "", line) for line in path.read_text().split()]
            for path in (CHECKOUT / "debian").glob("*.install")}


def rpm_lists():
    text = (CHECKOUT / "rollcall.spec").read_text()
    for macro, folder in {"bindir": "bin", "sbindir": "sbin", "libexecdir": "libexec",
                          "datadir": "share", "mandir": "share/man",
                          "unitdir": "lib/systemd/system"}.items():
        text = text.replace(f"%{{_{macro}}}", folder)
    text = re.sub(r"%\{_prefix\}/|%doc |%dir .*\n|\*", "", text)
    return {"-".join(["rollcall", *name.split()]): files.split()
            for name, files in re.findall(r"^%files(.*)\n((?:.+\n)+)", text, re.MULTILINE)}


def test_each_installed_file_is_in_one_package_and_the_same_one_for_debian_and_rpm(prefix):
    lists = debian_lists()
    assert {name: sorted(entries) for name, entries in rpm_lists().items()} == {
        name: sorted(entries) for name, entries in lists.items()}
    entries = sum(lists.values(), [])
    assert [entry for entry in entries if not (prefix / entry).exists()] == []
    for file in (str(path.relative_to(prefix)) for path in prefix.rglob("*") if path.is_file()):
        assert sum(fnmatch(f"{file}/", f"{entry}/*") for entry in entries) == 1, file


def test_the_packages_have_the_programs_version_and_build_needs(prefix):
    version = call(prefix / "bin/rollcall", "--version").ok().out.split()[1]
    assert (CHECKOUT / "debian/changelog").read_text().startswith(f"rollcall ({version})")
    assert re.search(rf"^Version: +{re.escape(version)}$", (CHECKOUT / "rollcall.spec").read_text(),
                     re.MULTILINE)
    needs = call("bash", "-c", '. scripts/lib/packages.sh; echo "${build_packages[*]}"',
                 cwd=CHECKOUT).ok().out.split()
    declared = re.findall(r"^ ([\w.+-]+).*,$", (CHECKOUT / "debian/control").read_text(),
                          re.MULTILINE)
    assert set(needs) - set(declared) == {"gcc", "libc6-dev"}
