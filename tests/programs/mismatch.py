#!/usr/bin/python3
"""Rank 2 enters Barrier while the others enter Allreduce. Debian's mpi4py uses Open MPI."""
import sys
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
world.Barrier()
if world.rank == 0:
    print("begun", file=sys.stderr, flush=True)
if world.rank == 2:
    world.Barrier()
else:
    world.Allreduce(MPI.IN_PLACE, array("i", [1]))
