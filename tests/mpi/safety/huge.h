/* Calls of more than 2 GiB in all, in little memory. Only the ends of a block are its own, and are
 * checked; between them one chunk is mapped over and over. A count or offset that overflows an
 * int shows as an error, a crash or a wrong end. */

enum { CHUNK = 2 << 20, CHUNKS_IN_ALL = 1044 };

static char *map_blocks(int blocks, long size) {
    char *start = mmap(NULL, blocks * size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    int chunk = memfd_create("chunk", 0);
    if (start == MAP_FAILED || ftruncate(chunk, CHUNK)) abort();
    for (int b = 0; b < blocks; b++)
        for (long at = CHUNK; at < size - CHUNK; at += CHUNK)
            if (mmap(start + b * size + at, CHUNK, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE, chunk, 0) == MAP_FAILED) abort();
    close(chunk);
    return start;
}

static void fill_ends(char *block, long size, int byte) {
    memset(block, byte, CHUNK), memset(block + size - CHUNK, byte, CHUNK);
}

static int ends_are(const char *block, long size, int byte) {
    return *block == (char)byte && !memcmp(block, block + 1, CHUNK - 1) && !memcmp(block, block + size - CHUNK, CHUNK);
}

/* Where a call has blocks they are counted in bytes, so that the number of elements passes 2^31 too. */
static int huge_is_right(Call c) {
    int coll = c.of[COLLECTIVE], ranks = c.of[RANKS], root = c.of[ROOT], right = 1, shares[MOST_RANKS];
    int whole = coll <= ALLREDUCE, gathers = coll == ALLGATHER || coll == GATHER;
    int given = exchanges(coll) ? blocks_sent(c) : whole ? coll != BCAST : ranks;
    int got = exchanges(coll) ? blocks_received(c) : coll != REDUCE || c.rank == root;
    /* In a tree of four, one child forwards half of all. */
    long size = (long)CHUNK * CHUNKS_IN_ALL / (whole ? 1 : has_root(coll) ? 2 : ranks);
    char *in = map_blocks(given, size), *out = map_blocks(got, size);
    for (int b = 0; b < given; b++) fill_ends(in + b * size, size, reduces(coll) ? 1 << c.rank | b << 4 : 1 + c.rank + (b << 4));
    for (int r = 0; r < ranks; r++) shares[r] = (int)size;
    if (coll == BCAST) {
        if (c.rank == root) fill_ends(out, size, 1 + root);
        MPI_Bcast(out, size / 4, MPI_UNSIGNED, root, c.comm);
    } else if (reduces(coll)) {
        call_reduction(c, in, out, size / 4, shares, whole ? MPI_UNSIGNED : MPI_UNSIGNED_CHAR, MPI_BOR);
    } else {
        call_exchange(c, (Arguments){in, size, MPI_BYTE}, (Arguments){out, size, MPI_BYTE});
    }
    for (int b = 0; b < got; b++) {
        int low = reduces(coll) ? (1 << ranks) - 1 : 1 + (coll == BCAST || coll == SCATTER ? root : b);
        right &= ends_are(out + b * size, size, low | (whole || gathers ? 0 : c.rank << 4));
    }
    munmap(in, given * size + 1), munmap(out, got * size + 1);
    return right;
}
