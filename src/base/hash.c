// The rounds of SipHash-1-3, keyed by the digest so far.
#include "base/hash.h"

#include <string.h>

static uint64_t rotate(uint64_t word, int bits) {
    return word << bits | word >> (64 - bits);
}

static inline void mix(uint64_t state[4]) {
    state[0] += state[1];
    state[2] += state[3];
    state[1] = rotate(state[1], 13) ^ state[0];
    state[3] = rotate(state[3], 16) ^ state[2];
    state[0] = rotate(state[0], 32) + state[3];
    state[2] += state[1];
    state[1] = rotate(state[1], 17) ^ state[2];
    state[3] = rotate(state[3], 21) ^ state[0];
    state[2] = rotate(state[2], 32);
}

static inline void absorb(uint64_t state[4], uint64_t word) {
    state[3] ^= word;
    mix(state);
    state[0] ^= word;
}

static uint64_t squeeze(uint64_t state[4]) {
    for (int round = 0; round < 3; round++) {
        mix(state);
    }
    return state[0] ^ state[1] ^ state[2] ^ state[3];
}

void tg_hash_bytes(tg_digest *digest, const void *bytes, size_t size) {
    uint64_t state[4] = {digest->low ^ 0x736f6d6570736575, digest->high ^ 0x646f72616e646f83,
                         digest->low ^ 0x6c7967656e657261, digest->high ^ 0x7465646279746573};
    const unsigned char *data = bytes;
    size_t whole = size / 8 * 8;
    for (size_t i = 0; i < whole; i += 8) {
        uint64_t word;
        memcpy(&word, data + i, 8);
        absorb(state, word);
    }
    uint64_t last = (uint64_t)size << 56;
    for (size_t i = whole; i < size; i++) {
        last |= (uint64_t)data[i] << 8 * (i - whole);
    }
    absorb(state, last);

    state[2] ^= 0xee;
    digest->low = squeeze(state);
    state[1] ^= 0xdd;
    digest->high = squeeze(state);
}

void tg_hash_integer(tg_digest *digest, int64_t value) {
    tg_hash_bytes(digest, &value, sizeof value);
}

void tg_hash_string(tg_digest *digest, const char *string) {
    tg_hash_bytes(digest, string, strlen(string));
}
