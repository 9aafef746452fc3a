"""The tracker's audit hook reports an uncaught exception, and changes nothing that Python does.

Arguments: the tracker, and a library that it takes for PyTorch. PYTHONS may list other Pythons.
"""
import os
import socket
import subprocess
import sys
import tempfile
import unittest

TRACKER, TORCH = map(os.path.abspath, sys.argv[1:3])
PYTHONS = os.environ.get("PYTHONS", sys.executable).split()
# Importing an extension module loads its library, even if that then proves to be no module.
LOAD = f"""
import _imp, importlib.machinery as m, os, sys
from threading import Thread
def load():
    try: _imp.create_dynamic(m.ModuleSpec("none", None, origin={TORCH!r}))
    except ImportError: pass
if "IN_THREAD" in os.environ: loader = Thread(target=load); loader.start(); loader.join()
else: load()
for _ in range(9): pass
"""
HEADER_BYTES = 8


class Hook(unittest.TestCase):
    def check(self, program, *expected, since=(3, 8), **variables):
        """Each of `expected` is some fields of one report of an exception."""
        for python in PYTHONS:
            with self.subTest(python), tempfile.TemporaryDirectory() as folder, \
                    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
                daemon.bind(f"{folder}/socket")
                tracked = {"LD_PRELOAD": TRACKER, "SLURM_ROLLCALL_SOCKET": f"{folder}/socket"}
                plain, watched = (
                    subprocess.run([python, "-S", "-c", LOAD + program], env={**env, **variables},
                                   capture_output=True, timeout=120) for env in ({}, tracked))
                self.assertEqual(vars(watched), vars(plain))
                daemon.sendto(b"", f"{folder}/socket")
                announcement, *reports = (
                    dict(field.split("=", 1) for field in data[HEADER_BYTES:].decode().split("\0")
                         if field) for data in iter(lambda: daemon.recv(8192), b""))
                too_old = subprocess.call(
                    [python, "-S", "-c", f"import sys; sys.exit(sys.version_info < {since})"])
                self.assertEqual(len(reports), 0 if too_old else len(expected), reports)
                for report, fields in zip(reports, expected):
                    self.assertEqual({name: report.get(name) for name in fields}, fields)

    def test_the_message_the_first_cause_and_the_rank_are_sent(self):
        self.check("try: raise OSError(104, 'reset')\nfinally:\n try: 1 / 0\n"
                   " finally: raise ValueError('bad')",
                   {"type": "ValueError", "message": "bad", "cause": "reset", "wrapper_rank": "2"},
                   RANK="2", WORLD_SIZE="3")

    def test_an_import_in_another_thread_is_watched_only_from_python_3_9(self):
        self.check("raise ValueError('bad')", {"message": "bad"}, IN_THREAD="1", since=(3, 9))

    def test_no_code_of_the_exceptions_runs(self):
        self.check("class Odd(Exception):\n"
                   " def __getattribute__(self, name): print(name); raise AttributeError\n"
                   "sys.excepthook = lambda *_: None\nraise Odd('bad')", {"message": "bad"})

    def test_odd_messages_and_a_cycle_of_causes_are_safe(self):
        self.check("a, b = ValueError('\\udc80', 3), KeyError()\n"
                   "a.__context__, b.__context__ = b, a\nraise a", {"message": ""})

    def test_what_does_not_end_the_rank_with_an_exception_is_not_sent(self):
        self.check("if not os.fork(): raise ValueError\nos.wait()\n"
                   "import atexit; atexit.register(lambda: sys.audit('sys.excepthook'))\n"
                   "sys.exit(3)")


unittest.main(argv=sys.argv[:1])
