/* An ordinary MPI program whose output shows which algorithm ran, because each order of adding
 * floats rounds differently.
 *
 *   mpiexec -n 4 ./order BYTES...
 *
 * For each size it prints a hash of an allreduce's result, once the communicator is warm.
 */
#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>

static void give_way(int signal) { (void)signal, sched_yield(); }

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    /* Ranks spin, and outnumber the cores. */
    prctl(PR_SET_TIMERSLACK, 1);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = give_way, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    srand(rank + 1);
    for (int a = 1; a < argc; a++) {
        int count = atoi(argv[a]) / sizeof(float);
        float *mine = malloc(count * sizeof(float)), *sum = malloc(count * sizeof(float));
        for (int i = 0; i < count; i++) mine[i] = (float)rand() / RAND_MAX;
        for (int call = 0; call < 8; call++)
            MPI_Allreduce(mine, sum, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        uint64_t hash = 0;
        for (size_t i = 0; i < count * sizeof(float); i++)
            hash = (hash + ((unsigned char *)sum)[i]) * 0x9e3779b97f4a7c15u;
        if (rank == 0) printf("order %016llx\n", (unsigned long long)hash);
    }
    /* MPICH can hang in MPI_Finalize over TCP, so rank 0 ends the job. */
    fflush(stdout);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    usleep(300000);
    if (rank == 0) MPI_Abort(MPI_COMM_WORLD, 0);
    pause();
}
