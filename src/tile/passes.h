// The way from the IR that a front end made to the IR that an emitter takes.
#ifndef TG_TILE_PASSES_H
#define TG_TILE_PASSES_H

#include "base/hash.h"
#include "device/target.h"
#include "tile/ir.h"

// Runs every pass, and the verifier after each if `verify` is set. The result keeps the kernel's
// buffers and arguments, though its grid may gain parallel axes, and holds only what emitters must
// know:
//
// - no COPY, SIGNAL or WAIT, and no op whose results are unused and that has no effect;
// - f16 and bf16 values are only moved, selected and bitcast, and the operands of a dot have one
//   dtype (an atomic may still combine f16 or bf16 by exchange alone, and the factors of a dot that
//   takes matrix instructions may be halves beside an f32 sum);
// - no SIGN, RSQRT or LOGISTIC; no EXPM1, LOG1P, LOG, TANH, ERF or ERFC but on f64, nor EXP or EXP2
//   unless the target has them. Emitters take what remains from the C library;
// - casts from floats to integers are only of values that are in range.
tg_kernel *tg_tile_lower(tg_arena *arena, const tg_kernel *kernel, const tg_target *target,
                         bool verify);

// Whether a dot is for the target's matrix instructions, which take its factors as they are.
bool tg_tile_takes_matrix(const tg_op *dot, const tg_target *target);

// Roughly the instructions of one step of the grid, if each took one element.
double tg_tile_work(const tg_kernel *kernel);

// Fails the run, naming the op, unless the kernel is well formed.
void tg_tile_verify(tg_arena *arena, const tg_kernel *kernel);

// Stands for all that decides the kernel's behaviour, messages and their locations included, but
// not for its name or the locations of ops that report nothing.
tg_digest tg_tile_digest(const tg_kernel *kernel);

#endif
