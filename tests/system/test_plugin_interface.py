"""The plugin needs only what Slurm publishes, and one for another release stops no job."""
import re
from pathlib import Path

import pytest

from harness import CHECKOUT, HOME, USER, call, wait_for

PLUGSTACK = HOME / "etc/plugstack.conf"
# The MPI Forum's process acquisition interface, which srun exports for debuggers.
MPIR = {"MPIR_proctable", "MPIR_proctable_size"}


def installed_plugin():
    return Path(PLUGSTACK.read_text().split()[1])


def test_the_plugin_uses_only_slurms_public_symbols(cluster):
    undefined = call("nm", "--dynamic", "--undefined-only", installed_plugin()).ok().out
    needed = {name for name in re.findall(r" U (\S+)", undefined) if "@GLIBC_" not in name}
    assert "spank_get_item" in needed
    for name in needed:
        call("cc", "-fsyntax-only", "-xc", "-", stdin="#include <sys/types.h>\n"
             f"#include <slurm/spank.h>\n#include <slurm/slurm.h>\nvoid *used = {name};").ok()

    folders = ["spank", *(f"common/{name}" for name in "base finding ipc procfs launch".split())]
    sources = "".join(file.read_text() for folder in folders
                      for file in (CHECKOUT / folder).glob("*.[ch]"))
    assert set(re.findall(r"\bdlv?sym\((.*?)\)", sources, re.DOTALL)) == \
        {f'RTLD_DEFAULT, "{name}"' for name in MPIR}


def copy_for_slurm_21_08(plugin, path):
    listing = call("objdump", "-D", "--disassemble=plugin_version", "--file-offsets",
                   "--section=.rodata", plugin).ok().out
    offset = int(re.search(r"<plugin_version\S*> \(File Offset: (\w+)\)", listing)[1], 16)
    content = bytearray(plugin.read_bytes())
    content[offset:offset + 4] = (0x150803).to_bytes(4, "little")
    path.write_bytes(content)
    return path


def test_jobs_start_with_a_plugin_for_another_release_and_doctor_says_what_to_do(cluster):
    original = PLUGSTACK.read_text()
    old = copy_for_slurm_21_08(installed_plugin(), cluster.folder / "rollcall.so.21.08")
    try:
        PLUGSTACK.write_text(f"optional {old}\n")
        job = cluster.sbatch("-wn1", script="srun echo ran").ok()
        doctor = cluster.on("n1", "rollcall doctor || true")
    finally:
        PLUGSTACK.write_text(original)
    assert job.out == "ran\n" and "ncompatible" in job.err, job
    assert "is built for Slurm 21.08" in doctor and "Install the plugin that is built for" in doctor


def test_the_directives_of_a_piped_script_are_read(cluster):
    def run(directive):
        job = cluster.run("sbatch", "--parsable", f"--output={cluster.folder}/%j.out", user=USER,
                          stdin=f"#!/bin/sh\n#SBATCH {directive}\n"
                                "echo $SLURM_ROLLCALL_WORKDIRS; echo end\n").ok().out.strip()
        output = cluster.folder / f"{job}.out"
        wait_for(lambda: output.exists() and "end\n" in output.read_text())
        return cluster.why().codes, output.read_text()

    codes, output = run("-D absent")
    assert codes == ["launch.no-workdir"] and f"{cluster.folder}/absent" in output, output
    assert run("--chdir /tmp") == ([], "/tmp\x1f\nend\n")


@pytest.mark.thorough
def test_each_component_has_its_own_options(cluster):
    job = cluster.salloc("-D/usr", ":", "--chdir", "/etc",
                         "sh", "-c", "printenv SLURM_ROLLCALL_WORKDIRS", "-D/var")
    assert job.out == "/usr\x1f/etc\x1f\n", job
