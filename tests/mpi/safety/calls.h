/* One rank's side of a case. Each function tells whether this rank got the right result, kept its
 * input, and saw nothing written in a gap or margin. */

enum { MOST_RANKS = 64 };
typedef struct { const int *of; MPI_Comm comm; int rank, shift; } Call;

/* A value is also a 2x2 matrix modulo 256, one entry a byte. Its determinant is odd, so that long
 * products do not decay to zero. */
static const unsigned *pattern_of(int owner) {
    static unsigned patterns[MOST_RANKS][PERIOD];
    for (int i = patterns[owner][0] ? PERIOD : 0; i < PERIOD; i++) {
        unsigned x = (unsigned)i * 2654435761u + (unsigned)(owner + 1) * 0x7feb352du;
        x = (x ^ x >> 15) * 0x846ca68bu;
        patterns[owner][i] = ((x ^ x >> 16) | 0x01000001u) & ~0x00010000u;
    }
    return patterns[owner];
}

static inline unsigned product(unsigned x, unsigned y) {
    unsigned low = y & 0xff00ffu, high = y >> 8 & 0xff00ffu, z = 0;
    for (int row = 0; row < 32; row += 16) {
        unsigned a = x >> row & 255u, b = x >> (row + 8) & 255u;
        z |= ((a * low + b * (low >> 16)) & 255u) << row | ((a * high + b * (high >> 16)) & 255u) << (row + 8);
    }
    return z;
}

static inline unsigned combine(int op, unsigned x, unsigned y) {
    switch (op) {
    case XOR: return x ^ y;
    case MAXLOC: return (x ^ 0xffff) > (y ^ 0xffff) ? x : y; /* a tie goes to the lower index */
    case MINLOC: return x < y ? x : y;
    case NON_COMMUTATIVE: return product(x, y);
    default: return x + y;
    }
}

static const unsigned *reduced_pattern(int op, int item, int ranks) {
    static unsigned result[PERIOD], bits;
    static int made[2];
    if (made[0] == op && made[1] == ranks && bits == item_bits(item)) return result;
    made[0] = op, made[1] = ranks, bits = item_bits(item);
    for (int r = 0; r < ranks; r++) {
        const unsigned *operand = pattern_of(r);
        for (int i = 0; i < PERIOD; i++) result[i] = r ? combine(op, result[i], operand[i] & bits) : operand[i] & bits;
    }
    return result;
}

static Buffer operands; /* the layout of the reduction under way */

static inline void apply(int op, const char *left, char *right, int count) {
    const Buffer b = operands;
    EACH_ITEM(b, right, 0, count, store(b.item, at, combine(op, load(b.item, at + (left - right)), load(b.item, at))))
}
static void add(void *left, void *right, int *count, MPI_Datatype *type) { (void)type, apply(USER_SUM, left, right, *count); }
static void multiply(void *left, void *right, int *count, MPI_Datatype *type) { (void)type, apply(NON_COMMUTATIVE, left, right, *count); }

static MPI_Op op_handle(int op) {
    static MPI_Op users[2];
    if (!users[0]) MPI_Op_create(add, 1, &users[0]), MPI_Op_create(multiply, 0, &users[1]);
    return (const MPI_Op[]){MPI_OP_NULL, MPI_SUM, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC, users[0], users[1]}[op];
}

typedef struct { void *at; int count; MPI_Datatype type; } Arguments;

static Arguments passed(Buffer b) { return (Arguments){b.at, b.count, b.type}; }

static Arguments ignored(Call c, Buffer b) {
    switch (c.of[IGNORED]) {
    case NULLS: return (Arguments){NULL, 0, MPI_DATATYPE_NULL};
    case ZERO_HANDLE: return (Arguments){NULL, b.count, (MPI_Datatype)0};
    case COUNT_BY_RANK: return (Arguments){b.at, c.rank % 2 ? 50000000 : c.rank, b.type};
    case GARBAGE: return (Arguments){(void *)24, -7 - c.rank, (MPI_Datatype)0x1230};
    default: return passed(b);
    }
}

static int layout_on(Call c, int sending) {
    int root = c.rank == c.of[ROOT];
    return (const int[]){1, sending, !sending, root, !root}[c.of[USED_BY]] ? c.of[LAYOUT] : PLAIN;
}

static int in_threes(int count) { return (count + 2) / 3 * 3; }

static int bcast_is_right(Call c) {
    int count = c.of[LAYOUT] == TRIPLES ? in_threes(c.of[COUNT]) : c.of[COUNT], root = c.of[ROOT];
    Buffer b = make_buffer(0, c.of[ITEM], layout_on(c, 0), count, 1, 1, c.shift + c.rank);
    if (c.rank == root) fill(b, 0, b.count, pattern_of(root), c.shift);
    MPI_Bcast(b.at, b.count, b.type, root, c.comm);
    int right = take(b, 0, b.count, pattern_of(root), c.shift);
    return release(b) && right;
}

/* Where rank r's part of a scattered result begins, in elements. */
static int share_start(Call c, int elements, int r) {
    int ranks = c.of[RANKS];
    if (c.of[SHARES] == ONE_RANK || ranks == 1) return r > ranks / 2 ? elements : 0;
    if (c.of[SHARES] == RISING) return (int)((long)elements * (r * r - r) / (ranks * ranks - ranks));
    return elements / ranks * r;
}

static void call_reduction(Call c, const void *from, void *into, int count, const int *shares, MPI_Datatype type, MPI_Op op) {
    switch (c.of[COLLECTIVE]) {
    case REDUCE: MPI_Reduce(from, into, count, type, op, c.of[ROOT], c.comm); break;
    case ALLREDUCE: MPI_Allreduce(from, into, count, type, op, c.comm); break;
    case REDUCE_SCATTER: MPI_Reduce_scatter(from, into, shares, type, op, c.comm); break;
    default: MPI_Reduce_scatter_block(from, into, shares[0], type, op, c.comm);
    }
}

static int reduction_is_right(Call c) {
    int ranks = c.of[RANKS], layout = c.of[LAYOUT], count = c.of[COUNT], shares[MOST_RANKS];
    int scatters = c.of[COLLECTIVE] >= REDUCE_SCATTER;
    if (layout == TRIPLES || layout == VECTOR || layout == COLUMN) count = in_threes(count);
    /* A small count is each rank's share, and so is a block, which cannot be divided. */
    int blocks = scatters && c.of[SHARES] == EVEN && (count <= 64 || layout == BLOCK) ? ranks : 1;
    Buffer in = operands = make_buffer(0, c.of[ITEM], layout, count, blocks, 0, c.shift);
    Buffer out = make_buffer(1, c.of[ITEM], layout, count, blocks, 0, c.shift + c.rank);
    int given = in.count * blocks, start = 0, got = given;
    if (scatters) {
        for (int r = 0; r < ranks; r++) shares[r] = share_start(c, given, r + 1) - share_start(c, given, r);
        start = share_start(c, given, c.rank), got = shares[c.rank], given = share_start(c, given, ranks);
    }
    int receives = c.of[COLLECTIVE] != REDUCE || c.rank == c.of[ROOT], in_place = receives && c.of[PLACE];
    fill(in_place ? out : in, 0, given, pattern_of(c.rank), c.shift);
    call_reduction(c, in_place ? MPI_IN_PLACE : in.at, receives ? out.at : ignored(c, out).at, given, shares,
                   in.type, op_handle(c.of[OP]));
    const unsigned *result = reduced_pattern(c.of[OP], c.of[ITEM], ranks);
    int right = !receives || take(out, 0, got, result, c.shift + (long)start * in.per_element);
    /* In place, what follows a rank's part is scratch space. */
    right &= in_place ? take(out, got, given - got, NULL, 0) : take(in, 0, given, pattern_of(c.rank), c.shift);
    return release(in) & release(out) & right;
}

static void call_exchange(Call c, Arguments s, Arguments r) {
    switch (c.of[COLLECTIVE]) {
    case ALLGATHER: MPI_Allgather(s.at, s.count, s.type, r.at, r.count, r.type, c.comm); break;
    case ALLTOALL: MPI_Alltoall(s.at, s.count, s.type, r.at, r.count, r.type, c.comm); break;
    case GATHER: MPI_Gather(s.at, s.count, s.type, r.at, r.count, r.type, c.of[ROOT], c.comm); break;
    default: MPI_Scatter(s.at, s.count, s.type, r.at, r.count, r.type, c.of[ROOT], c.comm);
    }
}

static int blocks_sent(Call c) {
    if (c.of[COLLECTIVE] == SCATTER) return c.rank == c.of[ROOT] ? c.of[RANKS] : 0;
    return c.of[COLLECTIVE] == ALLTOALL ? c.of[RANKS] : 1;
}

static int blocks_received(Call c) {
    if (c.of[COLLECTIVE] == GATHER) return c.rank == c.of[ROOT] ? c.of[RANKS] : 0;
    return c.of[COLLECTIVE] == SCATTER ? 1 : c.of[RANKS];
}

static int exchange_is_right(Call c) {
    int coll = c.of[COLLECTIVE], gathers = coll == ALLGATHER || coll == GATHER, scatters = coll == SCATTER;
    int count = c.of[COUNT] > 9000 ? c.of[COUNT] / c.of[RANKS] : c.of[COUNT];
    int given = blocks_sent(c), got = blocks_received(c), in_place = c.of[PLACE] && given && got, right = 1;
    if (c.of[LAYOUT] == TRIPLES) count = in_threes(count);
    Buffer in = make_buffer(0, c.of[ITEM], layout_on(c, 1), count, given ? given : 1, 1, c.shift);
    Buffer out = make_buffer(1, c.of[ITEM], layout_on(c, 0), count, got ? got : 1, 1, c.shift + c.rank);
    int sends = given && (scatters || !in_place), receives = got && !(scatters && in_place);
    Buffer source = sends ? in : out;
    /* The block for rank r begins 61 * r values into its sender's pattern. */
    for (int r = 0; r < given; r++)
        fill(source, (long)(gathers && in_place ? c.rank : r) * source.count, source.count, pattern_of(c.rank), c.shift + 61 * r);
    Arguments s = sends ? passed(in) : ignored(c, in), r = receives ? passed(out) : ignored(c, out);
    if (in_place) (scatters ? &r : &s)->at = MPI_IN_PLACE;
    call_exchange(c, s, r);
    for (int b = 0; b < given && sends; b++)
        right &= take(in, (long)b * in.count, in.count, pattern_of(c.rank), c.shift + 61 * b);
    for (int b = 0; b < got && receives; b++)
        right &= take(out, (long)b * out.count, out.count, pattern_of(scatters ? c.of[ROOT] : b), c.shift + (gathers ? 0 : 61 * c.rank));
    return release(in) & release(out) & right;
}

/* Once a rank has left the barrier it tells the late one, which must not hear of that before it enters. */
static int barrier_is_right(Call c) {
    int late = c.of[ROOT], early = 0;
    for (int nap = 0; nap < 4 && c.rank == late && !early; nap++) {
        nanosleep(&(struct timespec){0, 500000}, NULL);
        MPI_Iprobe(MPI_ANY_SOURCE, late, c.comm, &early, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(c.comm);
    if (c.rank != late) MPI_Send(NULL, 0, MPI_BYTE, late, late, c.comm);
    /* Across nodes, MPICH can lose a message to a receive from any source. */
    for (int r = 0; r < c.of[RANKS] && c.rank == late; r++)
        if (r != late) MPI_Recv(NULL, 0, MPI_BYTE, r, late, c.comm, MPI_STATUS_IGNORE);
    return !early;
}
