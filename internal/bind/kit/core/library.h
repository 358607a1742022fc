/* What the Go library offers its loader, as the symbol graft_library. Loading it starts nothing. */
#ifndef GRAFT_LIBRARY_H
#define GRAFT_LIBRARY_H

#include <signal.h>

/* The name of every thread of every binding's Go runtime, by which they are told from the host's. */
#define GRAFT_THREAD_NAME "graft-go"

typedef void (*graft_handler)(int, siginfo_t *, void *);

struct graft_library {
    char fingerprint[33]; /* first, so that a library of any release can be checked */
    /* block is argv, the environment and the auxiliary vector, as the kernel lays them out. Go's handler for SIGURG is given
     * to preempts_with in place of being installed. */
    void (*start)(char **block, void (*preempts_with)(graft_handler));
    void (*enter)(void *frame);
    void (*before_fork)(void);
    void (*after_fork)(int child);
};

#endif
