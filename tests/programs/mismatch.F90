! Rank 2 enters Barrier while the others enter Allreduce. -DWITH_MODULE or -DWITH_F08 chooses the
! binding, which is otherwise mpif.h.
program mismatch
    use, intrinsic :: iso_fortran_env, only: error_unit
#if defined(WITH_F08)
    use mpi_f08
#elif defined(WITH_MODULE)
    use mpi
#endif
    implicit none
#if !defined(WITH_F08) && !defined(WITH_MODULE)
    include 'mpif.h'
#endif
    integer :: rank, total, error

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Barrier(MPI_COMM_WORLD, error)
    if (rank == 0) then
        write (error_unit, '(a)') 'begun'
        flush (error_unit)
    end if
    if (rank == 2) then
        call MPI_Barrier(MPI_COMM_WORLD, error)
    else
        call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    end if
    call MPI_Finalize(error)
end program
