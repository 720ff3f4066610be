/* Margins around what the library allocates during a case. An algorithm that misplaces its scratch
 * buffer by a type's lower bound may still give the right result, and crash the job much later. */

enum { HEAP_MARGIN = 256, MOST_BLOCKS = 512 };

extern void *__libc_malloc(size_t), *__libc_realloc(void *, size_t), __libc_free(void *);

static _Thread_local int watches_heap;
static int heap_overrun, blocks_used;
static struct { char *at; size_t size; } heap_blocks[MOST_BLOCKS];

void *malloc(size_t size) {
    int b = 0;
    while (watches_heap && b < blocks_used && heap_blocks[b].at) b++;
    if (!watches_heap || b == MOST_BLOCKS || size > (size_t)1 << 40) return __libc_malloc(size);
    char *at = __libc_malloc(size + 2 * HEAP_MARGIN);
    if (!at) return NULL;
    memset(at, 0x5a, HEAP_MARGIN), memset(at + HEAP_MARGIN + size, 0x5a, HEAP_MARGIN);
    blocks_used += b == blocks_used;
    heap_blocks[b].size = size;
    return heap_blocks[b].at = at + HEAP_MARGIN;
}

static int heap_block(const void *at) {
    for (int b = 0; at && b < blocks_used; b++)
        if (heap_blocks[b].at == at) return b;
    return -1;
}

void free(void *pointer) {
    int b = heap_block(pointer);
    char *at = pointer;
    if (b >= 0) {
        char differ = 0;
        for (int i = 0; i < HEAP_MARGIN; i++) differ |= (at[-1 - i] ^ 0x5a) | (at[heap_blocks[b].size + i] ^ 0x5a);
        heap_overrun |= differ;
        heap_blocks[b].at = NULL, at -= HEAP_MARGIN;
    }
    __libc_free(at);
}

void *realloc(void *old, size_t size) {
    int b = heap_block(old);
    if (b < 0) return __libc_realloc(old, size);
    void *moved = __libc_malloc(size);
    if (moved) memcpy(moved, old, size < heap_blocks[b].size ? size : heap_blocks[b].size), free(old);
    return moved;
}
