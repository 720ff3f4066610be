/* Times bcast, reduce and allreduce of floats on the slow fabric, and knows nothing of colltune.
 * The rig's nodes share the wall clock, so all ranks start a call at one instant by that clock.
 * A call's time is the last exit minus that instant.
 * With -DONE_NODE it suits ranks that have a core each, and calls of under a microsecond.
 *
 *   mpirun -n N referee BYTES...      prints "COLLECTIVE BYTES MICROSECONDS" for each cell
 */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef ONE_NODE
enum { TIMES = 40, MARGIN = 3, YIELDS = 0 };
#else
enum { TIMES = 1, MARGIN = 3000, YIELDS = 1 };
#endif
enum { BCAST, REDUCE, ALLREDUCE, MOST_CALLS = 21 * TIMES };
static const char *const NAMES[] = {"bcast", "reduce", "allreduce"};
static int rank, size;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec % 1000000 * 1e6 + time.tv_nsec / 1e3;
}

/* By point-to-point messages, so that no tuning touches it. */
static void maxima(double values[2]) {
    double theirs[2];
    if (rank > 0) {
        MPI_Sendrecv_replace(values, 2, MPI_DOUBLE, 0, 0, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        return;
    }
    for (int from = 1; from < size; from++) {
        MPI_Recv(theirs, 2, MPI_DOUBLE, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < 2; i++) values[i] = theirs[i] > values[i] ? theirs[i] : values[i];
    }
    for (int to = 1; to < size; to++) MPI_Send(values, 2, MPI_DOUBLE, to, 0, MPI_COMM_WORLD);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double time_cell(int collective, int count) {
    float *in = malloc(count * sizeof *in), *out = malloc(count * sizeof *out);
    int calls = TIMES * (count > 8192 ? 5 : count > 1024 ? 9 : 21);
    double times[MOST_CALLS], margin = MARGIN, last[2];
    for (int i = 0; i < count; i++) in[i] = rank + i % 7, out[i] = rank ? -1 : i % 7;
    for (int call = -1; call < calls;) {
        if (call < 0) last[0] = now(), last[1] = 0, maxima(last);
        double start = last[0] + margin, late = now() > start;
        while (now() < start)
            if (YIELDS) sched_yield();
        if (collective == BCAST) MPI_Bcast(out, count, MPI_FLOAT, 0, MPI_COMM_WORLD);
        if (collective == REDUCE) MPI_Reduce(in, out, count, MPI_FLOAT, MPI_SUM, 0, MPI_COMM_WORLD);
        if (collective == ALLREDUCE) MPI_Allreduce(in, out, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        last[0] = now(), last[1] = late;
        maxima(last);
        if (last[1]) margin *= 1.2;
        else if (call++ >= 0) times[call - 1] = last[0] - start;
    }
    for (int i = 0; i < count && (collective != REDUCE || rank == 0); i++)
        if (out[i] != (collective == BCAST ? i % 7 : size * (i % 7) + size * (size - 1) / 2)) MPI_Abort(MPI_COMM_WORLD, 1);
    free(in), free(out);
    qsort(times, calls, sizeof *times, ascending);
    /* The mean of the middle half: a large call's time has several modes, between which a median jumps. */
    double sum = 0;
    for (int call = calls / 4; call < calls - calls / 4; call++) sum += times[call];
    return sum / (calls - calls / 4 * 2);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int collective = BCAST; collective <= ALLREDUCE; collective++)
        for (int a = 1; a < argc; a++) {
            double time = time_cell(collective, atoi(argv[a]) / sizeof(float));
            if (rank == 0) printf("%s %s %.3f\n", NAMES[collective], argv[a], time);
        }
    return MPI_Finalize();
}
