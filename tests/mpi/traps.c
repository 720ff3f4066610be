/* Legal programs that trip up a layer between a program and its MPI library. Each word names one
 * trap. Rank 0 prints what a program may rely on, which must be the same with a table and without. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <math.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(holds) ((holds) ? (void)0 : (void)(fprintf(stderr, "WRONG: line %d\n", __LINE__), MPI_Abort(WORLD, 1)))
static int rank, size;

static void sum_is_right(MPI_Comm comm, int value) {
    int sum, procs;
    MPI_Comm_size(comm, &procs);
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == value * procs);
}

/* Rank 1 is in a collective, and rank 0 cannot join it until its send has been received. */
static void progress(void) {
    static char large[1 << 20];
    MPI_Request request = MPI_REQUEST_NULL;
    sum_is_right(WORLD, 1);
    if (rank == 1) MPI_Irecv(large, sizeof large, MPI_CHAR, 0, 0, WORLD, &request);
    if (rank == 0) usleep(100000), MPI_Ssend(large, sizeof large, MPI_CHAR, 1, 0, WORLD);
    sum_is_right(WORLD, 2);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void datatypes(void) {
    enum { COUNT = 6000 };
    static int data[2 * COUNT];
    int stride = rank % 2 + 1;
    MPI_Datatype gaps;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    for (int root = 0; root < 2; root++) {
        for (int i = 0; i < 2 * COUNT; i++) data[i] = rank == root && i % stride == 0 ? i / stride : -1;
        MPI_Bcast(data, stride == 2 ? 1 : COUNT, stride == 2 ? gaps : MPI_INT, root, WORLD);
        for (int i = 0; i < COUNT * stride; i++) CHECK(data[i] == (i % stride ? -1 : i / stride));
    }
    MPI_Type_free(&gaps);
}

static int copies;
static int count_copy(MPI_Comm comm, int key, void *extra, void *in, void *out, int *flag) {
    return copies++, *flag = 0;
}

/* A wildcard receive, an attribute, handles that come back for other ranks, and many communicators. */
static void communicators(void) {
    enum { MANY = 1100 };
    static MPI_Comm many[MANY];
    int key, got = -1, done;
    MPI_Request request;
    MPI_Comm_create_keyval(count_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    sum_is_right(WORLD, 3);
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    CHECK(!done && copies == 0);
    MPI_Send(&rank, 1, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(got == rank);
    for (int turn = 0; turn < 12; turn++) {
        MPI_Comm_split(WORLD, rank == turn % size, -rank, many);
        sum_is_right(many[0], turn);
        MPI_Comm_free(many);
    }
    MPI_Comm pair;
    MPI_Comm_split(WORLD, rank < 2 ? 0 : MPI_UNDEFINED, 0, &pair);
    for (int i = 0; i < MANY && rank < 2; i++) MPI_Comm_dup(pair, &many[i]), sum_is_right(many[i], i);
    for (int i = 0; i < MANY && rank < 2; i++) MPI_Comm_free(&many[i]);
    for (int other = 2; other < size && rank == 0; other++) MPI_Send(NULL, 0, MPI_INT, other, 1, WORLD);
    for (done = rank < 2; !done; usleep(1000)) MPI_Iprobe(0, 1, WORLD, &done, MPI_STATUS_IGNORE);
    if (rank >= 2) MPI_Recv(NULL, 0, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
}

static int handled;
static void count_error(MPI_Comm *comm, int *code, ...) { handled++; }

static void arguments(void) {
    float value = 1, sum = 0;
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Datatype uncommitted;
    MPI_Reduce(&value, rank ? (void *)8 : &sum, 1, MPI_FLOAT, MPI_SUM, 0, WORLD);
    CHECK(rank || sum == size);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Type_contiguous(1, MPI_FLOAT, &uncommitted);
    int codes[] = {
        MPI_Bcast(&value, 1, MPI_FLOAT, size, comm),
        MPI_Bcast(&value, -1, MPI_FLOAT, 0, comm),
        MPI_Bcast(&value, 1, MPI_DATATYPE_NULL, 0, comm),
        MPI_Bcast(&value, 1, uncommitted, 0, comm),
        MPI_Allreduce(&value, &sum, 1, MPI_FLOAT, MPI_OP_NULL, comm),
        MPI_Allreduce(&value, &sum, 1, MPI_FLOAT, MPI_BXOR, comm),
        MPI_Allreduce(&value, &value, 1, MPI_FLOAT, MPI_MAX, comm),
    };
    for (int i = 0, class; i < 7 && rank == 0; i++) MPI_Error_class(codes[i], &class), printf("class %d\n", class);
    if (rank == 0) printf("handled %d\n", handled);
    sum_is_right(comm, 4);
}

static void *in_thread(void *comm) {
    for (int call = 0; call < 20; call++) sum_is_right(*(MPI_Comm *)comm, call + (int)((size_t)comm % 1024 / 4));
    return NULL;
}

static void threads(void) {
    static _Alignas(1024) MPI_Comm comms[3];
    pthread_t all[3];
    for (int i = 0; i < 3; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (int i = 0; i < 3; i++) pthread_create(&all[i], NULL, in_thread, &comms[i]);
    for (int i = 0; i < 3; i++) pthread_join(all[i], NULL);
}

/* Sums that round, and maxima of NaNs and signed zeros, on all ranks and in repeated calls. */
static void bits(void) {
    enum { COUNT = 9001 };
    static float mine[COUNT], results[2][COUNT], first[COUNT];
    for (int turn = 0; turn < 4; turn++) {
        int count = turn / 2 ? COUNT : 7;
        for (int i = 0; i < count; i++) mine[i] = turn % 2 ? (float[]){NAN, 0.0, -0.0}[(rank * rank + i) % 3] : 1.0f / (1 + rank * 37 + i % 11);
        for (int call = 0; call < 2; call++) {
            if (rank == call) usleep(2000);
            MPI_Allreduce(mine, results[call], count, MPI_FLOAT, turn % 2 ? MPI_MAX : MPI_SUM, WORLD);
        }
        memcpy(first, results[0], sizeof first);
        MPI_Bcast(first, count, MPI_FLOAT, 0, WORLD);
        CHECK(!memcmp(first, results[0], count * sizeof *first) && !memcmp(first, results[1], count * sizeof *first));
    }
}

static int is_ours(void *address) {
    Dl_info info;
    return dladdr(address, &info) && strstr(info.dli_fname, "libcolltune");
}

/* The shared object allocates by this function alone. */
static size_t allocated;
int posix_memalign(void **memory, size_t align, size_t bytes) {
    extern void *__libc_memalign(size_t, size_t);
    if (is_ours(__builtin_return_address(0))) allocated += bytes;
    return (*memory = __libc_memalign(align, bytes)) ? 0 : 12;
}

/* Also longer than the workspace, which must not grow with it. */
static void warm(void) {
    enum { LONGEST = 9 << 20 };
    int *data = malloc(LONGEST * sizeof *data);
    size_t at_start = allocated, cold = 0;
    for (int turn = 0; turn < 2; turn++, cold = cold ? cold : allocated)
        for (int count = 1; count <= LONGEST; count = count < 1 << 16 ? count * 16 : count * 144) {
            for (int i = 0; i < count; i++) data[i] = i % 1000;
            MPI_Bcast(data, count, MPI_INT, 1, WORLD);
            MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_SUM, WORLD);
            MPI_Reduce(rank == 1 ? MPI_IN_PLACE : data, data, count, MPI_INT, MPI_MAX, 1, WORLD);
            for (int i = 0; i < count; i++) CHECK(data[i] == size * (i % 1000));
        }
    CHECK(allocated == cold && allocated - at_start < 26 << 20);
}

static int last_sum(MPI_Comm comm, int key, void *value, void *extra) { return sum_is_right(WORLD, 5), 0; }

static void finalize(void) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_sum, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

/* Memory that faults stands in for a GPU's. The library may touch it, and the shared object may not. */
enum { DEVICE_BYTES = 1 << 16 };
static int *device;

static void on_fault(int signal) {
    void *frames[32];
    Dl_info info;
    for (int frame = 1, all = backtrace(frames, 32); frame < all; frame++)
        if (dladdr(frames[frame], &info) && !strstr(info.dli_fname, "libc.so")) {
            if (is_ours(frames[frame])) _exit(write(2, "WRONG: the host touched GPU memory\n", 35));
            break;
        }
    mprotect(device, DEVICE_BYTES, PROT_READ | PROT_WRITE);
}

static void load_gpu_runtime(void) {
    if (!dlopen("./libcuda.so.1", RTLD_NOW)) abort();
}

static void gpu(void) {
    enum { COUNT = DEVICE_BYTES / sizeof(int) / 2 };
    void *frame;
    sum_is_right(WORLD, 6);
    if (rank == 1) load_gpu_runtime();
    device = mmap(NULL, DEVICE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    backtrace(&frame, 1), signal(SIGSEGV, on_fault);
    for (int call = 0; call < 5; call++) {
        for (int i = 0; i < COUNT; i++) device[i] = i, device[COUNT + i] = rank == call ? size * i : 0;
        if (rank == 1) mprotect(device, DEVICE_BYTES, PROT_NONE);
        if (call < 2) MPI_Bcast(device + COUNT, COUNT, MPI_INT, call, WORLD);
        if (call == 2) MPI_Allreduce(device, device + COUNT, COUNT, MPI_INT, MPI_SUM, WORLD);
        if (call > 2) MPI_Reduce(device, device + COUNT, COUNT, MPI_INT, MPI_SUM, call - 3, WORLD);
        for (int i = 0; i < COUNT && (call < 3 || rank == call - 3); i++) CHECK(device[COUNT + i] == size * i);
    }
}

/* A communicator with a process that was started without the table. */
static void stranger(const char *program) {
    MPI_Comm other, merged;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn("env", (char *[]){"-u", "LD_PRELOAD", (char *)program, "stranger", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Intercomm_merge(other, 0, &merged);
    sum_is_right(merged, 7);
    MPI_Comm_free(&merged), MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv) {
    int provided;
    const char *early = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("PMIX_RANK");
    if (!strcmp(argv[1], "early_gpu") && atoi(early) == 1) load_gpu_runtime();
    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
#define TRAP(name) if (!strcmp(argv[word], #name)) name()
    for (int word = 1; word < argc; word++) {
        TRAP(progress); TRAP(datatypes); TRAP(communicators); TRAP(arguments); TRAP(threads);
        TRAP(bits); TRAP(warm); TRAP(finalize); TRAP(gpu);
        if (!strcmp(argv[word], "stranger")) stranger(argv[0]);
    }
    sum_is_right(WORLD, 8);
    return MPI_Finalize();
}
