/* A profiling tool, to be preloaded beside the guard. It links no MPI. */
#include <stdio.h>

int PMPI_Init(int *, char ***);

int MPI_Init(int *argc, char ***argv) {
    puts("the tool saw MPI_Init");
    fflush(stdout);
    return PMPI_Init(argc, argv);
}

int PMPI_Allreduce(void *, void *, int, void *, void *, void *);

int MPI_Allreduce(void *in, void *out, int count, void *datatype, void *op, void *comm) {
    puts("the tool saw MPI_Allreduce");
    fflush(stdout);
    return PMPI_Allreduce(in, out, count, datatype, op, comm);
}
