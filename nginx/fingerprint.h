/* A hash of all that a decision depends on. It is keyed with secrets, so no client can choose an id that passes for another's. */
#ifndef GRAFT_FLAGS_FINGERPRINT_H
#define GRAFT_FLAGS_FINGERPRINT_H

#include <stdint.h>
#include <string.h>

typedef struct {
    uint64_t low, high;
} fingerprint_t;

extern uint64_t secrets[2] __attribute__((visibility("hidden")));

static inline void mix(fingerprint_t *f, uint64_t word) {
    uint64_t a = f->low ^ word ^ secrets[0], b = f->high ^ secrets[1];
#ifdef __SIZEOF_INT128__
    uint64_t upper = (uint64_t)((unsigned __int128)a * b >> 64);
#else
    uint64_t upper = (a >> 32) * (b >> 32) + ((a >> 32) * (uint32_t)b >> 32) + ((uint32_t)a * (b >> 32) >> 32);
#endif
    *f = (fingerprint_t){f->high + (upper ^ a * b), a + upper};
}

static inline void mix_text(fingerprint_t *f, const unsigned char *text, size_t length) {
    uint64_t word;
    mix(f, length);
    for (; length >= sizeof word; text += sizeof word, length -= sizeof word) {
        memcpy(&word, text, sizeof word);
        mix(f, word);
    }
    for (word = 0; length; length--) word = word << 8 | *text++;
    mix(f, word);
}

#endif
