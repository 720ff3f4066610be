/* Open MPI with planted faults, which no real library gives on demand. Linked against the
 * real library and given to --library, it spoils allreduce under some forced algorithms:
 *
 *   1 basic_linear        a wrong result         4 ring          a crash
 *   2 nonoverlapping      an altered send buffer 6 rabenseifner  a hang
 *   3 recursive_doubling  other low bits on rank 1, where the sum is not exact
 *
 * With FAULTY_MPI_DEAF set, it instead accepts every MPI_T write and ignores it.
 */
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST = 4096 };
static struct { MPI_Comm comm; int algorithm; } made[MOST];
static int count;

static int forced_algorithm(void) {
    MPI_T_cvar_handle handle;
    int index, length, value = 0;
    if (MPI_T_cvar_get_index("coll_tuned_allreduce_algorithm", &index) == MPI_SUCCESS &&
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &length) == MPI_SUCCESS) {
        MPI_T_cvar_read(handle, &value);
        MPI_T_cvar_handle_free(&handle);
    }
    return value;
}

int MPI_T_cvar_write(MPI_T_cvar_handle handle, const void *value) {
    return getenv("FAULTY_MPI_DEAF") ? MPI_SUCCESS : PMPI_T_cvar_write(handle, value);
}

int MPI_Comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm *copy) {
    int code = PMPI_Comm_create(comm, group, copy);
    if (count == MOST) abort();
    made[count].comm = *copy;
    made[count++].algorithm = forced_algorithm();
    return code;
}

int MPI_Allreduce(const void *from, void *into, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    int code = PMPI_Allreduce(from, into, n, type, op, comm), rank, i = count;
    float *sum = into;
    while (i-- > 0 && made[i].comm != comm) {}
    MPI_Comm_rank(comm, &rank);
    if (i < 0 || rank != 1 || type != MPI_FLOAT) return code;
    switch (made[i].algorithm) {
    case 1: sum[n - 1] += 1; break;
    case 2: *(float *)from += 1; break;
    case 3: if (sum[0] != (float)(int)sum[0]) sum[0] *= 1.0000002f; break;
    case 4: raise(SIGSEGV); break;
    case 6: for (;;) pause();
    }
    return code;
}
