// Calls the kernel library from C: causal attention in which two heads share their keys.
#include <stdio.h>

#include "tegula/ops.h"

enum {
    HEADS = 2,
    LENGTH = 4,
    WIDTH = 8,
};

static tg_array heads_of(float *data, int64_t heads) {
    return (tg_array){
        .data = data, .dtype = TG_F32, .rank = 4, .extents = {1, heads, LENGTH, WIDTH}};
}

// The one argument, if there is one, is a device such as opencl:0.
int main(int argc, char **argv) {
    static float queries[HEADS][LENGTH][WIDTH];
    static float keys[LENGTH][WIDTH];
    static float values[LENGTH][WIDTH];
    static float results[HEADS][LENGTH][WIDTH];
    const char *device = argc > 1 ? argv[1] : NULL;
    tg_array q = heads_of(queries[0][0], HEADS);
    tg_array k = heads_of(keys[0], 1);
    tg_array v = heads_of(values[0], 1);
    tg_array out = heads_of(results[0][0], HEADS);

    // Each value marks its own position, so a result shows the weight of each key.
    for (int i = 0; i < LENGTH; i++) {
        values[i][i] = 1;
    }
    tg_status status = tg_ops_normal(device, &(tg_random_stream){.key = 1}, 0, 1, &q);
    if (!status) {
        status = tg_ops_normal(device, &(tg_random_stream){.key = 2}, 0, 1, &k);
    }
    if (!status) {
        const tg_mask causal = {.kind = TG_MASK_CAUSAL};
        status = tg_ops_attention(device, &q, &k, &v, &causal, NULL, &out);
    }
    if (status) {
        (void)fprintf(stderr, "%s\n", tg_status_message(status));
        tg_status_free(status);
        return 1;
    }

    for (int head = 0; head < HEADS; head++) {
        for (int i = 0; i < LENGTH; i++) {
            const float *weights = results[head][i];
            printf("head %d, query %d: %.4f %.4f %.4f %.4f\n", head, i, weights[0], weights[1],
                   weights[2], weights[3]);
        }
    }
    return 0;
}
