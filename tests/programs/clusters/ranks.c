// Every rank holds an 8 MiB grid, and rank 2 also a 40 MiB table.
#include <mpi.h>
#include <stdlib.h>

void *volatile grid, *volatile table;

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    grid = malloc(8 << 20);
    if (rank == 2)
        table = malloc(40 << 20);
    MPI_Barrier(MPI_COMM_WORLD);
    free(table);
    free(grid);
    return MPI_Finalize();
}
