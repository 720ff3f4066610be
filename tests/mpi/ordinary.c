/* An ordinary MPI program. It checks a barrier, a broadcast, an allreduce and a reduce that does
 * not commute, and then prints fingerprints of float sums, which show the reduce algorithm.
 *
 *   mpiexec -n 5 ./ordinary [init|thread|pmpi|tools|session] [COMMAND]
 *
 * The first argument says how to start MPI. Rank 0 runs COMMAND in a shell before it ends.
 */
#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static MPI_Comm world;
static int rank, size;

static void check(int right, const char *what) {
    if (right) return;
    printf("wrong %s on rank %d\n", what, rank);
    exit(1);
}

static void yield(int signal) {
    (void)signal;
    sched_yield();
}

/* Ranks spin, and there may be more of them than cores. */
static void share_cores(long microseconds) {
    struct sigaction action = {.sa_handler = yield, .sa_flags = SA_RESTART};
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &timer, NULL);
}

static void keep_left(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    memcpy(right, left, *count * sizeof(int));
}

static void check_collectives(void) {
    /* Each rank leaves a file before the barrier, and the last one is late. */
    char name[64];
    int id = getpid(), sum, first = -1;
    MPI_Op op;
    MPI_Bcast(&id, 1, MPI_INT, 0, world);
    snprintf(name, sizeof name, "arrived.%d", id);
    if (rank == size - 1) {
        usleep(50000);
        fclose(fopen(name, "w"));
    }
    MPI_Barrier(world);
    check(access(name, F_OK) == 0, "barrier");
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, world);
    check(sum == size * (size - 1) / 2, "allreduce");
    if (rank == 0) unlink(name);
    MPI_Op_create(keep_left, 0, &op);
    MPI_Reduce(&rank, &first, 1, MPI_INT, op, size - 1, world);
    check(rank != size - 1 || first == 0, "reduce");
    MPI_Op_free(&op);
}

static void print_fingerprint(int count) {
    float mine[256], sum[256];
    uint64_t hash = 0;
    for (int i = 0; i < count; i++) mine[i] = 1.0f / (3 + rank * 17 + i * (rank + 1) % 29);
    /* A device layer may take over after a few calls. */
    for (int call = 0; call < 8; call++) {
        MPI_Reduce(mine, sum, count, MPI_FLOAT, MPI_SUM, 0, world);
        for (size_t i = 0; rank == 0 && i < count * sizeof(float); i++)
            hash = (hash + ((unsigned char *)sum)[i]) * 0x9e3779b97f4a7c15u;
    }
    if (rank == 0) printf("fingerprint %016llx\n", (unsigned long long)hash);
}

int main(int argc, char **argv) {
    const char *start = argc > 1 ? argv[1] : "init";
    int provided, tools = !strcmp(start, "tools");
    world = MPI_COMM_WORLD;
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    MPI_Session session = MPI_SESSION_NULL;
    if (!strcmp(start, "session")) {
        MPI_Group group;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &world);
        MPI_Group_free(&group);
    }
#endif
    if (tools) MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    if (tools || !strcmp(start, "init")) MPI_Init(&argc, &argv);
    if (!strcmp(start, "thread")) MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    if (!strcmp(start, "pmpi")) PMPI_Init(&argc, &argv);
    if (tools) MPI_T_finalize();
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);

    share_cores(200);
    check_collectives();
    print_fingerprint(255);
    print_fingerprint(256);
    share_cores(0);
    fflush(stdout);
    if (rank == 0 && argc > 2) check(system(argv[2]) == 0, "command");
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
    if (session != MPI_SESSION_NULL) {
        MPI_Comm_free(&world);
        return MPI_Session_finalize(&session);
    }
#endif
    return MPI_Finalize();
}
