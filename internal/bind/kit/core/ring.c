/* A caller never waits for a comparison: it copies a record into shared memory, with no system call if it is small, and a
 * watcher collects it later. The watcher is a sidecar of its own, so that an unproven port harms neither the host nor the
 * sidecar that answers it. A host shares one with all that it forks after its first cut-over is declared. */
#include "private.h"
#include "ring.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* The last word's slots are for large records. What does not fit a slot is written to the file, beyond the ring. */
enum { WORDS = 16, LARGE_SLOTS = 16, SLOTS = 64 * WORDS + LARGE_SLOTS, MAX_ENTRIES = 256, LARGE = 64 << 10, CHECK_NS = 1000000000 };

struct ring {
    _Atomic uint64_t used[WORDS + 1], ready[WORDS + 1], running[WORDS + 1];
    _Atomic uint32_t entry_count, unused;
    struct graft_entry entries[MAX_ENTRIES];
    struct {
        uint32_t length;
        char record[1020];
    } slots[SLOTS];
};

static struct ring *_Atomic ring;
static graft_door door; /* whose `life` is the ring's file */
static _Atomic int64_t checked;
static bool watched_here, inherited;

static void in_child(void) {
    inherited = true;
    if (watched_here) checked = 0;
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, in_child); }

/* An old ring stays mapped, since another thread may be writing to it. */
static bool open_ring(bool own) {
    if (inherited && (watched_here || own)) graft_close_door(&door);
    if (ring && graft_door_is_open(&door)) return true;
    watched_here = inherited = false;
    if (!graft_open_door(&door) || ftruncate(door.life.number, sizeof *ring)) return false;
    void *memory = mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED, door.life.number, 0);
    if (memory == MAP_FAILED) graft_close_door(&door);
    else ring = memory;
    return memory != MAP_FAILED;
}

static bool watch_here(const graft_cut *cut) {
    graft_call c;
    graft_begin(&c, GRAFT_OP_WATCH);
    graft_put64(&c, (uint64_t)door.life.number);
    graft_put_copy(&c, cut->folder, strlen(cut->folder));
    graft_exchange(&c);
    bool watching = c.frame.status == GRAFT_DONE;
    graft_end(&c);
    return watching;
}

bool graft_shadows_here(void) {
    const char *where = secure_getenv("GRAFT_SHADOW");
    return where && !strcmp(where, "inprocess") && !strcmp(graft_mode(), "inprocess");
}

static void ensure_watcher(const graft_cut *cut) {
    char *argument;
    bool here = graft_shadows_here();
    graft_lock();
    bool needed = open_ring(here) && !watched_here && !graft_door_answers(&door);
    graft_unlock();
    if (needed && here && watch_here(cut)) {
        watched_here = true;
        inherited = false;
    } else if (needed && asprintf(&argument, "-watch=%s", cut->folder) > 0) {
        graft_lock();
        graft_spawn(&door, argument);
        graft_unlock();
        free(argument);
    }
}

void graft_share_ring(void) {
    int saved = errno;
    graft_lock();
    open_ring(false);
    graft_unlock();
    errno = saved;
}

/* Two processes may add the same entry at once, which does no harm. */
static struct graft_entry *declare(struct ring *r, const graft_cut *cut) {
    for (struct graft_entry *e = r->entries; e < r->entries + MAX_ENTRIES && e < r->entries + r->entry_count; e++)
        if (e->ready && e->function == cut->function->index && e->writes == cut->writes && !strcmp(e->migration, cut->name)) return e;
    uint32_t index = r->entry_count < MAX_ENTRIES ? r->entry_count++ : MAX_ENTRIES;
    if (index >= MAX_ENTRIES) return NULL;
    struct graft_entry *e = &r->entries[index];
    e->function = cut->function->index;
    e->writes = cut->writes;
    memcpy(e->migration, cut->name, sizeof e->migration);
    e->ready = true;
    return e;
}

struct graft_entry *graft_ring_entry(graft_cut *cut, int64_t now) {
    int64_t last = checked;
    if (GRAFT_RARELY(!last || now - last > CHECK_NS) && atomic_compare_exchange_strong(&checked, &last, now)) {
        int saved = errno;
        ensure_watcher(cut);
        graft_follow_new_stage_files();
        errno = saved;
    }
    struct ring *r = ring;
    struct graft_entry *e = cut->entry;
    return !r ? NULL : (uintptr_t)e - (uintptr_t)r < sizeof *r ? e : (cut->entry = declare(r, cut));
}

uint32_t graft_ring_index(const struct graft_entry *entry) { return (uint32_t)(entry - ring->entries); }

/* The lowest free slot is the likeliest to be in the cache. */
static int claim(struct ring *r, int word, int end, uint64_t slots) {
    for (; word < end; word++) {
        for (uint64_t free = ~atomic_load_explicit(&r->used[word], memory_order_relaxed) & slots; free;) {
            uint64_t bit = free & -free, before = atomic_fetch_or(&r->used[word], bit);
            if (!(before & bit)) return 64 * word + __builtin_ctzll(bit);
            free = ~before & slots;
        }
    }
    return -1;
}

/* A write past the host's limit on the size of files would raise SIGXFSZ. */
static bool write_beyond(const char *record, size_t length, int slot) {
    off_t at = (off_t)(slot + 1) * GRAFT_MAX_RECORD;
    struct rlimit limit;
    int saved = errno;
    bool written = !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur >= (rlim_t)at + length && graft_still_open(&door.life) &&
                   pwrite(door.life.number, record, length, at) == (ssize_t)length;
    errno = saved;
    return written;
}

bool graft_ring_push(const char *record, size_t length, bool precious) {
    struct ring *r = ring;
    int slot = length > LARGE ? claim(r, WORDS, WORDS + 1, (1u << LARGE_SLOTS) - 1) : claim(r, 0, precious ? WORDS : WORDS / 2, UINT64_MAX);
    if (slot < 0) return false;
    uint64_t bit = (uint64_t)1 << slot % 64;
    r->slots[slot].length = (uint32_t)length;
    if (length <= sizeof r->slots[slot].record) {
        memcpy(r->slots[slot].record, record, length);
    } else if (!write_beyond(record, length, slot)) {
        r->used[slot / 64] &= ~bit;
        return false;
    }
    r->ready[slot / 64] |= bit;
    return true;
}
