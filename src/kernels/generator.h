// What all generators share: the kernel under construction, its arguments and its loops.
#ifndef TG_KERNELS_GENERATOR_H
#define TG_KERNELS_GENERATOR_H

#include "base/map.h"
#include "kernels/kernels.h"
#include "tile/builder.h"

typedef struct tg_generator {
    tg_arena *arena;
    tg_size_pool *sizes;
    const tg_target *target;
    const tg_formula *formula;
    tg_builder *builder;
    tg_map declared; // Arguments and buffers, by what they are for.
    tg_generated result;
} tg_generator;

int tg_generate_lanes(const tg_target *target, tg_dtype dtype);

tg_size tg_generate_constant(tg_generator *generator, int64_t value);
tg_size tg_generate_elements(tg_generator *generator, const tg_axes *axes);

// Whether `size` is known to be a multiple of `factor`.
bool tg_generate_divides(int64_t factor, tg_size size);

// A new argument. Two sizes that happen to be equal still get one each, or kernels would differ by
// such accidents.
tg_value *tg_generate_argument(tg_generator *generator, tg_size size);

// The same argument for the same `owner` and `part`, wherever in the kernel it is asked for.
tg_value *tg_generate_argument_of(tg_generator *generator, const void *owner, int64_t part,
                                  tg_size size);

tg_value *tg_generate_extent(tg_generator *generator, const tg_axes *axes);

// A ref of rank 0 to the start of the place's buffer.
tg_value *tg_generate_buffer(tg_generator *generator, const tg_place *place, tg_dtype dtype,
                             bool is_written);

// Call last in a kernel that loads the formula's `stored`, to keep those loads among the stores.
void tg_generate_declare_alias(tg_generator *generator);

// Adds a parallel axis to the grid, and gives the program's index along it.
tg_value *tg_generate_grid_axis(tg_generator *generator, tg_size extent);

// Positions along some axes, from `first` up to `end`.
typedef struct tg_block {
    tg_value *first;
    tg_value *end;
} tg_block;

// Adds a grid axis over blocks of `length` positions, and gives this program's.
tg_block tg_generate_block(tg_generator *generator, const tg_axes *axes, tg_size length);

// Index arithmetic.
tg_value *tg_generate_add(tg_generator *generator, tg_value *a, tg_value *b);
tg_value *tg_generate_plus(tg_generator *generator, tg_value *a, int64_t b);
tg_value *tg_generate_sub(tg_generator *generator, tg_value *a, tg_value *b);
tg_value *tg_generate_div(tg_generator *generator, tg_value *a, tg_value *b);
tg_value *tg_generate_ceil_div(tg_generator *generator, tg_value *a, int64_t b);
tg_value *tg_generate_mul(tg_generator *generator, tg_value *a, tg_value *b);
tg_value *tg_generate_times(tg_generator *generator, tg_value *a, int64_t b);
tg_value *tg_generate_min(tg_generator *generator, tg_value *a, tg_value *b);
tg_value *tg_generate_max(tg_generator *generator, tg_value *a, tg_value *b);
tg_value *tg_generate_select(tg_generator *generator, tg_value *condition, tg_value *if_true,
                             tg_value *if_false);

tg_value *tg_generate_zeros(tg_generator *generator, tg_dtype dtype, tg_shape shape);
// What a reduction or a scan gives for no terms.
tg_value *tg_generate_identities(tg_generator *generator, const tg_expression *reduction,
                                 tg_shape shape);

// A loop that carries one value, or none if that is NULL. A `lower` of NULL is 0.
tg_op *tg_generate_begin_loop(tg_generator *generator, tg_value *lower, tg_value *upper,
                              int64_t step, tg_value *initial);
tg_value *tg_generate_end_loop(tg_generator *generator, tg_op *loop, tg_value *next);

// A loop that carries several values. Each of the two replaces them with what they are from then
// on.
tg_op *tg_generate_begin_carrying(tg_generator *generator, tg_block range, int64_t step,
                                  tg_value **values, int count);
void tg_generate_end_carrying(tg_generator *generator, tg_op *loop, tg_value **values);

// Whether the formula has several results or long chains of ops. It then runs best on tiles of a
// few vectors, whose values emitters keep in registers.
bool tg_generate_is_heavy(const tg_generator *generator);

// A rough count of cycles for evaluating the whole formula at so many points.
tg_size tg_generate_cycles(tg_generator *generator, tg_size points);

// One for each family.
void tg_generate_map(tg_generator *generator);
void tg_generate_rows(tg_generator *generator);
void tg_generate_windows(tg_generator *generator);
void tg_generate_matmul(tg_generator *generator);
void tg_generate_staged(tg_generator *generator);
void tg_generate_group_matmul(tg_generator *generator);
void tg_generate_winograd(tg_generator *generator);
void tg_generate_winograd_gradient(tg_generator *generator);
void tg_generate_attention(tg_generator *generator);
void tg_generate_attention_gradient(tg_generator *generator);
void tg_generate_pack(tg_generator *generator);
void tg_generate_scatter(tg_generator *generator);
void tg_generate_scan(tg_generator *generator);
void tg_generate_sort(tg_generator *generator);
void tg_generate_philox(tg_generator *generator);

#endif
