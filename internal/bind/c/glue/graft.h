/* The types and conventions that all graft bindings share.
 *
 * A function returns GRAFT_OK or a status, and leaves its results where its last parameters point. Those may be NULL, and are
 * zeroed on failure. Arguments stay the caller's. Results become the caller's, to be freed with the _free function of their
 * type. A callback's arguments and results are only borrowed. Everything may be used from any thread, and across fork. */
#ifndef GRAFT_H
#define GRAFT_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A callback fails by returning a positive number, which the call then returns. */
enum {
    GRAFT_OK = 0,
    GRAFT_ERROR = -1,         /* Go returned an error */
    GRAFT_PANIC = -2,         /* Go panicked */
    GRAFT_BAD_ARGUMENT = -3,  /* the call was not made */
    GRAFT_BINDING_ERROR = -4, /* such as a stale handle, or a sidecar that ended */
    GRAFT_END = -5,           /* an iterator has no more items */
    GRAFT_MISMATCH = -6       /* under GRAFT_CUTOVER=check, Go differs from legacy */
};

/* Go's bytes as they are. One that comes from Go also ends with a NUL, beyond its length. */
typedef struct graft_string {
    const char *data;
    size_t length;
} graft_string;

/* NULL data is Go's nil. What Go changes in an argument is written back if it is writable. Lists are the same. */
typedef struct graft_bytes {
    const void *data;
    size_t length;
    bool writable;
} graft_bytes;

typedef struct graft_time {
    int64_t seconds; /* since 1970, UTC */
    int64_t nanoseconds;
    int64_t offset; /* of its zone, in seconds */
} graft_time;

typedef int64_t graft_duration; /* nanoseconds */

/* It may be NULL. A signal handler or another thread cancels the call by setting `cancelled`. */
typedef struct graft_context {
    double timeout; /* seconds, or 0 for none */
    volatile sig_atomic_t cancelled;
} graft_context;

enum graft_value_kind {
    GRAFT_IS_NIL, GRAFT_IS_BOOL, GRAFT_IS_INT, GRAFT_IS_UINT, GRAFT_IS_FLOAT, GRAFT_IS_STRING, GRAFT_IS_BYTES, GRAFT_IS_LIST, GRAFT_IS_MAP
};

/* Go's `any`. */
typedef struct graft_value {
    enum graft_value_kind kind;
    union {
        bool boolean;
        int64_t integer;
        uint64_t natural;
        double real;
        graft_string string;
        graft_bytes bytes;
        struct { const struct graft_value *items; size_t length; bool writable; } list;
        struct { const graft_string *keys; const struct graft_value *values; size_t length; } map;
    } as;
} graft_value;

enum graft_effect { GRAFT_EFFECT_WRITES, GRAFT_EFFECT_NONE };

/* One function under one migration, for its _cutover form: static graft_cutover prices = {"prices", GRAFT_EFFECT_NONE, NULL};
 * Legacy has the signature of the Go function, returns GRAFT_OK or another status, and takes its results' memory from malloc. */
typedef struct graft_cutover {
    const char *migration;
    enum graft_effect effect;
    struct graft_cut *opened; /* the binding's own */
} graft_cutover;

static inline graft_string graft_str(const char *text) {
    graft_string s = {text, text ? strlen(text) : 0};
    return s;
}

static inline graft_bytes graft_bytes_of(const void *data, size_t length) {
    graft_bytes b = {data, length, false};
    return b;
}

#endif
