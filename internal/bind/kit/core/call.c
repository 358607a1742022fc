/* The life of a call beyond one exchange: talks, and letting go. */
#include "private.h"

#include <stdlib.h>
#include <time.h>

/* How long a function has to notice that a signal has cancelled its context, before it is left to end by itself. */
#define PATIENCE_NS 1000000000

int64_t graft_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * (int64_t)1000000000 + now.tv_nsec;
}

static void free_messages(graft_call *c) {
    if (c->frame.request.data != c->room) free(c->frame.request.data);
    free(c->frame.request.blobs);
    if (c->frame.held) graft_release(c->frame.held);
    if (c->channel) graft_channel_done(c);
}

void graft_let_go(graft_call *c) {
    free_messages(c);
    if (c->talk) graft_release(c->talk);
    graft_begin(c, 0);
}

static void go_on(graft_call *c, uint32_t op) {
    uint64_t talk = c->talk;
    free_messages(c);
    graft_begin(c, op);
    c->frame.reply.length = 0;
    graft_put64(c, c->talk = talk);
    c->holding = true;
}

/* What follows the talk's number in the answer to a callback. */
enum { RAISED, ANSWERED, ANSWERED_AND_CANCELLED };

void graft_answer(graft_call *c) {
    go_on(c, GRAFT_OP_RETURN);
    graft_put8(c, ANSWERED);
}

static void refuse_callback(graft_call *c, const char *why) {
    graft_discard(c);
    go_on(c, GRAFT_OP_RETURN);
    graft_put8(c, RAISED);
    graft_put_copy(c, why, strlen(why));
}

static void call_back(graft_call *c, graft_host *host, bool cancelled, bool *raised) {
    if (*raised) {
        refuse_callback(c, "the call has already raised an exception");
    } else if (!host->callback(host, c, graft_get32(c))) {
        *raised = true;
        refuse_callback(c, c->problem);
    } else if (cancelled) { /* a function that keeps calling back never leaves room for GRAFT_OP_CANCEL */
        c->frame.request.data[sizeof c->talk] = ANSWERED_AND_CANCELLED;
    }
}

bool graft_attend(graft_call *c, graft_host *host) {
    bool raised = false;
    int64_t deadline = INT64_MAX;
    while (c->frame.status == GRAFT_WAITING || c->frame.status == GRAFT_CALLING) {
        c->talk = graft_get64(c);
        c->holding = true;
        enum graft_news news = host->poll(host);
        if (news == GRAFT_INTERRUPTED) {
            raised = true;
            if (deadline == INT64_MAX) deadline = graft_now() + PATIENCE_NS;
        }
        if (raised && graft_now() > deadline) break;
        if (c->frame.status == GRAFT_CALLING) call_back(c, host, news == GRAFT_CANCELLED, &raised);
        else go_on(c, news == GRAFT_NO_NEWS ? GRAFT_OP_WAIT : GRAFT_OP_CANCEL);
        host->exchange(host, c);
    }
    if (c->frame.status < GRAFT_BROKEN) c->talk = 0; /* Go has ended it */
    if (raised) graft_discard(c);
    return !raised;
}

static bool started(void) { return atomic_load(&graft_enter) || graft_has_channel(); }

void graft_release(uint64_t handle) {
    if (!started()) return;
    graft_call c;
    graft_begin(&c, GRAFT_OP_RELEASE);
    graft_put64(&c, handle);
    graft_exchange(&c);
    graft_end(&c);
}

int64_t graft_live_handles(void) {
    if (!started()) return 0;
    graft_call c;
    graft_begin(&c, GRAFT_OP_COUNT);
    graft_exchange(&c);
    int64_t count = c.frame.status == GRAFT_DONE ? (int64_t)graft_get64(&c) : -1;
    graft_end(&c);
    return count;
}
