// What a user may choose about how a graph is compiled. All zeros are the defaults.
#ifndef TG_GRAPH_OPTIONS_H
#define TG_GRAPH_OPTIONS_H

#include "base/dtype.h"

// The kinds of fusion that can be turned off, with their public names.
#define TG_PATTERNS(X)                                                                             \
    X(ATTENTION, "attention")                                                                      \
    X(BATCH_NORM_FOLD, "batch_norm_fold")                                                          \
    X(CONV_EPILOGUE, "conv_epilogue")                                                              \
    X(ELEMENTWISE, "elementwise")                                                                  \
    X(GELU, "gelu")                                                                                \
    X(LAYER_NORM, "layer_norm")                                                                    \
    X(MATMUL_EPILOGUE, "matmul_epilogue")                                                          \
    X(WINOGRAD, "winograd")

typedef enum tg_pattern {
#define X(name, text) TG_PATTERN_##name,
    TG_PATTERNS(X)
#undef X
    TG_PATTERN_COUNT
} tg_pattern;

typedef struct tg_graph_options {
    uint32_t disabled_patterns; // A bit for each tg_pattern.
    // Mixed precision: the f32 operands of products are rounded to `lowered_dtype`, f16 or bf16.
    bool lowers_products;
    tg_dtype lowered_dtype;
    bool allows_tf32; // Matrix instructions may round f32 operands to 10 bits of fraction.
} tg_graph_options;

static inline bool tg_options_allow(const tg_graph_options *options, tg_pattern pattern) {
    return !(options->disabled_patterns >> pattern & 1);
}

#endif
