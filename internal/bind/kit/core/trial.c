/* One call of a function that is being cut over. Its record is read by `record` in Go's package rt. */
#include "private.h"
#include "ring.h"

#include <stdarg.h>
#include <stdio.h>

enum { BUCKETS = 10000, MAX_KEY = 128 };

/* A record is a head and then parts, each with its tag. */
enum { ARGUMENTS, UNFIT_ARGUMENTS, GO_REPLY, LEGACY_RESULTS, UNFIT_RESULTS, LEGACY_RAISED, LEGACY_FAILED };
enum { GO_ANSWERED = 1, COMPARED = 2, FELL_BACK = 4 };

struct head {
    uint32_t entry, period;
    uint8_t flags, view, unused[6];
    int64_t legacy_took, go_took, converting;
};

static struct head *head_of(graft_trial *t) { return (struct head *)t->record.frame.request.data; }

static uint32_t rotate(uint32_t v, int by) { return v << by | v >> (32 - by); }
static uint32_t scramble(uint32_t block) { return rotate(block * 0xcc9e2d51, 15) * 0x1b873593; }

/* stage.Bucket, again in C so that a caller on legacy's side never enters Go. A test holds the two together. */
static uint32_t bucket(const char *key, size_t length, const char *name) {
    size_t size = length + strlen(name);
    uint32_t hash = 1, block = 0;
    for (size_t i = 0; i < size; i++) {
        block |= (uint32_t)(uint8_t)(i < length ? key[i] : name[i - length]) << i % 4 * 8;
        if (i % 4 == 3) hash = rotate(hash ^ scramble(block), 13) * 5 + 0xe6546b64, block = 0;
    }
    hash ^= scramble(block) ^ (uint32_t)size;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return (uint32_t)((uint64_t)(hash ^ hash >> 16) * BUCKETS >> 32);
}

/* The clock differs between siblings, which a seed that they inherited would not. */
static bool drawn(int64_t now, uint32_t millionths) {
    static _Atomic uint64_t draws;
    uint64_t count = atomic_load_explicit(&draws, memory_order_relaxed), x = (uint64_t)now + count * 0x9e3779b97f4a7c15;
    atomic_store_explicit(&draws, count + 1, memory_order_relaxed);
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return (x ^ x >> 31) % 1000000 < millionths;
}

void graft_trial_begin(graft_trial *t, graft_cut *cut, enum graft_stage stage, const char *key, size_t length, enum graft_view view) {
    const graft_published *p = cut->published;
    graft_trial_at_done(t, cut);
    if (stage == GRAFT_AT_DONE) return;
    t->stage = stage;
    t->view = view;
    t->fell_back = false;
    uint64_t state = p->state;
    uint32_t share = (uint8_t)state == GRAFT_AT_SHARE ? (uint16_t)(state >> 16) : 0;
    t->began = graft_now();
    t->go_answers = share >= BUCKETS || (share && length && bucket(key, length, cut->name) < share);
    t->compared = stage == GRAFT_CHECKING || (!cut->writes && drawn(t->began, t->go_answers ? p->go_sample : p->sample));
    graft_begin(&t->record, GRAFT_OP_CHECK);
    graft_put(&t->record, &(struct head){.period = (uint32_t)(state >> 32), .view = (uint8_t)view}, sizeof(struct head));
    graft_put_copy(&t->record, key, length < MAX_KEY ? length : MAX_KEY);
}

/* A record that would be too large is not copied, and then not compared. */
static void put_message(graft_trial *t, uint8_t tag, const graft_message *m) {
    graft_call *r = &t->record;
    size_t size = r->frame.request.length + m->length;
    for (size_t i = 0; i < m->blob_count; i++) size += 4 + m->blobs[i].length;
    if (t->stage != GRAFT_CHECKING && size > GRAFT_MAX_RECORD) r->overflowed = true;
    if (r->overflowed) return;
    graft_put8(r, tag);
    graft_put_copy(r, m->data, m->length);
    graft_put_count(r, m->blob_count);
    for (size_t i = 0; i < m->blob_count; i++) graft_put_copy(r, m->blobs[i].data, m->blobs[i].length);
}

static void put_text(graft_trial *t, const char *text) { graft_put_copy(&t->record, text, strlen(text)); }

bool graft_trial_unfit(graft_trial *t, const char *format, ...) {
    char text[512];
    va_list arguments;
    if (t->stage == GRAFT_AT_DONE) return false;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    graft_put8(&t->record, UNFIT_ARGUMENTS);
    put_text(t, text);
    t->fell_back = t->go_answers; /* which is safe even for a write, since Go was never called */
    t->go_answers = false;
    return true;
}

bool graft_trial_sends(graft_trial *t, const graft_call *c) {
    if (t->compared) {
        t->record.overflowed |= c->overflowed;
        put_message(t, ARGUMENTS, &c->frame.request);
    }
    return t->go_answers;
}

bool graft_trial_answered(graft_trial *t, const graft_call *c) {
    static const graft_message nothing = {"", 0, NULL, 0};
    if (t->stage == GRAFT_AT_DONE) return true;
    bool failed = c->frame.status > GRAFT_FAILED;
    head_of(t)->go_took = graft_now() - t->began;
    put_message(t, GO_REPLY, t->compared || failed ? &c->frame.reply : &nothing);
    graft_put32(&t->record, c->frame.status);
    if (failed && !t->cut->writes) {
        t->go_answers = t->compared = false;
        return !(t->fell_back = true);
    }
    if (t->compared) t->sample(t);
    graft_trial_report(t);
    return true;
}

void graft_trial_before_legacy(graft_trial *t) {
    int64_t now = t->compared || t->fell_back ? graft_now() : t->began;
    head_of(t)->converting = now - t->began;
    t->began = now;
}

void graft_trial_after_legacy(graft_trial *t) {
    int64_t now = graft_now();
    head_of(t)->legacy_took = now - t->began;
    t->began = now;
}

void graft_trial_legacy_returned(graft_trial *t, const graft_call *c, bool fits) {
    char text[sizeof c->place + sizeof c->problem + 16];
    if (fits) {
        t->record.overflowed |= c && c->overflowed;
        put_message(t, LEGACY_RESULTS, c ? &c->frame.request : &(graft_message){"", 0, NULL, 0});
        return;
    }
    snprintf(text, sizeof text, "result%s: %s", c->place, c->problem);
    graft_put8(&t->record, UNFIT_RESULTS);
    put_text(t, text);
}

void graft_trial_legacy_raised(graft_trial *t, const char *type, graft_span message, const char *raises) {
    graft_put8(&t->record, type ? LEGACY_RAISED : LEGACY_FAILED);
    if (!type) return;
    put_text(t, type);
    graft_put_copy(&t->record, message.data, message.length);
    put_text(t, raises);
}

/* In a test, the record goes to Go at once, with what a watcher would have known. */
static const char *check(graft_trial *t) {
    graft_call *r = &t->record, c;
    graft_begin(&c, GRAFT_OP_CHECK);
    c.overflowed = r->overflowed;
    graft_put64(&c, t->cut->function->index);
    graft_put_copy(&c, t->cut->name, strlen(t->cut->name));
    graft_put_copy(&c, t->cut->folder, t->cut->folder ? strlen(t->cut->folder) : 0);
    graft_put_bytes(&c, r->frame.request.data, r->frame.request.length);
    graft_exchange(&c);
    graft_span differences = graft_get_bytes(&c);
    graft_end(r);
    graft_begin(r, 0);
    if (differences.length) graft_put(r, differences.data, differences.length);
    graft_put8(r, 0);
    graft_end(&c);
    return differences.length ? r->frame.request.data : NULL;
}

const char *graft_trial_report(graft_trial *t) {
    const graft_message *m = &t->record.frame.request;
    struct head *h = head_of(t);
    h->flags = (uint8_t)(t->go_answers * GO_ANSWERED | t->compared * COMPARED | t->fell_back * FELL_BACK);
    if (t->stage == GRAFT_CHECKING) return check(t);
    struct graft_entry *entry = graft_ring_entry(t->cut, t->began);
    if (!entry) return NULL;
    h->entry = graft_ring_index(entry);
    bool large = t->record.overflowed || m->length > GRAFT_MAX_RECORD;
    if (large || !graft_ring_push(m->data, m->length, t->compared))
        entry->unrecorded[t->go_answers][t->cut->writes ? GRAFT_WRITES : !t->compared ? GRAFT_NOT_SAMPLED : large ? GRAFT_TOO_LARGE : GRAFT_QUEUE_FULL]++;
    return NULL;
}
