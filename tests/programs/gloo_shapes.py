"""A data-parallel training on Gloo, in which one rank goes astray: gloo_shapes.py SHAPE RANK.

A comment such as "# at: barrier" names a line that a test expects to be told.
"""
import os
import sys
import time

import torch
import torch.distributed as dist

SHAPE = sys.argv[1]
RANK = int(os.environ.get("RANK", os.environ["SLURM_PROCID"]))
SIZE = int(os.environ.get("WORLD_SIZE", os.environ.get("SLURM_NTASKS", 1)))
ODD = RANK == int(sys.argv[2])
JOB = os.environ["SLURM_JOB_ID"]


def astray(shape):
    return ODD and SHAPE == shape


def held(stage):
    """Whether the test has yet to end this stage, by making a file."""
    return not os.path.exists(f"{JOB}.{stage}")


def say(text):
    os.write(2, f"{text}\n".encode())


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        if astray("loader") and index == 8:
            with open(f"{JOB}.fifo") as file:  # at: open
                file.read()
        return torch.rand(4)


class Weights:
    """Takes as long to save as the test wants."""

    def __reduce__(self):
        say("saving")
        with open(f"{JOB}.shard", "wb", buffering=0) as file:
            while held("saved"):
                file.seek(0)
                file.write(bytes(100))
                time.sleep(0.2)
        return list, ()


def compute():
    say("computing")
    while held("computed"):
        torch.rand(200, 200).matmul(torch.rand(200, 200))  # at: compute
        time.sleep(0.005)


def step_slowly():
    """Every rank is on the same line, and idle, at nearly all times."""
    going = torch.ones(1)
    say("stepping")
    while going.item():
        if ODD:
            time.sleep(0.5)
            going.fill_(held("stepped"))
        dist.all_reduce(going, dist.ReduceOp.MIN)


def train(net):
    workers = 2 if astray("loader") else 0
    loader = torch.utils.data.DataLoader(Samples(), batch_size=4, num_workers=workers)
    for step, batch in enumerate(loader):  # at: loader
        if astray("uneven") and step == 2:
            break
        if astray("slow") and step == 0:
            compute()
        loss = net(batch).sum()  # at: forward
        if astray("skip") and step == 2:
            continue
        loss.backward()  # at: backward


def train_steadily(net):
    optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
    going = torch.ones(1)
    say("training")
    while going.item():
        for _ in range(50):
            optimizer.zero_grad()
            net(torch.rand(4096, 4)).square().mean().backward()
            optimizer.step()
        dist.all_reduce(going.fill_(held("trained")), dist.ReduceOp.MIN)


def main():
    if astray("loader"):
        os.mkfifo(f"{JOB}.fifo")
    if astray("before"):
        time.sleep(600)  # at: before
    dist.init_process_group("gloo", rank=RANK, world_size=SIZE)  # at: rendezvous
    if astray("group"):
        dist.new_group()  # at: group
    net = torch.nn.parallel.DistributedDataParallel(  # at: wrap
        torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4)))
    train(net)
    if astray("alone"):
        dist.all_reduce(torch.ones(1))  # at: alone
    if astray("validation"):
        with torch.no_grad():
            net(torch.rand(8, 4))  # at: validation
    if astray("slow"):
        torch.save(Weights(), f"{JOB}.checkpoint")  # at: save
    dist.barrier()  # at: barrier
    if SHAPE == "slow":
        step_slowly()
    if SHAPE in ("slow", "steady"):
        train_steadily(net)
    dist.barrier()
    # PyTorch 1.13 can deadlock in freeing a group: it joins a thread that waits for the GIL.
    os._exit(0)


if __name__ == "__main__":
    main()
