"""Runs a shape of the stand-in NCCL inside Python: nccl_rank.py SHAPE [mpi|gloo]

With `mpi` the process is an MPI rank too. With `gloo`, rank 1 then misses a barrier.
"""
import ctypes
import os
import sys
import time

job = ctypes.CDLL("./libnccl-job.so", ctypes.RTLD_GLOBAL)
folder = os.environ["SLURM_JOB_ID"]
os.makedirs(folder, exist_ok=True)
if "mpi" in sys.argv:
    job.start_mpi()
job.main(3, (ctypes.c_char_p * 4)(b"nccl-job", folder.encode(), sys.argv[1].encode()))
if "gloo" in sys.argv:
    import torch.distributed as dist
    dist.init_process_group("gloo", rank=int(os.environ["SLURM_PROCID"]),
                            world_size=int(os.environ["SLURM_NTASKS"]))
    if dist.get_rank() == 1:
        time.sleep(100)
    dist.barrier()
