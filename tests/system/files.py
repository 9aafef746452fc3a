"""Programs and libraries, sound and broken, for the tests of the launch check."""
import struct
from pathlib import Path

from harness import call

TRUE = Path("/bin/true").read_bytes()


def put(path, content, mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)
    return path


def for_another_cpu(elf):
    """The same file, marked as built for POWER."""
    return elf[:18] + struct.pack("<H", 21) + elf[20:]


def as_32_bit(elf):
    return elf[:4] + b"\x01" + elf[5:]


def compile_c(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    call("gcc", "-o", path, "-xc", "-", "-xnone", "-Wl,--no-as-needed", *flags, stdin=source).ok()
    return path


def library(path, version, *flags, source=None):
    """libNAME.so, whose function NAME has this symbol version."""
    name = path.name.removeprefix("lib").removesuffix(".so")
    script = put(path.with_suffix(".map"), f"{version} {{ global: {name}; local: *; }};")
    return compile_c(path, source or f"int {name}(void) {{ return 0; }}", "-shared", "-fPIC",
                     f"-Wl,-soname,{path.name},--version-script={script}", *flags)


def layered_program(folder):
    """folder/app needs libtop.so beside it, and that needs version V2 of libdeep.so. That library
    is in folder/new, and an older one in folder/old."""
    library(folder / "old/libdeep.so", "V1")
    deep = library(folder / "new/libdeep.so", "V2")
    top = library(folder / "libtop.so", "V1", deep,
                  source="int deep(void); int top(void) { return deep(); }")
    return compile_c(folder / "app", "int top(void); int main(void) { return top(); }", top,
                     f"-Wl,-rpath,$ORIGIN,-rpath-link,{deep.parent}")
