// The pages of a snapshot are shared between instances until one writes to them, so this file avoids such writes.

// The cycle collector first runs when the heap has grown by this much, which most servers do not reach while starting.
#define FIRST_COLLECTION_BYTES (24 << 20)

// The cycle collector writes to every object on its list. An extra reference keeps the objects that leave it alive.
static void make_objects_immortal(JSRuntime *runtime) {
    struct list_head *link;
    list_for_each(link, &runtime->gc_obj_list) {
        JSGCObjectHeader *object = list_entry(link, JSGCObjectHeader, link);
        JS_REF_COUNT(object)++;
    }
    list_del(&runtime->gc_obj_list);
    init_list_head(&runtime->gc_obj_list);
}

// Allocates the free blocks of partly used arenas, so that later objects go to new pages.
static void fill_arenas(JSRuntime *runtime) {
    for (int index = 0; index < JS_ARENA_BLOCK_SIZE_COUNT; index++) {
        while (!list_empty(&runtime->arena_state.free_arena_list[index])) {
            js_arena_malloc(runtime, arena_block_sizes[index] - sizeof(JSMallocBlockHeader));
        }
    }
}

// Growing a hash table writes to each of its entries, so both get room for a server's own in advance.
static void grow_hash_tables(JSRuntime *runtime) {
    JS_ResizeAtomHash(runtime, 2 * runtime->atom_hash_size);
    resize_shape_hash(runtime, runtime->shape_hash_bits + 1);
}

void engine_prepare_snapshot(JSContext *ctx) {
    JSRuntime *runtime = ctx->rt;
    JS_RunGC(runtime);
    make_objects_immortal(runtime);
    grow_hash_tables(runtime);
    fill_arenas(runtime);
    fill_heap();
    runtime->malloc_gc_threshold = runtime->malloc_state.malloc_size + FIRST_COLLECTION_BYTES;
}

// Sets the state of Math.random, which must not be 0.
void engine_seed_random(JSContext *ctx, uint64_t seed) {
    ctx->random_state = seed | 1;
}
