/* Broadcasts and reduces GPU memory on the odd ranks, and host memory on the even ones. The host
 * cannot read or write that memory, so a rank that tried would crash. It needs only the driver. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 1 << 16, BYTES = COUNT * sizeof(int) };

static void *driver;
static int rank, size, host[COUNT];

#define CHECK(condition) \
    if (!(condition)) fprintf(stderr, "rank %d, line %d: %s\n", rank, __LINE__, #condition), exit(1)
#define CUDA(name, types, ...) CHECK(((int (*) types)dlsym(driver, name))(__VA_ARGS__) == 0)

static int *allocate(void) {
    void *memory = NULL;
    if (rank % 2 == 0) return malloc(BYTES);
    CUDA("cuMemAlloc_v2", (void **, size_t), &memory, BYTES);
    return memory;
}

static void copy(int *into, const int *from) {
    if (rank % 2 == 0) {
        memcpy(into, from, BYTES);
        return;
    }
    CUDA("cuMemcpy", (void *, const void *, size_t), into, from, BYTES);
    CUDA("cuStreamSynchronize", (void *), NULL);
}

static void fill(int *buffer, int factor) {
    for (int i = 0; i < COUNT; i++) host[i] = factor * i;
    copy(buffer, host);
}

static void expect(const int *buffer, int factor) {
    copy(host, buffer);
    for (int i = 0; i < COUNT; i++) CHECK(host[i] == factor * i);
}

int main(void) {
    void *context;
    CHECK((driver = dlopen("libcuda.so.1", RTLD_NOW)));
    CUDA("cuInit", (unsigned), 0);
    CUDA("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
    CUDA("cuCtxSetCurrent", (void *), context);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    int *in = allocate(), *out = allocate();
    fill(in, 1);
    for (int root = 0; root < size; root++) {
        fill(out, rank == root ? 7 : 0);
        MPI_Bcast(out, COUNT, MPI_INT, root, MPI_COMM_WORLD);
        expect(out, 7);
        MPI_Reduce(in, out, COUNT, MPI_INT, MPI_SUM, root, MPI_COMM_WORLD);
        expect(out, rank == root ? size : 7);
    }
    MPI_Allreduce(in, out, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    expect(out, size);
    printf("rank %d is right\n", rank);
    return MPI_Finalize();
}
