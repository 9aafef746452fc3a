"""Joins a process group whose size is Slurm's task count, unless WORLD_SIZE is set."""
import os

import torch.distributed as dist

rank = int(os.environ.get("RANK", os.environ["SLURM_PROCID"]))
size = int(os.environ.get("WORLD_SIZE") or os.environ["SLURM_NTASKS"])
print("joining", flush=True)
dist.init_process_group("gloo", rank=rank, world_size=size)
dist.barrier()
dist.destroy_process_group()
