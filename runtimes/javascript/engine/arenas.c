// The arenas that hold QuickJS's small objects. While the snapshot is built they are kept apart from larger blocks,
// which are mostly bytecode that never runs, so that a server maps fewer of the snapshot's pages.
// This file precedes quickjs.c, which forbids `malloc` and `free`.

#include <stdint.h>
#include <stdlib.h>

#define SLAB_BYTES (1 << 20)

// The end of the snapshot's heap, or 0 before the snapshot.
static uintptr_t snapshot_end;
static char *slab_position, *slab_end;
// A list of the unused arenas in slabs, linked through their first word.
static void *free_slab_arenas;

// `size` is always the same divisor of SLAB_BYTES.
static void *allocate_arena(size_t size) {
    if (snapshot_end) return malloc(size);
    void *arena = free_slab_arenas;
    if (arena) {
        free_slab_arenas = *(void **)arena;
        return arena;
    }
    if (slab_position == slab_end) {
        slab_position = malloc(SLAB_BYTES);
        if (!slab_position) abort();
        slab_end = slab_position + SLAB_BYTES;
    }
    slab_position += size;
    return slab_position - size;
}

static void free_arena(void *arena) {
    if (!snapshot_end) {
        *(void **)arena = free_slab_arenas;
        free_slab_arenas = arena;
    } else if ((uintptr_t)arena >= snapshot_end) {
        free(arena);
    }
}

// Allocates every free block of the heap, so that later allocations go to new pages.
static void fill_heap(void) {
    snapshot_end = __builtin_wasm_memory_size(0) << 16;
    for (size_t size = SLAB_BYTES; size >= 8; size /= 2) {
        // Without `volatile` the compiler would remove the allocations.
        void *volatile block;
        while ((uintptr_t)(block = malloc(size)) + size < snapshot_end) {}
        free(block);
    }
}
