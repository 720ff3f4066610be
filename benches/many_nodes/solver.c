/* An application that spends its time in broadcasts and allreduces of 100 to 200 KB, some of them
 * on halves of its ranks. It checks its results, and prints the seconds that its loop takes. */
#include <mpi.h>
#include <stdio.h>

enum { STEPS = 60, MOST = 25000 };
static double field[MOST], sums[MOST];

int main(int argc, char **argv) {
    int rank, size, part, wrong = 0;
    MPI_Comm half;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    MPI_Comm_size(half, &part);
    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) {
        int count = 12500 + step % 5 * 3125;
        for (int i = 0; i < count; i++) field[i] = rank ? -1 : i + step;
        MPI_Bcast(field, count, MPI_DOUBLE, 0, MPI_COMM_WORLD);
        MPI_Allreduce(field, sums, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        if (step % 3 == 0) MPI_Bcast(sums, count, MPI_DOUBLE, 0, half);
        if (step % 3 == 1) MPI_Allreduce(sums, field, 15000, MPI_DOUBLE, MPI_SUM, half);
        wrong |= sums[count - 1] != size * (count - 1.0 + step) || field[7] != (step % 3 == 1 ? part * size : 1) * (7.0 + step);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) printf("%f\n", MPI_Wtime() - began);
    MPI_Finalize();
    return wrong;
}
