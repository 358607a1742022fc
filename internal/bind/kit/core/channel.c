/* Exchanges with a sidecar, through shared memory. Each call that is under way at once has a channel of its own.
 *
 * While there is a core for each, both ends spin and a call makes no system call. Otherwise each sleeps on a pipe, its
 * bell, and the other rings it. The kernel takes a pipe's writer to be about to sleep and wakes the reader on the same core;
 * with an eventfd and a futex, interrupting the other core cost more than the call. A socket carries only the welcome, and
 * tells the sidecar of the host's death. */
#include "private.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FIRST_SIZE = 64 << 10, MAX_KEPT = 4 << 20, MAX_CHANNELS = 4096, MAX_TRIES = 3 };
enum { SPIN_NS = 100000, MAX_MISSES = 4, RETRY_EVERY = 64 };
enum { IDLE, REQUEST, TAKEN, REPLY };

/* See `header` in Go's package rt. */
struct header {
    _Atomic uint32_t state, host_asleep, sidecar_asleep, room_to_spin, handles;
    uint32_t code, length, blob_count;
};

struct graft_channel {
    struct graft_channel *next;
    graft_descriptor socket, memory, own_bell;
    graft_descriptor bell, bell_end; /* the sidecar's. Keeping its end too spares the host a SIGPIPE. */
    struct header *header;
    size_t size, used;
    graft_span *blobs;
    unsigned misses;
    atomic_bool busy;
    bool open;
    bool unchecked; /* it was inherited, and a daemon may have closed it since */
};

/* Channels are closed and opened again but never freed, so this list only grows and is walked with no lock. */
static struct graft_channel *_Atomic channels;
static atomic_int open_count;
static uint64_t owner;
static struct graft_channel *heir; /* during a fork, the child's */
static uint64_t heirs_owner;

bool graft_has_channel(void) { return open_count > 0; }

static void shut(struct graft_channel *ch) {
    graft_close(&ch->bell);
    graft_close(&ch->bell_end);
    graft_close(&ch->own_bell);
    graft_close(&ch->socket);
    graft_close(&ch->memory);
    if (ch->header) munmap(ch->header, ch->size);
    open_count -= ch->open;
    ch->header = NULL;
    ch->size = ch->used = 0;
    ch->open = ch->unchecked = false;
}

/* Maps at least size bytes. */
static bool reach(struct graft_channel *ch, size_t size, bool grow) {
    struct stat info;
    if (size > ch->used) ch->used = size;
    if (size <= ch->size) return true;
    if (!graft_still_open(&ch->memory) || fstat(ch->memory.number, &info)) return false;
    size_t length = (size_t)info.st_size;
    if (length < size && (!grow || ftruncate(ch->memory.number, (off_t)(length = size + size / 4)))) return false;
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, ch->memory.number, 0);
    if (memory == MAP_FAILED) return false;
    if (ch->header) munmap(ch->header, ch->size);
    ch->header = memory;
    ch->size = length;
    return true;
}

/* A pipe's usual size would use up the user's allowance for them. */
static bool make_bell(int ends[2], int flags) { return !pipe2(ends, O_CLOEXEC | flags) && (fcntl(ends[0], F_SETPIPE_SZ, 1), true); }

/* The lock is held. */
static bool open_once(graft_call *c, struct graft_channel *ch, graft_greeting *g) {
    int ends[2] = {-1, -1}, theirs[2], ours[2] = {-1, -1};
    bool made = !socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) && graft_keep(&ch->socket, ends[0]) &&
                graft_keep(&ch->memory, graft_nameless_file("graft-channel")) &&
                make_bell(theirs, O_NONBLOCK) && (graft_keep(&ch->bell_end, theirs[0]) & graft_keep_high(&ch->bell, theirs[1])) &&
                make_bell(ours, 0) && graft_keep_high(&ch->own_bell, ours[0]) && reach(ch, FIRST_SIZE, true);
    if (!made && c) graft_break(c, "cannot make a channel to the sidecar: %s", strerror(errno));
    *g = (graft_greeting){ch->socket.number, {ends[1], ch->memory.number, ch->bell_end.number, ours[1]}, owner, !c, false};
    open_count += ch->open = made && graft_greet(c, g);
    if (g->theirs[0] >= 0) close(g->theirs[0]);
    if (ours[1] >= 0) close(ours[1]);
    if (!ch->open) shut(ch);
    return ch->open;
}

/* A handler that jumped out, as Perl's may, would keep the lock for good. Signals with none can still end the host. */
static void hold_off_handlers(sigset_t *before) {
    sigset_t handled;
    struct sigaction now;
    sigemptyset(&handled);
    for (int number = 1; number < NSIG; number++)
        if (!sigaction(number, NULL, &now) && now.sa_handler != SIG_DFL && now.sa_handler != SIG_IGN) sigaddset(&handled, number);
    pthread_sigmask(SIG_BLOCK, &handled, before);
}

static bool open_channel(graft_call *c, struct graft_channel *ch) {
    graft_greeting g = {.hung_up = true};
    sigset_t before;
    hold_off_handlers(&before);
    graft_lock();
    for (int tries = 0; tries < MAX_TRIES && g.hung_up; tries++)
        if (open_once(c, ch, &g)) owner = g.owner;
    graft_unlock();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ch->open;
}

static bool hung_up(struct graft_channel *ch) {
    return !graft_still_open(&ch->socket) || poll(&(struct pollfd){.fd = ch->socket.number, .events = POLLIN}, 1, 0) > 0;
}

/* A call that a signal handler jumped out of leaves its channel in use until the sidecar has answered. */
static bool settled(struct graft_channel *ch) {
    if (GRAFT_RARELY(ch->unchecked) && !(graft_still_open(&ch->socket) && graft_still_open(&ch->memory))) shut(ch);
    ch->unchecked = false;
    if (!ch->open) return true;
    uint32_t state = atomic_load_explicit(&ch->header->state, memory_order_acquire);
    return state == IDLE || state == REPLY;
}

/* Returns a channel that nobody else is using, open if there is such a one and that is wanted. */
static struct graft_channel *claim(bool open) {
    int count = 0;
    for (struct graft_channel *ch = channels; ch; ch = ch->next, count++) {
        if (atomic_exchange_explicit(&ch->busy, true, memory_order_acquire)) continue;
        if (settled(ch) && ch->open == open) return ch;
        ch->busy = false;
    }
    if (open) return claim(false);
    struct graft_channel *ch = count < MAX_CHANNELS ? calloc(1, sizeof *ch) : NULL;
    if (!ch) return NULL;
    ch->busy = true;
    for (ch->next = channels; !atomic_compare_exchange_weak(&channels, &ch->next, ch);) {}
    return ch;
}

static void shut_the_dead(void) {
    graft_lock();
    for (struct graft_channel *ch = channels; ch; ch = ch->next) {
        if (atomic_exchange(&ch->busy, true)) continue;
        if (ch->open && hung_up(ch)) shut(ch);
        ch->busy = false;
    }
    graft_unlock();
}

static bool send_request(struct graft_channel *ch, const graft_call *c) {
    const graft_message *m = &c->frame.request;
    if (!reach(ch, sizeof *ch->header + 4 * m->blob_count + m->length + c->carried, true)) return false;
    struct header *h = ch->header;
    uint32_t *lengths = (uint32_t *)(h + 1);
    char *to = mempcpy(lengths + m->blob_count, m->data, m->length);
    for (size_t i = 0; i < m->blob_count; i++) to = mempcpy(to, m->blobs[i].data, lengths[i] = (uint32_t)m->blobs[i].length);
    h->code = c->frame.op;
    h->length = (uint32_t)m->length;
    h->blob_count = (uint32_t)m->blob_count;
    h->state = REQUEST;
    if (h->sidecar_asleep) (void)!write(ch->bell.number, "", 1);
    return true;
}

static bool spin(struct graft_channel *ch) {
    const struct header *h = ch->header;
    if (!h->room_to_spin) return false;
    if (ch->misses < MAX_MISSES || ch->misses % RETRY_EVERY == 0) {
        for (int64_t deadline = 0, now = 0; now <= deadline; sched_yield()) {
            for (int i = 0; i < 2000; i++) {
                if (atomic_load_explicit(&h->state, memory_order_acquire) != REPLY) continue;
                ch->misses = 0;
                return true;
            }
            now = graft_now();
            if (!deadline) deadline = now + SPIN_NS;
        }
    }
    ch->misses++;
    return false;
}

/* Returns false if the sidecar has died, or the host has closed the channel. */
static bool await_reply(struct graft_channel *ch) {
    if (spin(ch)) return true;
    struct header *h = ch->header;
    char rings[16]; /* some may be left from calls that did not have to sleep after all */
    for (h->host_asleep = true; h->state != REPLY; h->host_asleep = true) {
        ssize_t count = read(ch->own_bell.number, rings, sizeof rings);
        if (count == 0 || (count < 0 && errno != EINTR)) break;
    }
    atomic_store_explicit(&h->host_asleep, false, memory_order_relaxed);
    return h->state == REPLY;
}

static bool take_reply(struct graft_channel *ch, graft_call *c) {
    size_t length = ch->header->length, count = ch->header->blob_count, start = sizeof *ch->header + 4 * count;
    size_t end = start + length;
    if (!reach(ch, end, false) || (count && !(ch->blobs = malloc(count * sizeof *ch->blobs)))) return false;
    for (size_t i = 0; i < count; i++) end += ch->blobs[i].length = ((uint32_t *)(ch->header + 1))[i];
    if (!reach(ch, end, false)) return false;
    char *data = (char *)ch->header + start;
    for (size_t i = 0, at = length; i < count; at += ch->blobs[i++].length) ch->blobs[i].data = data + at;
    c->frame.status = ch->header->code;
    c->frame.reply = (graft_message){data, length, ch->blobs, count};
    if (!count && length <= GRAFT_ROOM) { /* so that the channel is free for what the host does with it */
        c->frame.reply.data = memcpy(c->frame.room, data, length);
        graft_channel_done(c);
    }
    return true;
}

void graft_channel_done(graft_call *c) {
    struct graft_channel *ch = c->channel;
    c->channel = NULL;
    free(ch->blobs);
    ch->blobs = NULL;
    if (GRAFT_RARELY(ch->used > MAX_KEPT) && settled(ch) && ch->open) {
        madvise((char *)ch->header + FIRST_SIZE, ch->size - FIRST_SIZE, MADV_REMOVE);
        ch->used = 0;
    }
    atomic_store_explicit(&ch->busy, false, memory_order_release);
}

/* Returns whether to try again. */
static bool try_exchange(graft_call *c) {
    struct graft_channel *ch = c->channel = claim(true);
    if (!ch) {
        graft_break(c, "%d calls to the sidecar are under way, which is the limit", MAX_CHANNELS);
        return false;
    }
    c->holding = true;
    if (!ch->open && !open_channel(c, ch)) return false;
    bool sent = send_request(ch, c);
    if (sent ? !await_reply(ch) : !ch->memory.kept) {
        /* The rest of a talk belongs to a function that has begun. */
        bool unseen = (!sent || ch->header->state == REQUEST) && (c->frame.op < GRAFT_OP_RELEASE || c->frame.op == GRAFT_OP_COUNT);
        graft_lock();
        shut(ch);
        graft_unlock();
        graft_channel_done(c);
        shut_the_dead();
        graft_break(c, "the sidecar ended during the call, which %s", unseen ? "did not run" : "may have run");
        return unseen;
    }
    if (!sent || !take_reply(ch, c)) graft_break(c, "the memory that is shared with the sidecar: %s", strerror(errno));
    return false;
}

void graft_channel_exchange(graft_call *c) {
    for (int tries = 1; try_exchange(c) && tries < MAX_TRIES; tries++) {}
}

/* A child shares its parent's objects as it does its descriptors, and either may end first. So it is given a channel that
 * owns them too, before the parent can let go of any. */
void graft_channels_before_fork(void) {
    bool has_handles = false;
    graft_greeting g;
    heir = NULL;
    for (struct graft_channel *ch = channels; ch && graft_shares_sidecar(); ch = ch->next) {
        bool busy = atomic_exchange(&ch->busy, true);
        has_handles |= busy || (ch->open && ch->header->handles);
        if (!busy) ch->busy = false;
    }
    if (has_handles && (heir = claim(false)) && open_once(NULL, heir, &g)) heirs_owner = g.owner;
}

void graft_channels_after_fork(bool child) {
    for (struct graft_channel *ch = channels; ch; ch = ch->next) {
        if (child == (ch == heir)) continue;
        if (ch != heir && ch->busy) ch->header = NULL; /* this very thread may be reading a reply there */
        shut(ch);
    }
    if (child) owner = heir && heir->open ? heirs_owner : 0;
    if (!heir) return;
    heir->unchecked = heir->open;
    heir->busy = false;
}
