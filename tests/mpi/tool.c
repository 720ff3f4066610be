/* A profiling tool, to be preloaded beside the guard. It links no MPI. */
#include <stdio.h>

int PMPI_Init(int *, char ***);

int MPI_Init(int *argc, char ***argv) {
    puts("the tool saw MPI_Init");
    fflush(stdout);
    return PMPI_Init(argc, argv);
}
