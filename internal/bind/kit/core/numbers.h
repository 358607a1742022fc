/* A shorter way into Go, for a numeric function while Go runs in this process. See Numbers in Go's package rt. A glue takes it
 * only when every argument is a plain number that fits, and leaves all else, and all complaints, to the way with messages. */
#ifndef GRAFT_NUMBERS_H
#define GRAFT_NUMBERS_H

#include "core.h"

#define GRAFT_OP_NUMBERS 0x40000000u

typedef union {
    int64_t integer;
    uint64_t natural;
    double real;
} graft_number;

typedef struct {
    uint32_t op, done;
    graft_number values[8];
} graft_numbers;

typedef void (*graft_entry)(graft_frame *);

static inline graft_entry graft_numbers_entry(void) { return atomic_load_explicit(&graft_enter, memory_order_acquire); }

static inline bool graft_fits(const graft_type *t, int64_t v) {
    int unused = 64 - t->bits;
    if (t->kind == GRAFT_INT) return (int64_t)((uint64_t)v << unused) >> unused == v;
    return t->kind == GRAFT_UINT && v >= 0 && (uint64_t)v << unused >> unused == (uint64_t)v;
}

static inline void graft_enter_numbers(graft_entry enter, uint32_t function, graft_numbers *n) {
    n->op = GRAFT_OP_NUMBERS | function;
    n->done = false;
    enter((graft_frame *)n);
}

/* Begins c, and leaves in it the reply of a call that is not done. */
static inline void graft_fetch_failure(graft_call *c, const graft_numbers *n) {
    graft_begin(c, GRAFT_OP_FAILURE);
    graft_put64(c, n->values[0].natural);
    graft_exchange(c);
}

#endif
