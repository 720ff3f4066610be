/* Shows which reduce algorithm runs on 3, 4 and 5 ranks at several sizes: the
 * operation is not associative, so each order of combining gives another result.
 * Rank 0 prints one line with all the results, and 0 for a call that failed. */
#include <mpi.h>
#include <stdio.h>

static void mix(void *left, void *right, int *count, MPI_Datatype *type) {
    unsigned *x = left, *y = right;
    (void)type;
    for (int i = 0; i < *count; i++) {
        unsigned sum = (x[i] + y[i]) * 2654435761u;
        y[i] = sum ^ sum >> 15;
    }
}

int main(int argc, char **argv) {
    static unsigned mine[8192], result[8192];
    int rank;
    MPI_Op op;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Op_create(mix, 1, &op);
    mine[0] = rank * 7919u + 1;
    for (int procs = 3; procs <= 5; procs++) {
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, rank < procs ? 0 : MPI_UNDEFINED, rank, &comm);
        if (rank >= procs) continue;
        MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        for (int count = 8; count <= 8192; count *= 2) {
            int failed = MPI_Reduce(mine, result, count, MPI_UNSIGNED, op, 0, comm);
            if (rank == 0) printf("%x ", failed ? 0 : result[0]);
        }
    }
    if (rank == 0) puts("");
    return MPI_Finalize();
}
