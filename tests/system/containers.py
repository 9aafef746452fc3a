"""Container images, built from this machine's files, and the commands that run them.

An image is a folder, cached beside the conda environments:

    glibc   busybox, with this machine's loader and C library
    old     busybox, with glibc 2.17
    musl    busybox, with musl
    static  busybox alone
    full    mount points for this machine's /usr and /etc, for MPI, Python and PyTorch

In all but `full`, /opt/hello prints "hello" and /opt/wait [crash] reads its input or crashes. They
are linked with the image's C library. No image has any of Rollcall's files, or a mount point for
them.
"""
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import CHECKOUT, call
from mpis import ENVIRONMENTS

RUNTIMES = ("apptainer", "charliecloud")
SOURCES = CHECKOUT / "tests/programs/container"
OLD_GLIBC = ENVIRONMENTS / "glibc217/x86_64-conda-linux-gnu/sysroot"
FOLDERS = "dev etc home mnt opt proc root run sys tmp usr/bin usr/lib usr/lib64 var/tmp"
FILES = "etc/group etc/hosts etc/passwd etc/resolv.conf"


def need(path, what):
    """Returns the path, or skips the test."""
    if not path or not Path(path).exists():
        pytest.skip(f"{what} is not installed; scripts/test installs it")
    return Path(path)


def copy_in(root, *paths):
    """Copies this machine's files to the same paths in an image."""
    for path in paths:
        target = root / str(path).lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)


def copy_libraries(root, program):
    """Copies the loader and the libraries that a program needs."""
    copy_in(root, *(word for word in call("ldd", program).ok().out.split() if word[0] == "/"))


def compile_programs(root, *compiler):
    for source in SOURCES.glob("*.c"):
        call(*compiler, "-g", "-o", root / "opt" / source.stem, source).ok()


def fill(root, name):
    for folder in FOLDERS.split():
        (root / folder).mkdir(parents=True)
    for file in FILES.split():
        (root / file).touch()
    for link in ("bin", "sbin", "lib", "lib64"):
        (root / link).symlink_to(f"usr/{link}")
    if name == "full":
        return
    busybox = shutil.copy(need(shutil.which("busybox"), "busybox-static"), root / "usr/bin")
    for applet in set(call(busybox, "--list").ok().out.split()) - {"busybox"}:
        (root / "usr/bin" / applet).symlink_to("busybox")
    if name == "glibc":
        compile_programs(root, "gcc")
        copy_libraries(root, root / "opt/hello")
    elif name == "old":
        old = need(OLD_GLIBC, "conda-forge's glibc 2.17")
        compile_programs(root, "gcc", f"--sysroot={old}", f"-B{old}/usr/lib64", f"-L{old}/lib64",
                         f"-L{old}/usr/lib64")
        for library in ("ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2"):
            shutil.copy(old / "lib64" / library, root / "usr/lib64")
    elif name == "musl":
        compile_programs(root, need(shutil.which("musl-gcc"), "musl-gcc"))
        copy_in(root, *Path("/lib").glob("ld-musl-*.so.1"))
    else:
        compile_programs(root, "gcc", "-static")


def image(name):
    """The image's folder, which every user may read. Change only a `copy_of` it."""
    recipe = b"".join(path.read_bytes() for path in [Path(__file__), *sorted(SOURCES.glob("*.c"))])
    root = ENVIRONMENTS / f"images-{hashlib.sha256(recipe).hexdigest()[:16]}" / name
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            fill(Path(scratch, name), name)
            call("chmod", "-R", "a+rX", root.parent).ok()
            os.rename(Path(scratch, name), root)
    return root


def copy_of(name, folder):
    """A copy of the image in `folder`, for a test to add files to or remove them from."""
    return Path(shutil.copytree(image(name), folder / f"image-{name}", symlinks=True))


def runtime_path(runtime):
    if runtime == "apptainer":
        return need(ENVIRONMENTS / "apptainer/bin/apptainer", "conda-forge's Apptainer")
    return need(shutil.which("ch-run"), "Charliecloud")


def inside(runtime, root, *options, folder=None):
    """The words before a command that run it in an image, given by name or as a path. It starts in
    `folder`, which must be under /tmp. Charliecloud needs $USER."""
    binds = ["--bind=/usr", "--bind=/etc"] if root == "full" else []
    root = image(root) if isinstance(root, str) else root
    if runtime == "apptainer":
        start = [f"--pwd={folder}"] if folder else []
        return [str(runtime_path(runtime)), "--silent", "exec", *binds, *start, *options, str(root)]
    start = [f"--cd={folder}"] if folder else []
    return [str(runtime_path(runtime)), *binds, *start, *options, str(root), "--"]
