#include "collective/ring.h"

#include <stdlib.h>

#include "base/integer.h"
#include "runtime/runtime.h"
#include "tile/builder.h"

enum {
    PIECE_BYTES = 4 << 20, // One is read from a device while the last is on its way to the next.
    BLOCK = 1024,          // The elements that one program adds.
};

// A kernel that adds a piece to the data, from an element on.

enum {
    ADD_START,
    ADD_COUNT,
    ADD_PROGRAMS,
    ADD_ARGUMENTS,
};

typedef struct adder_request {
    tg_arena arena;
    tg_dtype dtype;
    const tg_target *target;
    const tg_loaded_kernel *loaded;
} adder_request;

static void load_adder(void *context) {
    adder_request *request = context;
    tg_builder *builder = tg_tile_begin(&request->arena, "ring_add");
    tg_value *start = tg_tile_argument(builder, tg_tile_declare_argument(builder), true);
    tg_value *count = tg_tile_argument(builder, tg_tile_declare_argument(builder), true);
    tg_tile_declare_axis(builder, (tg_grid_axis){.extent = TG_DYNAMIC,
                                                 .argument = tg_tile_declare_argument(builder)});
    tg_value *end = tg_tile_binary(builder, TG_ADD, start, count);
    tg_value *data = tg_tile_buffer(builder, tg_tile_declare_buffer(builder, request->dtype, true),
                                    TG_SHAPE(TG_DYNAMIC), &end);
    tg_value *piece =
        tg_tile_buffer(builder, tg_tile_declare_buffer(builder, request->dtype, false),
                       TG_SHAPE(TG_DYNAMIC), &count);

    tg_value *in_piece = tg_tile_binary(builder, TG_MUL, tg_tile_program_id(builder, 0),
                                        tg_tile_index(builder, BLOCK));
    tg_value *in_data = tg_tile_binary(builder, TG_ADD, start, in_piece);
    tg_access sums = tg_tile_window(builder, data, &in_data);
    tg_value *own = tg_tile_load(builder, sums, TG_SHAPE(BLOCK));
    tg_value *arrived =
        tg_tile_load(builder, tg_tile_window(builder, piece, &in_piece), TG_SHAPE(BLOCK));
    sums.value = tg_tile_binary(builder, TG_ADD, own, arrived);
    tg_tile_store(builder, sums);

    const tg_kernel *kernel = builder->kernel;
    tg_arena_check(&request->arena, tg_runtime_load(request->target, &kernel, 1, &request->loaded));
}

static tg_status add_piece(const tg_ring *ring, const tg_ring_member *to, int64_t start,
                           int64_t count, const void *piece) {
    adder_request adder = {.dtype = ring->dtype, .target = &tg_stream_device(to->stream)->target};
    tg_status status = tg_arena_run(&adder.arena, load_adder, &adder);
    tg_arena_release(&adder.arena);
    TG_TRY(status);

    int64_t bytes = count * tg_dtype_bytes(ring->dtype);
    void *arrived = NULL;
    TG_TRY(tg_stream_borrow(to->stream, bytes, &arrived));
    status = tg_stream_upload(to->stream, arrived, piece, bytes);
    if (!status) {
        tg_queue queue = {.stream = to->stream};
        int64_t arguments[ADD_ARGUMENTS] = {
            [ADD_START] = start, [ADD_COUNT] = count, [ADD_PROGRAMS] = tg_ceil_div(count, BLOCK)};
        status = tg_runtime_enqueue(&queue, adder.loaded, (void *[]){to->data, arrived}, arguments,
                                    NULL);
        status = tg_status_first(status, tg_runtime_finish(&queue));
    }
    tg_stream_give_back(to->stream, arrived);
    return status;
}

// Steps round the ring.

// The next member stores the elements from `start` to `end` of member `sender`, or adds them.
static tg_status pass_on(const tg_ring *ring, int sender, int64_t start, int64_t end, bool adds) {
    const tg_ring_member *from = &ring->members[sender];
    const tg_ring_member *to = &ring->members[(sender + 1) % ring->size];
    int64_t size = tg_dtype_bytes(ring->dtype);
    int64_t most = tg_min(end - start, PIECE_BYTES / size);
    void *piece = malloc((size_t)tg_max(most * size, 1));
    tg_status status = piece ? NULL : tg_status_out_of_memory();
    for (int64_t first = start; first < end && !status; first += most) {
        int64_t count = tg_min(most, end - first);
        status = tg_stream_download(from->stream, piece, (char *)from->data + first * size,
                                    count * size);
        if (!status) {
            status = adds ? add_piece(ring, to, first, count, piece)
                          : tg_stream_upload(to->stream, (char *)to->data + first * size, piece,
                                             count * size);
        }
    }
    free(piece);
    return status;
}

// At each step all members send at once, each the part that it got at the step before. A part that
// is summed starts one past its owner, and so ends there.
static tg_status circulate(const tg_ring *ring, bool adds) {
    for (int step = 0; step < ring->size - 1; step++) {
        for (int sender = 0; sender < ring->size; sender++) {
            int64_t part = (sender - step - adds + ring->size) % ring->size;
            TG_TRY(pass_on(ring, sender, ring->count * part / ring->size,
                           ring->count * (part + 1) / ring->size, adds));
        }
    }
    return NULL;
}

tg_status tg_ring_reduce_scatter(const tg_ring *ring) {
    if (ring->dtype == TG_BOOL) {
        return tg_status_make(TG_INVALID_ARGUMENT, "the values to sum must be numbers, not bool");
    }
    return circulate(ring, true);
}

tg_status tg_ring_all_gather(const tg_ring *ring) {
    return circulate(ring, false);
}

tg_status tg_ring_all_reduce(const tg_ring *ring) {
    TG_TRY(tg_ring_reduce_scatter(ring));
    return tg_ring_all_gather(ring);
}

tg_status tg_ring_broadcast(const tg_ring *ring, int root) {
    if (root < 0 || root >= ring->size) {
        return tg_status_make(TG_INVALID_ARGUMENT, "root must be from 0 to %d, not %d",
                              ring->size - 1, root);
    }
    for (int step = 0; step < ring->size - 1; step++) {
        TG_TRY(pass_on(ring, (root + step) % ring->size, 0, ring->count, false));
    }
    return NULL;
}
