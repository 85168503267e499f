// Stateless random numbers.
#include "tensorflow/import/op.h"

const tg_import_table tg_random_ops = {"Stateless random numbers", NULL, 0};
