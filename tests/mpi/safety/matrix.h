/* The matrix of legal calls. A case is one value for each axis, written as words: `ranks=3`. */

enum axis { COLLECTIVE, TYPES, ITEM, LAYOUT, USED_BY, OP, PLACE, IGNORED, SHARES, RANKS, ROOT, COUNT, AXES };
typedef struct { int of[AXES]; } Case;

enum { BCAST, REDUCE, ALLREDUCE, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK, ALLGATHER, ALLTOALL, GATHER, SCATTER, BARRIER, COLLECTIVES };
/* Follows from the next three axes: one basic type, another type alike on all ranks, or types that differ by rank. */
enum { BASIC, DERIVED, MIXED };
enum { WORD, BYTE, DOUBLE, DOUBLE_INT, SHORT_INT, LONG_INT, FLOAT_INT, TWO_INT, LONG_DOUBLE_INT, ITEMS };
enum { PLAIN, BLOCK, TRIPLES, GAPS, VECTOR, MEMBER, LOWER_BOUND, NEGATIVE_BOUND, COLUMN, REVERSED, BOTTOM, DESCENDING, EMPTY, LAYOUTS };
/* Who passes the layout. All others pass plain items. */
enum { ALL, SENDERS, RECEIVERS, THE_ROOT, OFF_ROOT, USERS };
enum { NO_OP, SUM, XOR, MAXLOC, MINLOC, USER_SUM, NON_COMMUTATIVE, OPS };
enum { APART, IN_PLACE };
/* What the arguments that MPI ignores hold. */
enum { REAL, NULLS, ZERO_HANDLE, COUNT_BY_RANK, GARBAGE, IGNOREDS };
enum { EVEN, RISING, ONE_RANK };
/* The count of a call that moves more than 2 GiB in all. It runs only when asked for. */
enum { HUGE_COUNT = -1 };

#define NAMES(...) (const char *const[]){__VA_ARGS__, NULL}
static const struct { const char *name; const char *const *values; } axes[AXES] = {
    {"collective", NAMES("bcast", "reduce", "allreduce", "reduce_scatter", "reduce_scatter_block",
                         "allgather", "alltoall", "gather", "scatter", "barrier")},
    {"types", NAMES("basic", "derived", "mixed")},
    {"item", NAMES("word", "byte", "double", "double_int", "short_int", "long_int", "float_int",
                   "2int", "long_double_int")},
    {"layout", NAMES("plain", "block", "triples", "gaps", "vector", "member", "lower_bound",
                     "negative_bound", "column", "reversed", "bottom", "descending", "empty")},
    {"by", NAMES("all", "senders", "receivers", "root", "off_root")},
    {"op", NAMES("none", "sum", "xor", "maxloc", "minloc", "user_sum", "non_commutative")},
    {"place", NAMES("apart", "in_place")},
    {"ignored", NAMES("real", "null", "zero_handle", "count_by_rank", "garbage")},
    {"shares", NAMES("even", "rising", "one_rank")},
    {"ranks", NULL}, {"root", NULL}, {"count", NULL},
};

static int reduces(int c) { return c >= REDUCE && c <= REDUCE_SCATTER_BLOCK; }
static int exchanges(int c) { return c >= ALLGATHER && c <= SCATTER; }
static int has_root(int c) { return c == BCAST || c == REDUCE || c == GATHER || c == SCATTER; }

static void describe(const Case *c, char *text) {
    for (int a = 0; a < AXES; a++) {
        text += sprintf(text, a ? " %s=" : "%s=", axes[a].name);
        text += axes[a].values           ? sprintf(text, "%s", axes[a].values[c->of[a]])
                : c->of[a] == HUGE_COUNT ? sprintf(text, "huge")
                                         : sprintf(text, "%d", c->of[a]);
    }
}

/* A case matches if, on each axis that the words name, it has one of their values. */
enum { MOST_WORDS = 48 };
typedef struct { int words, axis[MOST_WORDS], value[MOST_WORDS]; } Filter;

/* False if the word means nothing. A bare word names a collective. */
static int add_word(Filter *f, const char *word) {
    const char *equals = strchr(word, '='), *text = equals ? equals + 1 : word;
    int a = 0, value = 0;
    while (equals && a < AXES && (strncmp(word, axes[a].name, equals - word) || axes[a].name[equals - word])) a++;
    if (a == AXES || f->words == MOST_WORDS) return 0;
    if (axes[a].values) {
        while (axes[a].values[value] && strcmp(axes[a].values[value], text)) value++;
        if (!axes[a].values[value]) return 0;
    } else if (a == COUNT && !strcmp(text, "huge")) value = HUGE_COUNT;
    else if (sscanf(text, "%d", &value) != 1) return 0;
    f->axis[f->words] = a, f->value[f->words++] = value;
    return 1;
}

static int matches(const Filter *f, const Case *c) {
    int named = 0, met = 0;
    for (int w = 0; w < f->words; w++) {
        named |= 1 << f->axis[w];
        met |= (c->of[f->axis[w]] == f->value[w]) << f->axis[w];
    }
    return named == met;
}

static int asks_for_huge(const Filter *f) {
    for (int w = 0; w < f->words; w++)
        if (f->axis[w] == COUNT && f->value[w] == HUGE_COUNT) return 1;
    return 0;
}

/* Whether MPI allows this kind of call, and whether it shows something that no other kind does. */
static int is_kind(const Case *c) {
    int coll = c->of[COLLECTIVE], item = c->of[ITEM], layout = c->of[LAYOUT], by = c->of[USED_BY];
    int op = c->of[OP], in_place = c->of[PLACE], ignored = c->of[IGNORED], shares = c->of[SHARES];
    int simple = item == WORD && layout == PLAIN;
    if (reduces(coll) != (op != NO_OP) || (shares != EVEN && coll != REDUCE_SCATTER)) return 0;
    /* Every library hangs if only some ranks give an empty message as elements of an empty type. */
    if ((layout == PLAIN || layout == EMPTY) && by != ALL) return 0;
    if (layout == DESCENDING && (in_place || shares != EVEN || op == USER_SUM || by > RECEIVERS)) return 0;
    if (coll == BARRIER) return simple && !in_place && !ignored;
    if (reduces(coll)) {
        /* All ranks of a reduction pass one type, and only a user's operation takes a derived one. */
        if (by != ALL || layout == BOTTOM) return 0;
        if (ignored && !(simple && op == SUM && (ignored == NULLS || ignored == GARBAGE) && coll == REDUCE)) return 0;
        if (shares != EVEN && !simple && (shares == ONE_RANK || (layout != MEMBER && item != DOUBLE_INT))) return 0;
        if (op == SUM) return layout == PLAIN && (item == WORD || item == DOUBLE);
        if (op == XOR) return layout == PLAIN && item == BYTE;
        if (op == MAXLOC) return layout == PLAIN && item >= DOUBLE_INT && (!in_place || item == DOUBLE_INT);
        if (op == MINLOC) return layout == PLAIN && item == SHORT_INT && in_place;
        return item == (layout == MEMBER ? DOUBLE : WORD) && layout != REVERSED;
    }
    if (layout == PLAIN ? item != WORD && item != BYTE && item != DOUBLE_INT && item != SHORT_INT
                        : item != (layout == MEMBER ? DOUBLE : WORD)) return 0;
    if (coll == BCAST) return !in_place && !ignored && by != SENDERS && by != RECEIVERS;
    /* With a root, the sides differ as the ranks do. */
    if (by == OFF_ROOT || (in_place && (by == SENDERS || by == RECEIVERS))) return 0;
    if (in_place && by == THE_ROOT && has_root(coll)) return 0;
    if (!in_place && !has_root(coll)) return ignored == REAL;
    return simple || ignored == (in_place ? NULLS : REAL);
}

static int types_of(const Case *c) {
    int by = c->of[USED_BY], sides = by == SENDERS || by == RECEIVERS;
    if (by == THE_ROOT || by == OFF_ROOT || (sides && has_root(c->of[COLLECTIVE]))) return MIXED;
    return c->of[LAYOUT] == PLAIN && c->of[ITEM] < DOUBLE_INT ? BASIC : DERIVED;
}

/* Counts are of items. A table changes algorithm with the size, so plain words get a prime under
 * every power of two. Other types get counts below the ranks, and on each side of the usual
 * eager limits and segment sizes. */
static const int word_counts[] = {0, 1, 2, 3, 4, 5, 7, 13, 31, 64, 127, 251, 509, 1021, 1500, 4093,
                                  9000, 16381, 32749, 65521, 131071, 262144, HUGE_COUNT};
static const int other_counts[] = {0, 1, 5, 64, 1500, 9000, 70001};

static int has_count(const Case *c) {
    int coll = c->of[COLLECTIVE], count = c->of[COUNT], ranks = c->of[RANKS];
    if (coll == BARRIER) return count == 0;
    if (c->of[LAYOUT] == EMPTY) return count == 0 && ranks == 4;
    if (ranks == 1) return count == 5 || count == 9000;
    if (count == HUGE_COUNT)
        return ranks == (coll == GATHER || coll == SCATTER ? 4 : 3) && c->of[OP] <= SUM &&
               !c->of[PLACE] && !c->of[IGNORED] && !c->of[SHARES];
    /* Most libraries crash on a negative extent, and each crash costs a launch. */
    if (c->of[LAYOUT] == DESCENDING) return ranks == 4 && (count == 5 || (count == 9000 && !reduces(coll)));
    /* MPICH's scratch space for columns grows with the square of the count. */
    if (c->of[LAYOUT] == COLUMN && reduces(coll) && count > 9000) return 0;
    if (reduces(coll) && c->of[PLACE] && c->of[LAYOUT] != PLAIN && count != 5 && count != 9000) return 0;
    if (count == 0) return c->of[LAYOUT] == PLAIN && c->of[ITEM] == WORD;
    return count <= 9000 || ranks == 3 || ranks == 4;
}

/* Few plain words get every root. Other calls get 0 on half of the communicator sizes, and another on the rest. */
static int has_this_root(const Case *c, int turn) {
    int coll = c->of[COLLECTIVE], root = c->of[ROOT], ranks = c->of[RANKS], count = c->of[COUNT];
    if (!has_root(coll) && coll != BARRIER) return root == (c->of[USED_BY] == THE_ROOT ? turn % ranks : 0);
    if (count == HUGE_COUNT) return root == 1;
    if (c->of[LAYOUT] == PLAIN && c->of[ITEM] == WORD && !c->of[IGNORED] && count <= 1500) return 1;
    int other = ranks > 1 ? 1 + turn / 2 % (ranks - 1) : 0;
    return count == 5 ? root == 0 || root == other : root == ((turn + ranks) % 2 ? other : 0);
}

/* Steps through the values of the axes that make a kind, and returns false after the last. */
static int next_kind(Case *c) {
    static const int order[] = {PLACE, OP, SHARES, IGNORED, ITEM, USED_BY, LAYOUT};
    for (size_t at = 0; at < sizeof order / sizeof *order; at++) {
        if (axes[order[at]].values[++c->of[order[at]]]) return 1;
        c->of[order[at]] = 0;
    }
    return 0;
}

/* Visits the cases of a collective on this many ranks, plain ones first. */
static void each_case(int collective, int ranks, void (*visit)(const Case *)) {
    Case c = {{[COLLECTIVE] = collective, [RANKS] = ranks}};
    int kinds = 0;
    do {
        if (!is_kind(&c)) continue;
        int words = c.of[LAYOUT] == PLAIN && c.of[ITEM] == WORD && c.of[OP] != USER_SUM && c.of[IGNORED] == REAL;
        int counts = (words ? sizeof word_counts : sizeof other_counts) / sizeof(int);
        c.of[TYPES] = types_of(&c), kinds++;
        for (int n = 0; n < counts; n++) {
            c.of[COUNT] = (words ? word_counts : other_counts)[n];
            for (c.of[ROOT] = 0; c.of[ROOT] < ranks && has_count(&c); c.of[ROOT]++)
                if (has_this_root(&c, kinds + n)) visit(&c);
        }
    } while (next_kind(&c));
}
