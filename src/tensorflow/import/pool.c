// Pooling.
#include "tensorflow/import/op.h"

const tg_import_table tg_pool_ops = {"Pooling", NULL, 0};
