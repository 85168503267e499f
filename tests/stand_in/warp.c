// Instructions that a warp runs together, after the fragment layouts of the PTX manual. There, a
// lane's group is its number over 4, and its place is its number within the group.
#include <math.h>
#include <string.h>

#include "stand_in.h"

enum {
    LANES = 32,
    ROWS = 16,
    COLUMNS = 8,
    MAX_DEPTH = 16,
    ROW_BYTES = 16,
};

static float as_float(unsigned bits) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

float widen(unsigned bits, int fraction_bits) {
    if (fraction_bits == 7) {
        return as_float(bits << 16);
    }
    unsigned rest = (bits & 0x7fff) << 13;
    float magnitude =
        (bits & 0x7c00) == 0x7c00 ? as_float(0x7f800000 | rest) : as_float(rest) * 0x1p112F;
    return bits & 0x8000 ? -magnitude : magnitude;
}

unsigned narrow(double value, int fraction_bits) {
    unsigned infinity = 0x7fffU >> fraction_bits << fraction_bits;
    unsigned sign = signbit(value) ? 0x8000 : 0;
    if (!isfinite(value)) {
        return isnan(value) ? 0x7fff : sign | infinity;
    }
    int least = 2 - (1 << (14 - fraction_bits));
    int exponent = value == 0 || ilogb(value) < least ? least : ilogb(value);
    // The leading one, and a carry out of the fraction, add to the exponent's field.
    unsigned steps = (unsigned)rint(ldexp(fabs(value), fraction_bits - exponent));
    unsigned bits = ((unsigned)(exponent - least) << fraction_bits) + steps;
    return sign | (bits < infinity ? bits : infinity);
}

typedef struct operands {
    float a[ROWS][MAX_DEPTH];
    float b[MAX_DEPTH][COLUMNS];
} operands;

// m16n8k16: element i is half i % 2 of register i / 2.
static void gather_halves(const unsigned *registers, int lane, int fraction_bits, operands *out) {
    int group = lane / 4;
    int place = lane % 4;
    for (int i = 0; i < 8; i++) {
        int row = i < 2 || (i >= 4 && i < 6) ? group : group + 8;
        int column = place * 2 + i % 2 + (i >= 4 ? 8 : 0);
        out->a[row][column] = widen(registers[i / 2] >> i % 2 * 16 & 0xffff, fraction_bits);
    }
    for (int i = 0; i < 4; i++) {
        int row = place * 2 + i % 2 + (i >= 2 ? 8 : 0);
        out->b[row][group] = widen(registers[4 + i / 2] >> i % 2 * 16 & 0xffff, fraction_bits);
    }
}

// m16n8k8: the low 13 bits of an element do not count.
static void gather_tf32(const unsigned *registers, int lane, operands *out) {
    int group = lane / 4;
    int place = lane % 4;
    for (int i = 0; i < 4; i++) {
        int row = i == 0 || i == 2 ? group : group + 8;
        int column = i < 2 ? place : place + 4;
        out->a[row][column] = as_float(registers[i] & ~0x1fffU);
    }
    for (int i = 0; i < 2; i++) {
        out->b[i == 0 ? place : place + 4][group] = as_float(registers[4 + i] & ~0x1fffU);
    }
}

static void multiply(enum warp_instruction instruction, unsigned *const *lanes) {
    operands in = {0};
    bool is_wrong = has_fault("wrong_matrix");
    for (int lane = 0; lane < LANES; lane++) {
        unsigned registers[6];
        memcpy(registers, lanes[lane], sizeof registers);
        if (is_wrong) {
            registers[1] = lanes[lane][2];
            registers[2] = lanes[lane][1];
        }
        if (instruction == WARP_MULTIPLY_TF32) {
            gather_tf32(registers, lane, &in);
        } else {
            gather_halves(registers, lane, instruction == WARP_MULTIPLY_F16 ? 10 : 7, &in);
        }
    }
    for (int lane = 0; lane < LANES; lane++) {
        for (int i = 0; i < 4; i++) {
            int row = i < 2 ? lane / 4 : lane / 4 + 8;
            int column = lane % 4 * 2 + i % 2;
            double sum = as_float(lanes[lane][6 + i]);
            for (int k = 0; k < (instruction == WARP_MULTIPLY_TF32 ? 8 : 16); k++) {
                sum += (double)in.a[row][k] * in.b[k][column];
            }
            memcpy(&lanes[lane][6 + i], &(float){(float)sum}, sizeof(float));
        }
    }
}

// Lane 8m + r gives the address of row r of matrix m. A lane gets two neighbours in the row of its
// group, or if they are transposed, in the column of its group.
static result load_matrix(const struct kernel *kernel, unsigned *const *lanes, int matrix,
                          bool is_transposed) {
    uint16_t elements[8][8];
    for (int row = 0; row < 8; row++) {
        unsigned address = lanes[8 * matrix + row][4];
        if (address % ROW_BYTES != 0) {
            return complain(MISALIGNED_ADDRESS, "ldmatrix has a misaligned row");
        }
        if ((int64_t)address + ROW_BYTES > kernel->shared_end - kernel->shared_start) {
            return complain(ILLEGAL_ADDRESS, "ldmatrix has a row outside shared memory");
        }
        memcpy(elements[row], kernel->shared_start + address, ROW_BYTES);
    }
    for (int lane = 0; lane < LANES; lane++) {
        int group = lane / 4;
        int first = lane % 4 * 2;
        unsigned low = is_transposed ? elements[first][group] : elements[group][first];
        unsigned high = is_transposed ? elements[first + 1][group] : elements[group][first + 1];
        lanes[lane][matrix] = low | high << 16;
    }
    return SUCCESS;
}

static void shuffle(unsigned *const *lanes, int lane_count) {
    unsigned values[lane_count][2];
    for (int lane = 0; lane < lane_count; lane++) {
        memcpy(values[lane], lanes[lanes[lane][2] % (unsigned)lane_count], sizeof values[lane]);
    }
    for (int lane = 0; lane < lane_count; lane++) {
        memcpy(lanes[lane], values[lane], sizeof values[lane]);
    }
}

result run_warp(const struct kernel *kernel, enum warp_instruction instruction,
                unsigned *const *lanes, int lane_count) {
    if (lane_count % LANES != 0) {
        return complain(ILLEGAL_INSTRUCTION, "a warp has only %d lanes", lane_count);
    }
    if (instruction == WARP_SHUFFLE) {
        shuffle(lanes, lane_count);
    } else if (instruction == WARP_LOAD || instruction == WARP_LOAD_TRANSPOSED) {
        for (int matrix = 0; matrix < 4; matrix++) {
            TRY(load_matrix(kernel, lanes, matrix, instruction == WARP_LOAD_TRANSPOSED));
        }
    } else {
        multiply(instruction, lanes);
    }
    return SUCCESS;
}
