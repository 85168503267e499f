// Losses.
#include "tensorflow/import/op.h"

const tg_import_table tg_loss_ops = {"Losses", NULL, 0};
