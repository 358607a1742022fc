/* Chooses where Go runs, and keeps that choice sound across fork. */
#include "private.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum mode { UNKNOWN, INPROCESS, SIDECAR };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum mode mode;
static bool chosen;               /* by a call, which beats the environment */
static bool used;                 /* by this process or an ancestor, so the mode is settled */
static atomic_bool using_sidecar; /* of either kind */
static char unknown[64];

void graft_lock(void) { pthread_mutex_lock(&lock); }
void graft_unlock(void) { pthread_mutex_unlock(&lock); }

static enum mode parse(const char *text) {
    return !strcmp(text, "inprocess") ? INPROCESS : !strcmp(text, "sidecar") ? SIDECAR : UNKNOWN;
}

/* The environment is read up to the first use, since programs set it after their imports. */
static void consider(void) {
    if (!used && !chosen) {
        const char *text = secure_getenv("GRAFT_MODE"), *service = secure_getenv("GRAFT_SIDECAR");
        mode = text && *text ? parse(text) : service && *service ? SIDECAR : INPROCESS;
        if (mode == UNKNOWN) snprintf(unknown, sizeof unknown, "%s", text);
    }
}

static void before_fork(void) {
    int saved = errno;
    graft_lock();
    consider();
    if (mode == SIDECAR) graft_share_sidecar();
    graft_channels_before_fork();
    graft_inprocess_before_fork(!used || mode == INPROCESS);
    errno = saved;
}

static void in_parent(void) {
    int saved = errno;
    graft_inprocess_after_fork(false);
    graft_channels_after_fork(false);
    graft_unlock();
    errno = saved;
}

static void in_child(void) {
    graft_inprocess_after_fork(true);
    graft_signals_in_child();
    graft_channels_after_fork(true);
    graft_sidecar_in_child();
    using_sidecar = false;
    graft_unlock();
}

void graft_import(void) {
    static bool imported; /* each interpreter of a process imports it */
    graft_lock();
    bool first = !imported;
    if (first) {
        imported = true;
        graft_inprocess_import();
        graft_sidecar_import();
    }
    graft_unlock();
    if (first) pthread_atfork(before_fork, in_parent, in_child);
}

const char *graft_set_mode(const char *text) {
    enum mode wanted = parse(text);
    if (wanted == UNKNOWN) return "the mode must be inprocess or sidecar";
    graft_lock();
    bool late = used && wanted != mode;
    if (!late) {
        mode = wanted;
        chosen = true;
    }
    graft_unlock();
    return late ? "the mode cannot change after the first call" : NULL;
}

const char *graft_mode(void) {
    graft_lock();
    consider();
    const char *name = mode == SIDECAR                      ? "sidecar"
                       : mode == UNKNOWN                    ? unknown
                       : using_sidecar || !graft_may_load() ? "private sidecar"
                                                            : "inprocess";
    graft_unlock();
    return name;
}

/* Returns false if the reply says why Go cannot start. */
static bool start(graft_call *c) {
    if (using_sidecar || graft_enter) return true;
    consider();
    if (mode == UNKNOWN) {
        graft_break(c, "GRAFT_MODE is \"%s\", and must be inprocess or sidecar", unknown);
        return false;
    }
    enum graft_loading loading = mode == INPROCESS ? graft_load(c) : GRAFT_UNSAFE;
    if (loading == GRAFT_UNLOADABLE) return false;
    if (mode == SIDECAR) graft_share_sidecar();
    using_sidecar = loading == GRAFT_UNSAFE;
    return used = true;
}

void graft_exchange_elsewhere(graft_call *c) {
    int saved = errno;
    bool ready = using_sidecar;
    if (c->overflowed) {
        graft_break(c, "the arguments are larger than the limit of 1 GiB, or than memory");
        return;
    }
    if (!ready) {
        graft_lock();
        ready = start(c);
        graft_unlock();
    }
    if (ready && using_sidecar) graft_channel_exchange(c);
    else if (ready) graft_enter(&c->frame);
    errno = saved;
}
