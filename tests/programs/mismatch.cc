// Rank 2 enters Barrier while the others enter Allreduce.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <cstdio>
#include <mpi.h>

namespace solver
{
struct World {
    int rank = 0;

    World()
    {
        MPI_Init(nullptr, nullptr);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    }

    ~World()
    {
        MPI_Finalize();
    }

    __attribute__((noinline)) int sum(int own) const
    {
        MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        return own;
    }
};
} // namespace solver

int main()
{
    solver::World world;
    MPI_Barrier(MPI_COMM_WORLD);
    if (world.rank == 0)
        std::fputs("begun\n", stderr);
    if (world.rank == 2)
        MPI_Barrier(MPI_COMM_WORLD);
    else
        world.sum(1);
}
