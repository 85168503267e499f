// Updates of variables.
#include "tensorflow/import/op.h"

const tg_import_table tg_update_ops = {"Updates of variables", NULL, 0};
