// Gathers, scatters and segments.
#include "tensorflow/import/op.h"

const tg_import_table tg_scatter_ops = {"Gathers, scatters and segments", NULL, 0};
