"""The training job of scripts/demo-training. Each of its options adds a common mistake."""
import os
import sys

import torch
import torch.distributed as dist

rank, size = int(os.environ["SLURM_PROCID"]), int(os.environ["SLURM_NTASKS"])
store = f"file://{os.getcwd()}/store-{os.environ['SLURM_JOB_ID']}"
torch.set_num_threads(1)
dist.init_process_group("gloo", store, rank=rank, world_size=size)
layers = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
model = torch.nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for step in range(10):
    is_bad = "--bad-batch" in sys.argv and rank == 2 and step == 5
    batch = torch.rand(8, 3 if is_bad else 4)
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()

if "--validate" in sys.argv and rank == 0:
    validation_batch = torch.rand(8, 4)
    with torch.no_grad():
        model(validation_batch)

dist.barrier()
if rank == 0:
    print(f"trained on {size} ranks", flush=True)
os._exit(0)  # PyTorch 1.13 can deadlock while it frees the process group
