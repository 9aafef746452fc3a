"""mpi4py_features.py FEATURE...: uses these parts of mpi4py, and prints a line of results for each.

Rank 0 reads the first value from the file "seed". The feature "futures" runs alone, under
python -m mpi4py.futures.
"""
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mpi4py
import numpy

# Open MPI 4.1 has no one-sided communication over TCP under MPI_THREAD_MULTIPLE.
mpi4py.rc.thread_level = "single" if "one_sided" in sys.argv else "multiple"

from mpi4py import MPI  # noqa: E402

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
left, right = (rank - 1) % size, (rank + 1) % size


def buffers(seed):
    own = numpy.arange(size * 20000, dtype="i8") + seed * rank
    total, transposed, received = (numpy.empty_like(own) for _ in range(3))
    world.Allreduce(own, total)
    world.Alltoall(own, transposed)
    MPI.Request.Waitall([world.Irecv(received, left), world.Isend(transposed, right)])
    world.Ibcast(own, root=1).Wait()
    ragged = numpy.empty(size * (size + 1) // 2, dtype="i8")
    world.Allgatherv(received[:rank + 1], [ragged, list(range(1, size + 1))])
    persistent = [world.Recv_init(transposed, right), world.Send_init(received, left)]
    MPI.Prequest.Startall(persistent)
    MPI.Request.Waitall(persistent)
    for request in persistent:
        request.Free()
    half = world.Split(rank % 2)
    half.Scan(MPI.IN_PLACE, total)
    half.Free()
    return [int(array.sum()) for array in (own, total, transposed, received, ragged)]


def pickles(seed):
    from mpi4py.util import pkl5
    scattered = world.scatter([{"seed": seed + n} for n in range(size)] if rank == 0 else None)
    request = world.isend(["text"] * rank, right, tag=3)
    probed = world.mprobe(tag=3).recv()
    request.wait()
    large = pkl5.Intracomm(world).bcast(numpy.arange(100000) if rank == 0 else None)
    return [world.bcast(42), scattered, probed, world.sendrecv(rank, right, source=left),
            world.allreduce([rank]), world.alltoall([rank] * size), int(large.sum())]


def threads(seed):
    def exchange(number, comm):
        return sum(comm.allreduce(seed * number + turn) + comm.sendrecv(rank, right, source=left)
                   for turn in range(3))

    assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
    comms = [world.Dup() for _ in range(2)]
    with ThreadPoolExecutor(len(comms)) as pool:
        return list(pool.map(exchange, range(len(comms)), comms))


def one_sided(seed):
    window = MPI.Win.Allocate(16, 8, comm=world)
    memory = numpy.frombuffer(window.tomemory(), dtype="i8")
    memory[:] = 0
    own, fetched = numpy.array([seed + rank], dtype="i8"), numpy.zeros(2, dtype="i8")
    window.Fence()
    window.Put(own, right, 0)
    window.Accumulate(own, 0, 1)
    window.Fence(MPI.MODE_NOSUCCEED)
    world.Barrier()
    window.Lock(left, MPI.LOCK_SHARED)
    window.Get(fetched, left)
    window.Unlock(left)
    window.Free()
    return fetched.tolist()


def io(seed):
    file = MPI.File.Open(world, "values.bin", MPI.MODE_CREATE | MPI.MODE_RDWR)
    values = numpy.arange(1000, dtype="i8") * rank + seed
    file.Write_at_all(rank * values.nbytes, values)
    file.Sync()
    world.Barrier()
    file.Sync()
    file.Read_at_all(left * values.nbytes, values)
    file.Close()
    return int(values.sum())


def read_seed():
    return int(Path("seed").read_text())


def main(features):
    if features == ["futures"]:
        from mpi4py.futures import MPIPoolExecutor
        with MPIPoolExecutor() as pool:
            print("result futures", list(pool.map(pow, [read_seed()] * 8, range(8))))
        return
    seed = world.bcast(read_seed() if rank == 0 else None)
    for feature in features:
        results = world.gather(globals()[feature](seed))
        if rank == 0:
            print("result", feature, results)


if __name__ == "__main__":
    main(sys.argv[1:])
