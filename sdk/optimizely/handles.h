/* The table of clients. It is in C, so that a forked child, whose Go starts afresh, still has it. */
#ifndef OPTIMIZELY_HANDLES_H
#define OPTIMIZELY_HANDLES_H

#include "graft_flags.h"

#pragma GCC visibility push(hidden)

/* Returns NULL for an unknown handle. The client lasts until it is released, even if the handle is deleted meanwhile. */
const graft_flags_client *handle_acquire(int32_t handle);
void handle_release(const graft_flags_client *client);

#pragma GCC visibility pop
#endif
