// What a compiled kernel and the library know of each other. It is both C and C++.
#ifndef STAND_IN_MACHINE_H
#define STAND_IN_MACHINE_H

// What all lanes of a warp do together, and the registers that each hands in.
enum warp_instruction {
    WARP_SHUFFLE,         // A value of two registers, and the lane to take it from.
    WARP_LOAD,            // Four results, and a shared address.
    WARP_LOAD_TRANSPOSED, // Likewise.
    WARP_MULTIPLY_F16,    // Four of A, two of B, and four of C that become D.
    WARP_MULTIPLY_BF16,
    WARP_MULTIPLY_TF32,
};

struct axes {
    unsigned x, y, z;
};

struct source_location {
    const char *file;
    unsigned line;
};

struct machine {
    struct axes item, group, group_size, groups;
    int warp_size;
    // A `site` tells one place in the source from another.
    void (*barrier)(const void *site);
    void (*warp)(enum warp_instruction instruction, unsigned *registers);
    void (*fault)(const struct source_location *location, const char *check, bool is_misaligned);
    // Floats of 16 bits, of which so many are the fraction.
    float (*widen)(unsigned bits, int fraction_bits);
    unsigned (*narrow)(double value, int fraction_bits);
};

// A compiled kernel exports one, as `stand_in_kernel`.
struct kernel {
    struct machine **machine;
    void (*run)(const unsigned long long *parameters);
    const char *kinds; // For each parameter, 'p' if it is a pointer and 'i' if not.
    char *shared_start;
    char *shared_end;
};

#endif
