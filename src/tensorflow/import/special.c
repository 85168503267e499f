// Special functions.
#include "tensorflow/import/op.h"

const tg_import_table tg_special_ops = {"Special functions", NULL, 0};
