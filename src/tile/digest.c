// A kernel's digest: its parts are written as variable-length integers, and hashed in batches.
#include "tile/passes.h"
#include "tile/types.h"

enum {
    BATCH_BYTES = 1024,
    LONGEST_INTEGER = 10
};

typedef struct hasher {
    tg_digest digest;
    size_t size;
    uint8_t batch[BATCH_BYTES + LONGEST_INTEGER];
} hasher;

static void flush(hasher *h) {
    tg_hash_bytes(&h->digest, h->batch, h->size);
    h->size = 0;
}

static inline void put(hasher *h, int64_t value) {
    // Adding 1 keeps TG_DYNAMIC and TG_NO_AXIS short.
    uint64_t bits = (uint64_t)value + 1;
    size_t size = h->size;
    for (; bits >= 0x80; bits >>= 7) {
        h->batch[size++] = (uint8_t)(bits | 0x80);
    }
    h->batch[size++] = (uint8_t)bits;
    h->size = size;
    if (size >= BATCH_BYTES) {
        flush(h);
    }
}

static void put_string(hasher *h, const char *string) {
    put(h, string != NULL);
    if (string) {
        flush(h);
        tg_hash_string(&h->digest, string);
    }
}

static void put_uses(hasher *h, const tg_values *values) {
    put(h, values->count);
    TG_FOR_EACH (value, values) {
        put(h, (*value)->id);
    }
}

static void put_definitions(hasher *h, const tg_values *values) {
    put_uses(h, values);
    TG_FOR_EACH (value, values) {
        const tg_shape *shape = &(*value)->shape;
        put(h, (*value)->dtype);
        put(h, shape->rank);
        for (int axis = 0; axis < shape->rank; axis++) {
            put(h, shape->extents[axis]);
        }
    }
}

static void put_attributes(hasher *h, const tg_op *op) {
    const tg_attributes *attributes = &op->attributes;
    put(h, attributes->number);
    put(h, attributes->is_size);
    put(h, attributes->math);
    put(h, attributes->constant.integer);
    put(h, attributes->axis_set);

    int uses = tg_opcode_describe(op->code)->attributes;
    int rank = uses & (TG_USES_AXES | TG_USES_STEPS) ? op->operands.items[0]->shape.rank : 0;
    for (int axis = 0; axis < rank; axis++) {
        put(h, uses & TG_USES_AXES ? attributes->axes[axis] : attributes->steps[axis]);
        if (uses & TG_USES_STARTS) {
            put(h, attributes->starts[axis]);
        }
    }
    if (uses & TG_USES_MESSAGE || op->code == TG_OP_WAIT) {
        put_string(h, attributes->message);
        put_string(h, op->location.file);
        put(h, op->location.line);
    }
}

static void put_region(hasher *h, const tg_region *region) {
    put_definitions(h, &region->parameters);
    put(h, region->ops.count);
    TG_FOR_EACH (item, &region->ops) {
        const tg_op *op = *item;
        put(h, op->code);
        put_uses(h, &op->operands);
        put_attributes(h, op);
        for (int i = 0; i < op->region_count; i++) {
            put_region(h, &op->regions[i]);
        }
        put_definitions(h, &op->results);
    }
    put_uses(h, &region->yields);
}

tg_digest tg_tile_digest(const tg_kernel *kernel) {
    hasher h = {0};
    put(&h, kernel->argument_count);
    put(&h, kernel->grid.count);
    TG_FOR_EACH (axis, &kernel->grid) {
        put(&h, axis->extent);
        put(&h, axis->extent == TG_DYNAMIC ? axis->argument : 0);
        put(&h, axis->is_ordered);
    }
    put(&h, kernel->buffers.count);
    TG_FOR_EACH (buffer, &kernel->buffers) {
        put(&h, buffer->dtype);
        put(&h, buffer->is_written);
        put(&h, buffer->alias_group);
    }
    put_region(&h, &kernel->body);
    flush(&h);
    return h.digest;
}
