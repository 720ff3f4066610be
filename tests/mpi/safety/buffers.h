/* Items, the datatypes that place them, and buffers that are poison everywhere else. */

enum { POISON = 0xa5, MARGIN = 1024, ARENA = 16 << 20, PERIOD = 4099 };

typedef struct { double value; int index; } DoubleInt;
typedef struct { short value; int index; } ShortInt;
typedef struct { long value; int index; } LongInt;
typedef struct { float value; int index; } FloatInt;
typedef struct { int value; int index; } TwoInt;
typedef struct { long double value; int index; } LongDoubleInt;
#define PAIRS(X) X(DOUBLE_INT, DoubleInt) X(SHORT_INT, ShortInt) X(LONG_INT, LongInt) \
    X(FLOAT_INT, FloatInt) X(TWO_INT, TwoInt) X(LONG_DOUBLE_INT, LongDoubleInt)

static long item_size(int item) {
#define SIZE(name, Pair) sizeof(Pair),
    return (const long[]){4, 1, 8, PAIRS(SIZE)}[item];
}

static MPI_Datatype item_type(int item) {
    return (const MPI_Datatype[]){MPI_UNSIGNED, MPI_UNSIGNED_CHAR, MPI_DOUBLE, MPI_DOUBLE_INT, MPI_SHORT_INT,
                                  MPI_LONG_INT, MPI_FLOAT_INT, MPI_2INT, MPI_LONG_DOUBLE_INT}[item];
}

/* Every item stands for 32 bits. A pair has its value in the high half, and few values, so that ties occur. */
static unsigned item_bits(int item) { return item == BYTE ? 0xff : item >= DOUBLE_INT ? 0x7ffff : ~0u; }

static inline void store(int item, char *at, unsigned bits) {
    switch (item) {
    case WORD: *(unsigned *)at = bits; break;
    case BYTE: *at = (char)bits; break;
    case DOUBLE: *(double *)at = bits; break;
#define STORE(name, Pair) case name: ((Pair *)at)->value = bits >> 16, ((Pair *)at)->index = bits & 0xffff; break;
    PAIRS(STORE)
    }
}

static inline unsigned load(int item, const char *at) {
    switch (item) {
    case BYTE: return (unsigned char)*at;
    case DOUBLE: return (unsigned)(long)*(const double *)at;
#define LOAD(name, Pair) case name: return (unsigned)(long)((const Pair *)at)->value << 16 ^ ((const Pair *)at)->index;
    PAIRS(LOAD)
    default: return *(const unsigned *)at;
    }
}

/* Item i of element e lies at `at + first + e * extent + i * step`. */
typedef struct {
    int item, per_element, count; /* `count` elements make a block */
    long first, extent, step;
    MPI_Datatype type;
    char *at, *low, *high; /* the last two enclose the items and the margins */
} Buffer;

/* Sets the places of `blocks` blocks of `count` items. Returns the lower bound that the type declares. */
static long arrange(Buffer *b, int layout, int count, int blocks, int whole_block) {
    long size = item_size(b->item), per = whole_block ? count : 3;
    b->per_element = 1, b->first = 0, b->extent = b->step = size;
    switch (layout) {
    case BLOCK: b->per_element = count, b->extent = count * size; break;
    case TRIPLES: b->per_element = 3, b->extent = 3 * size; break;
    case GAPS: b->extent = 2 * size; break;
    case VECTOR: b->per_element = per, b->step = 2 * size, b->extent = (2 * per - 1) * size; break;
    case MEMBER: b->first = size, b->extent = 3 * size; break;
    case LOWER_BOUND: return b->first = 40;
    case NEGATIVE_BOUND: b->extent = 2 * size; return b->first = -72;
    case COLUMN: b->per_element = per, b->step = (count / per * blocks + 1) * size; break;
    case REVERSED: b->per_element = count, b->first = (count - 1) * size, b->step = -size, b->extent = count * size; break;
    case DESCENDING: b->extent = -size; break;
    }
    return 0;
}

/* Lays out a buffer in one of two arenas. With `whole_block`, a vector or column is a whole block;
 * otherwise it has three items, and `count` is a multiple of three. */
static Buffer make_buffer(int arena, int item, int layout, int count, int blocks, int whole_block, int shift) {
    static char *arenas[2];
    if (!arenas[arena]) arenas[arena] = aligned_alloc(4096, ARENA);
    Buffer b = {.item = item, .type = item_type(item)};
    long size = item_size(item), bound = arrange(&b, layout, count ? count : 3, blocks, whole_block);
    b.count = layout == EMPTY ? 2 : count / b.per_element;
    long across = count ? ((long)b.count * blocks - 1) * b.extent : 0, down = count ? (b.per_element - 1) * b.step : 0;
    long below = (across < 0 ? across : 0) + (down < 0 ? down : 0), span = labs(across) + labs(down) + size;
    /* Buffers are aligned to their items, and no further. */
    b.low = arenas[arena], b.at = b.low + MARGIN + shift % 4 * size - below - b.first;
    b.high = b.low + 2 * MARGIN + 4 * size + span;
    if (b.high - b.low > ARENA) abort();
    memset(b.low, POISON, b.high - b.low);
    if (layout == PLAIN) return b;

    if (layout == BOTTOM) bound = b.first = (long)b.at, b.at = MPI_BOTTOM;
    MPI_Datatype row, moved;
    if (layout == EMPTY) b.per_element = 0, b.extent = 0;
    if (b.step == size) MPI_Type_contiguous(b.per_element, b.type, &row);
    else MPI_Type_vector(b.per_element, 1, (int)(b.step / size), b.type, &row);
    if (b.first) {
        MPI_Type_create_struct(1, &(int){1}, &(MPI_Aint){b.first}, &row, &moved);
        MPI_Type_free(&row), row = moved;
    }
    MPI_Aint own_bound, own_extent;
    MPI_Type_get_extent(row, &own_bound, &own_extent);
    if (own_bound != bound || own_extent != b.extent) {
        MPI_Type_create_resized(row, bound, b.extent, &moved);
        MPI_Type_free(&row), row = moved;
    }
    b.type = row;
    MPI_Type_commit(&b.type);
    return b;
}

/* Runs the statement with `at` on each of `elements` elements' items, from element `from` of `base`. */
#define EACH_ITEM(b, base, from, elements, statement)                                                \
    for (long e_ = (from), end_ = e_ + (elements); e_ < end_; e_++)                                  \
        for (long i_ = 0, place_ = (b).first + e_ * (b).extent; i_ < (b).per_element; i_++, place_ += (b).step) { \
            char *at = (char *)((long)(base) + place_);                                              \
            statement;                                                                               \
        }

/* Writes a pattern of PERIOD values, from its value `index` on. */
static void fill(Buffer b, long from, long elements, const unsigned *pattern, long index) {
    unsigned bits = item_bits(b.item);
    index %= PERIOD;
    EACH_ITEM(b, b.at, from, elements, store(b.item, at, pattern[index] & bits); if (++index == PERIOD) index = 0)
}

/* Whether the items hold that pattern, if one is given. Turns them to poison, with a pair's padding. */
static int take(Buffer b, long from, long elements, const unsigned *pattern, long index) {
    unsigned bits = item_bits(b.item), differ = 0;
    long size = item_size(b.item);
    index %= PERIOD;
    EACH_ITEM(b, b.at, from, elements,
              if (pattern) differ |= load(b.item, at) ^ (pattern[index] & bits);
              if (size == 4) memset(at, POISON, 4); else if (size == 8) memset(at, POISON, 8); else memset(at, POISON, size);
              if (++index == PERIOD) index = 0)
    return !differ;
}

/* Frees the type, and tells whether all that was not taken is still poison. */
static int release(Buffer b) {
    if (b.type != item_type(b.item)) MPI_Type_free(&b.type);
    return (unsigned char)*b.low == POISON && !memcmp(b.low, b.low + 1, b.high - b.low - 1);
}
