/* An ordinary MPI program whose output depends on the reduce algorithm, because
 * each order of adding floats rounds differently.
 *
 *   mpiexec -n 5 ./fingerprint BYTES...
 *
 * For each size it prints a hash of the first call's result and of the hundredth's.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static uint64_t hash(const void *data, size_t bytes) {
    uint64_t h = 0;
    for (size_t i = 0; i < bytes; i++) h = (h + ((const unsigned char *)data)[i]) * 0x9e3779b97f4a7c15u;
    return h;
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    srand(rank + 1);
    for (int a = 1; a < argc; a++) {
        size_t bytes = strtoul(argv[a], NULL, 10);
        int count = bytes / sizeof(float);
        float *mine = malloc(bytes), *sum = malloc(bytes);
        MPI_Comm comm; /* a fresh one, so that each size has a first call */
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        for (int i = 0; i < count; i++) mine[i] = (float)rand() / RAND_MAX;
        for (int call = 1; call <= 100; call++) {
            MPI_Reduce(mine, sum, count, MPI_FLOAT, MPI_SUM, 0, comm);
            if (rank == 0 && (call == 1 || call == 100))
                printf("fingerprint %016llx\n", (unsigned long long)hash(sum, bytes));
        }
        MPI_Comm_free(&comm);
        free(mine);
        free(sum);
    }
    return MPI_Finalize();
}
