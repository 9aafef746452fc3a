"""A Gloo job whose last rank fails in the fourth step. The argument says how."""
import atexit
import fcntl
import os
import signal
import sys
import time

import torch
import torch.distributed as dist

how = sys.argv[1]
attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
name = f"{os.environ['SLURM_JOB_ID']}-{attempt}"
lock = os.open(f"lock-{name}", os.O_RDWR | os.O_CREAT)


def outlive_the_others():
    dist.destroy_process_group()
    fcntl.flock(lock, fcntl.LOCK_EX)


def fail():
    if how in ("raise", "once"):
        atexit.register(outlive_the_others)
        raise ValueError("bad batch \033[2J\nsecond line")  # raises
    if how == "exit":
        sys.exit(3)
    if how == "oom":
        with open("/var/tmp/root/dev/kmsg", "a") as log:
            log.write(f"3,1,1,-;Out of memory: Killed process {os.getpid()} (python3) "
                      f"total-vm:9kB, anon-rss:1048576kB, UID:{os.getuid()}\n")
    if how == "wait":
        print("waiting", file=sys.stderr, flush=True)
        time.sleep(600)
    os.kill(os.getpid(), signal.SIGKILL)


if rank < size - 1:
    fcntl.flock(lock, fcntl.LOCK_SH)
    if how != "wait":  # it always gets as far as its own exception
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
# torchrun's store keeps the addresses of earlier attempts.
dist.init_process_group("gloo", f"file://{os.getcwd()}/store-{name}", rank=rank, world_size=size)
# PyTorch 1.13 can deadlock if a Gloo thread has to free a tensor while its group is destroyed.
tensor = torch.ones(4)
for step in range(5):
    if step == 3 and rank == size - 1 and (how != "once" or attempt == "0"):
        fail()
    dist.all_reduce(tensor)  # waits
dist.barrier()
dist.destroy_process_group()
