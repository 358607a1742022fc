/* The C part of the Go library. The linker sends Go's calls of a few C functions here (--wrap). */
#define _GNU_SOURCE
#include "library.h"

#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>

#pragma GCC visibility push(hidden)
extern void (*const graft_go_start)(int, char **);
#pragma GCC visibility pop

void graft_go_enter(void *frame);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __real_pthread_key_create(pthread_key_t *, void (*)(void *));
int __real_sigaction(int, const struct sigaction *, struct sigaction *);

/* Held while Go is inside the C library, so that a child inherits none of its locks from one of Go's threads. */
static pthread_mutex_t inside = PTHREAD_MUTEX_INITIALIZER;
static void (*preempts_with)(graft_handler);
static pthread_key_t thread_key;
static int has_thread_key;

/* A thread starts with its creator's name, so it is never seen without it. */
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    char name[16] = "";
    pthread_mutex_lock(&inside);
    prctl(PR_GET_NAME, name);
    prctl(PR_SET_NAME, GRAFT_THREAD_NAME);
    int failure = __real_pthread_create(thread, attributes, run, argument);
    prctl(PR_SET_NAME, name);
    pthread_mutex_unlock(&inside);
    return failure;
}

/* Go's is the first key. Its destructor enters the runtime when a thread of the host's ends. */
int __wrap_pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
    int failure = __real_pthread_key_create(key, destructor);
    if (!failure && !has_thread_key++) thread_key = *key;
    return failure;
}

/* Go's environment is its own, as it is in a sidecar. The host's is not safe to change from another thread, a child could
 * inherit its lock, and Perl frees its entries. */
int __wrap_setenv(const char *name, const char *value, int replace) { return (void)name, (void)value, (void)replace, 0; }
int __wrap_unsetenv(const char *name) { return (void)name, 0; }
int __wrap_clearenv(void) { return 0; }

/* A runtime that misses one SIGURG never preempts that thread again, so another runtime must not take it even for a moment.
 * Nor is Go told of the relay: while it starts it would pass the signal back there, for ever. */
int __wrap_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (number != SIGURG) return __real_sigaction(number, action, old);
    if (action && preempts_with) {
        preempts_with(action->sa_sigaction);
        preempts_with = NULL;
    }
    if (old) *old = (struct sigaction){.sa_handler = SIG_DFL};
    return 0;
}

static void start(char **block, void (*given)(graft_handler)) {
    preempts_with = given;
    graft_go_start(1, block);
}

static void before_fork(void) { pthread_mutex_lock(&inside); }

static void after_fork(int child) {
    if (child && has_thread_key) pthread_key_delete(thread_key);
    pthread_mutex_unlock(&inside);
}

const struct graft_library graft_library = {GRAFT_FINGERPRINT, start, graft_go_enter, before_fork, after_fork};
