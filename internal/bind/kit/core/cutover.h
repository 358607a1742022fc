/* Cutting a function over: which side answers a call, and the record of it that is left for a watcher.
 *
 * A glue leads a call through these steps, and calls graft_trial_end however it ends:
 *
 *  1. graft_stage_of. At GRAFT_AT_LEGACY it calls legacy, and no more.
 *  2. graft_trial_begin. If the trial wants the arguments, it goes on as for any call of Go's, with three hooks:
 *     graft_trial_unfit, graft_trial_sends and graft_trial_answered. Each may leave the call to legacy.
 *  3. Otherwise, or then, graft_trial_before_legacy, legacy, graft_trial_after_legacy, what it returned or raised, and
 *     graft_trial_report.
 *
 * Legacy's callers may read errno, or Perl's $!, so a system call that fails here leaves it as it was. */
#ifndef GRAFT_CUTOVER_H
#define GRAFT_CUTOVER_H

#include "core.h"

#pragma GCC visibility push(hidden)

enum graft_stage { GRAFT_AT_LEGACY, GRAFT_AT_SHADOW, GRAFT_AT_SHARE, GRAFT_AT_DONE, GRAFT_CHECKING = 254, GRAFT_UNPUBLISHED };

/* How much of Go's results a caller sees. */
enum graft_view { GRAFT_VIEW_ALL, GRAFT_VIEW_FIRST, GRAFT_VIEW_COUNT, GRAFT_VIEW_NONE };

/* The file in which a gateway publishes a migration's stage. */
typedef struct {
    char magic[4];
    uint32_t version;
    _Atomic uint64_t state;             /* the stage in the low byte, the share from bit 16, and the period from bit 32 */
    _Atomic uint32_t sample, go_sample; /* millionths of the calls that legacy answers, and that Go does */
} graft_published;

/* One function under one migration. It is never freed, and opening the same again returns it. */
typedef struct graft_cut {
    const graft_published *_Atomic published;
    const graft_function *function;
    bool writes;
    char name[128];
    char *folder; /* GRAFT_DATA's `functions`, or NULL */
    uint64_t device, inode; /* of the file that is mapped */
    _Atomic int64_t looked;
    struct graft_entry *_Atomic entry;
    struct graft_cut *next;
} graft_cut;

/* Returns NULL, and why in *problem. */
graft_cut *graft_cut_open(const char *migration, const graft_function *f, bool writes, const char **problem);
enum graft_stage graft_look_for_stage(graft_cut *cut);

static inline enum graft_stage graft_stage_of(graft_cut *cut) {
    enum graft_stage stage = (uint8_t)atomic_load_explicit(&cut->published->state, memory_order_relaxed);
    return GRAFT_RARELY(stage == GRAFT_UNPUBLISHED) ? graft_look_for_stage(cut) : stage;
}

/* How closely a host's value has to fit Go's type. Legacy's arguments may have more fields than Go reads, and be of any class.
 * Its result must be just what Go's would be, or callers could tell them apart. */
enum graft_fit { FIT_USUALLY, FIT_LOOSELY, FIT_EXACTLY };

typedef struct graft_trial graft_trial;
struct graft_trial {
    graft_cut *cut;
    /* Runs legacy beside Go's answer, with step 3's functions but the last. It keeps the result and any exception to itself. */
    void (*sample)(graft_trial *);
    enum graft_stage stage;
    bool go_answers, compared; /* if either is set, it wants the arguments */
    bool fell_back;
    enum graft_view view;
    int64_t began;
    graft_call record;
};

/* At GRAFT_AT_DONE nothing is drawn, timed or recorded, and the trial need not be ended. */
static inline void graft_trial_at_done(graft_trial *t, graft_cut *cut) {
    t->cut = cut;
    t->stage = GRAFT_AT_DONE;
    t->go_answers = true;
    t->compared = t->record.holding = false;
}

/* stage is not GRAFT_AT_LEGACY. The key is not read at GRAFT_AT_DONE. */
void graft_trial_begin(graft_trial *t, graft_cut *cut, enum graft_stage stage, const char *key, size_t length, enum graft_view view);
/* The arguments do not fit Go's types. Returns whether legacy is to answer. */
bool graft_trial_unfit(graft_trial *t, const char *format, ...) GRAFT_PRINTF(2);
/* The request has been written. Returns whether to send it. */
bool graft_trial_sends(graft_trial *t, const graft_call *c);
/* The reply has come. Returns whether the caller gets it, and has then reported. */
bool graft_trial_answered(graft_trial *t, const graft_call *c);

void graft_trial_before_legacy(graft_trial *t);
void graft_trial_after_legacy(graft_trial *t);
/* c has legacy's results as its request, or else a problem. It is NULL if the trial is not compared, or sees none. */
void graft_trial_legacy_returned(graft_trial *t, const graft_call *c, bool fits);
/* type is NULL where failures have no text. raises is that of Form in Go's package rt. */
void graft_trial_legacy_raised(graft_trial *t, const char *type, graft_span message, const char *raises);
/* Returns NULL, or at GRAFT_CHECKING how the two sides differ, which lasts until graft_trial_end. */
const char *graft_trial_report(graft_trial *t);

static inline void graft_trial_end(graft_trial *t) { graft_end(&t->record); }

#pragma GCC visibility pop
#endif
