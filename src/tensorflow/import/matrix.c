// Diagonals and bands.
#include "tensorflow/import/op.h"

const tg_import_table tg_matrix_ops = {"Diagonals and bands", NULL, 0};
