/* Each rank writes a column of a chunked HDF5 dataset collectively, and reads a row back. Rank 0
 * reads the first value from the file "seed", and prints each row's sum. */
#include <hdf5.h>
#include <stdio.h>

#include "../programs/finalize.h"

#define MAX_RANKS 16

static hid_t check(hid_t result)
{
    if (result < 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    return result;
}

static int read_seed(void)
{
    char text[16] = "";
    FILE *file = fopen("seed", "r");
    if (!file || !fgets(text, sizeof text, file) || fclose(file))
        MPI_Abort(MPI_COMM_WORLD, 1);
    return (int)strtol(text, NULL, 10);
}

int main(int argc, char **argv)
{
    int rank, size, seed = 0, sum = 0, values[MAX_RANKS], sums[MAX_RANKS];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    check(MAX_RANKS - size);
    if (rank == 0)
        seed = read_seed();
    MPI_Bcast(&seed, 1, MPI_INT, 0, MPI_COMM_WORLD);

    hsize_t n = (hsize_t)size, own = (hsize_t)rank;
    hid_t access = check(H5Pcreate(H5P_FILE_ACCESS)), layout = check(H5Pcreate(H5P_DATASET_CREATE));
    hid_t transfer = check(H5Pcreate(H5P_DATASET_XFER));
    hid_t square = check(H5Screate_simple(2, (hsize_t[]){n, n}, NULL));
    hid_t line = check(H5Screate_simple(1, &n, NULL));
    check(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    check(H5Pset_chunk(layout, 2, (hsize_t[]){2, 2}));
    check(H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE));

    for (int row = 0; row < size; row++)
        values[row] = seed + 100 * row + rank;
    hid_t file = check(H5Fcreate("columns.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access));
    hid_t set =
        check(H5Dcreate2(file, "values", H5T_NATIVE_INT, square, H5P_DEFAULT, layout, H5P_DEFAULT));
    check(H5Sselect_hyperslab(square, H5S_SELECT_SET, (hsize_t[]){0, own}, NULL, (hsize_t[]){n, 1},
                              NULL));
    check(H5Dwrite(set, H5T_NATIVE_INT, line, square, transfer, values));
    check(H5Dclose(set));
    check(H5Fclose(file));

    file = check(H5Fopen("columns.h5", H5F_ACC_RDONLY, access));
    set = check(H5Dopen2(file, "values", H5P_DEFAULT));
    check(H5Sselect_hyperslab(square, H5S_SELECT_SET, (hsize_t[]){own, 0}, NULL, (hsize_t[]){1, n},
                              NULL));
    check(H5Dread(set, H5T_NATIVE_INT, line, square, transfer, values));
    check(H5Dclose(set));
    check(H5Fclose(file));
    check(H5close());

    for (int column = 0; column < size; column++)
        sum += values[column];
    MPI_Gather(&sum, 1, MPI_INT, sums, 1, MPI_INT, 0, MPI_COMM_WORLD);
    for (int row = 0; rank == 0 && row < size; row++)
        printf("result %d\n", sums[row]);
    finalize_together();
    return 0;
}
