/* The ring in which callers leave records for a watcher. Its layout is that of `ring` in Go's package rt. */
#ifndef GRAFT_RING_H
#define GRAFT_RING_H

#include "cutover.h"

#pragma GCC visibility push(hidden)

enum graft_skip { GRAFT_WRITES, GRAFT_NOT_SAMPLED, GRAFT_QUEUE_FULL, GRAFT_TOO_LARGE };

struct graft_entry {
    _Atomic uint32_t ready;
    uint32_t function, writes, unused;
    _Atomic uint64_t unrecorded[2][4]; /* by whether Go answered, and by graft_skip */
    char migration[128];
};

/* Whether the watcher is to be a part of each host, as GRAFT_SHADOW may ask. */
bool graft_shadows_here(void);
/* Returns the cut's place in the ring, or NULL. At most once a second it makes sure that there is a watcher, and that
 * the stage files are still the gateway's. */
struct graft_entry *graft_ring_entry(graft_cut *cut, int64_t now);
uint32_t graft_ring_index(const struct graft_entry *entry);
/* Leaves a record, or returns false. One that is not precious only gets a place while half the ring is free. */
bool graft_ring_push(const char *record, size_t length, bool precious);
enum { GRAFT_MAX_RECORD = 8 << 20 };

#pragma GCC visibility pop
#endif
