/* Makes the collective calls that tests/mpi/profile.rs lists, on four ranks, as known.f90 and
 * known.py do. With a word, it does that instead. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
static int in[1 << 20], out[1 << 20];

static void keep_first(void *left, void *right, int *count, MPI_Datatype *type) { memcpy(right, left, *count * sizeof(int)); }

int main(int argc, char **argv) {
    int rank, counts[] = {1, 2, 3, 4}, offsets[] = {0, 1, 3, 6};
    const char *word = argc > 1 ? argv[1] : "";
    MPI_Comm half;
    MPI_Request request;
    MPI_Datatype pair;
    MPI_Op op;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (!strcmp(word, "late")) {
        for (int call = 0; call < 10; call++) {
            if (rank == call % 2) usleep(50000);
            MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, WORLD);
        }
        for (int call = 0; call < 10; call++) usleep(rank ? 0 : 50000), MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
    } else if (!strcmp(word, "sizes")) {
        /* Every size is another, and no byte moves. */
        MPI_Type_contiguous(1, MPI_BYTE, &pair), MPI_Type_commit(&pair);
        for (int count = 1; count <= 2000000; count++) MPI_Bcast(in, count, pair, 0, MPI_COMM_SELF);
    } else if (!strcmp(word, "abort")) {
        char line[80];
        if (rank == 0) fputs(fgets(line, sizeof line, stdin), stdout), fflush(stdout);
        for (int call = 0; call < 6; call++) MPI_Barrier(WORLD);
        if (rank == 1) usleep(200000), MPI_Abort(WORLD, 7);
        sleep(60);
    } else {
        MPI_Comm_split(WORLD, rank / 2, 0, &half);
        MPI_Type_contiguous(2, MPI_INT, &pair), MPI_Type_commit(&pair);
        MPI_Op_create(keep_first, 0, &op);
        for (int call = 0; call < 7; call++) MPI_Bcast(in, 100, MPI_INT, call % 4, WORLD);
        for (int call = 0; call < 5; call++) MPI_Allreduce(in, out, 3, MPI_INT, MPI_SUM, half);
        for (int call = 0; call < 3; call++) MPI_Barrier(WORLD);
        MPI_Bcast(in, 8, pair, 0, WORLD);
        MPI_Reduce(in, out, 10, MPI_INT, op, 1, WORLD);
        MPI_Gather(in, 2, MPI_INT, out, 2, MPI_INT, 3, WORLD);
        MPI_Scatter(in, 5, MPI_INT, out, 5, MPI_INT, 2, WORLD);
        MPI_Alltoall(in, 6, MPI_INT, out, 6, MPI_INT, WORLD);
        MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, WORLD);
        MPI_Gatherv(in, rank + 1, MPI_INT, out, counts, offsets, MPI_INT, 0, WORLD);
        MPI_Iallgatherv(in, rank + 1, MPI_INT, out, counts, offsets, MPI_INT, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
