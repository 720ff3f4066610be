/* Prints the nanoseconds that one MPI_Allreduce takes. With -DSTUB this is instead a stand-in for
 * the library's function, which returns at once, so that only what lies before it is timed. */
#include <mpi.h>
#include <stdio.h>

#ifdef STUB
int PMPI_Allreduce(const void *in, void *out, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) { return 0; }
#else
int main(int argc, char **argv) {
    enum { CALLS = 1000000 };
    double in[4], out[4], least = 1e9;
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int turn = 0; turn < 9; turn++) {
        double began = MPI_Wtime();
        for (int call = 0; call < CALLS; call++) PMPI_Allreduce(in, out, 1 + call % 4, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        double each = (MPI_Wtime() - began) * 1e9 / CALLS;
        least = each < least ? each : least;
    }
    if (rank == 0) printf("%f\n", least);
    return MPI_Finalize();
}
#endif
