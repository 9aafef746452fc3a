"""torch_ranks.py FOLDER [SPAWNED]: a training whose ranks wait, each with a data loader's worker.

A rank writes its node and pid to FOLDER/RUN.RANK, where RUN counts torchrun's restarts. It ends
once FOLDER/end exists. With SPAWNED, torch.multiprocessing.spawn starts that many ranks.
"""
import os
import socket
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist


def train(rank, size, folder):
    dist.init_process_group("gloo", rank=rank, world_size=size)
    batches = iter(torch.utils.data.DataLoader(range(100), num_workers=1,
                                               multiprocessing_context="fork"))
    dist.all_reduce(next(batches))
    scratch = folder / f"new.{rank}"
    scratch.write_text(f"{socket.gethostname()} {os.getpid()}")
    scratch.rename(folder / f"{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}.{rank}")
    while not (folder / "end").exists():
        time.sleep(0.2)
    dist.barrier()


if __name__ == "__main__":
    if len(sys.argv) > 2:
        count = int(sys.argv[2])
        torch.multiprocessing.spawn(train, (count, Path(sys.argv[1])), count)
    else:
        train(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), Path(sys.argv[1]))
