/* What every language's glue builds on: the tables that describe a Go package, the messages that carry its values, and the
 * exchange of one message for another with Go, wherever Go runs. Layouts and numbers are those of Go's package rt. */
#ifndef GRAFT_CORE_H
#define GRAFT_CORE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#pragma GCC visibility push(hidden)

#define GRAFT_PRINTF(n) __attribute__((format(printf, n, n + 1)))
#define GRAFT_RARELY(condition) __builtin_expect(!!(condition), 0)

/* ---- Tables. Each language has its own, generated with its own names. ---- */

enum graft_kind {
    GRAFT_BOOL, GRAFT_INT, GRAFT_UINT, GRAFT_FLOAT, GRAFT_DURATION, GRAFT_TIME, GRAFT_STRING, GRAFT_BYTES, GRAFT_LIST,
    GRAFT_MAP, GRAFT_POINTER, GRAFT_STRUCT, GRAFT_HANDLE, GRAFT_ITERATOR, GRAFT_CALLBACK, GRAFT_ANY, GRAFT_FAULT
};

typedef struct graft_type graft_type;

/* A field, a parameter or a result. */
typedef struct {
    const char *name;
    uint32_t name_length;
    bool changeable; /* a parameter that is preceded by whether the host wants Go's changes, which follow the results */
    const graft_type *type;
} graft_field;

typedef struct {
    const char *name, *doc;
    const graft_field *parameters, *results;
    uint32_t index, parameter_count, result_count;
    bool variadic, context; /* a context's timeout comes before the arguments */
    bool talks;             /* its exchange may have to be attended to */
    bool numeric;           /* it takes and returns only a few numbers; see numbers.h */
    bool changes;           /* some parameter is changeable */
    bool constructs;        /* it makes a handle's zero value */
    bool method;            /* its first parameter is a receiver */
    bool cuttable;          /* all that it takes and returns can be copied and compared */
} graft_function;

struct graft_type {
    enum graft_kind kind;
    uint32_t index;
    const char *name;
    uint8_t bits;
    bool fixed; /* a list or bytes of exactly `length` */
    uint32_t length, field_count;
    const graft_type *key, *item; /* a handle's item is its class */
    const graft_field *fields;
    const graft_function *function; /* a callback's signature, or what steps an iterator */
};

/* Whether a host's null is taken for Go's nil. */
static inline bool graft_may_be_nil(const graft_type *t) { return t->kind >= GRAFT_BYTES && t->kind != GRAFT_STRUCT && !t->fixed; }

/* The reply of such a function begins with whether there is another item. */
static inline bool graft_steps(const graft_function *f) { return f->parameter_count && f->parameters[0].type->kind == GRAFT_ITERATOR; }

/* A sentinel, or an error type with its fields. */
typedef struct {
    const char *name;
    const graft_type *type;
} graft_error_class;

extern const char graft_name[], graft_fingerprint[];
extern const graft_type graft_types[];
extern const graft_function graft_functions[];
extern const graft_error_class graft_errors[];
extern const uint32_t graft_type_count, graft_function_count, graft_error_count;

/* ---- Calls. ---- */

enum { GRAFT_ROOM = 2048, GRAFT_MIN_BLOB = 4096, GRAFT_MAX_MESSAGE = 1 << 30, GRAFT_MAX_DEPTH = 10000 };
#define GRAFT_NIL UINT32_MAX /* in place of a length */
#define GRAFT_BLOB (UINT32_MAX - 1)
#define GRAFT_OP_RELEASE 0x80000000u
#define GRAFT_OP_COUNT 0x80000001u
#define GRAFT_OP_WAIT 0x80000002u
#define GRAFT_OP_RETURN 0x80000003u
#define GRAFT_OP_CANCEL 0x80000004u
#define GRAFT_OP_FAILURE 0x80000005u
#define GRAFT_OP_CHECK 0x80000006u
#define GRAFT_OP_WATCH 0x80000007u

enum { GRAFT_DONE, GRAFT_FAILED, GRAFT_PANICKED, GRAFT_REFUSED, GRAFT_BROKEN, GRAFT_WAITING, GRAFT_CALLING };

enum { GRAFT_ANY_NIL, GRAFT_ANY_BOOL, GRAFT_ANY_INT, GRAFT_ANY_UINT, GRAFT_ANY_FLOAT, GRAFT_ANY_STRING, GRAFT_ANY_BYTES,
       GRAFT_ANY_LIST, GRAFT_ANY_MAP };
/* An `any` is one of those tags, and then a value of the type that has its index here. */
extern const graft_type graft_any_types[];

typedef struct {
    const char *data;
    size_t length;
} graft_span;

typedef struct {
    char *data;
    size_t length;
    graft_span *blobs;
    size_t blob_count;
} graft_message;

typedef struct {
    uint32_t op, status;
    graft_message request, reply;
    uint64_t held; /* a handle that keeps the reply in Go's memory */
    char room[GRAFT_ROOM];
} graft_frame;

/* A call lives on its caller's stack, from graft_begin to graft_end. */
typedef struct {
    size_t capacity, blob_capacity, carried; /* of the request; carried is the bytes in its blobs */
    size_t read, blobs_read;                 /* of the reply */
    struct graft_channel *channel;           /* that holds the reply */
    uint64_t talk;
    void *stack_end; /* or NULL, until a value is deep enough for it to matter */
    int depth;
    bool overflowed; /* the request is incomplete, and will not be sent */
    bool holding;    /* there is something for graft_end to let go of */
    size_t place_length;
    graft_frame frame;
    char room[GRAFT_ROOM];
    char problem[256], place[160];
} graft_call;

/* Call once, before all else. It only notes where the binding's files are; Go starts at the first exchange. */
void graft_import(void);
/* Returns NULL, or why the mode cannot be set. */
const char *graft_set_mode(const char *mode);
/* Returns "inprocess", "sidecar", or "private sidecar" where loading Go is not safe. */
const char *graft_mode(void);
/* Never starts Go. A handle that Go does not know is ignored. */
void graft_release(uint64_t handle);
/* Returns the number of handles that this process holds, or -1 if Go cannot be asked. */
int64_t graft_live_handles(void);

static inline void graft_begin(graft_call *c, uint32_t op) {
    c->frame.op = op;
    c->frame.request = (graft_message){c->room, 0, NULL, 0};
    c->frame.held = c->talk = 0;
    c->capacity = GRAFT_ROOM;
    c->blob_capacity = c->carried = 0;
    c->channel = NULL;
    c->depth = 0;
    c->overflowed = c->holding = false;
}

void graft_let_go(graft_call *c);

/* Frees the request and the reply, and abandons a talk. It may be called at any point, and twice. */
static inline void graft_end(graft_call *c) {
    if (GRAFT_RARELY(c->holding)) graft_let_go(c);
}

/* Set while Go is running in this process. */
extern void (*_Atomic graft_enter)(graft_frame *);
void graft_exchange_elsewhere(graft_call *c);

/* Sends the request, and leaves a status and a reply. It blocks, runs no host code, and cannot fail otherwise. */
static inline void graft_exchange(graft_call *c) {
    void (*enter)(graft_frame *) = atomic_load_explicit(&graft_enter, memory_order_acquire);
    if (GRAFT_RARELY(!enter || c->overflowed)) graft_exchange_elsewhere(c);
    else enter(&c->frame);
    if (GRAFT_RARELY(c->frame.held)) c->holding = true;
    c->read = c->blobs_read = 0;
}

/* What a host does while Go's function runs on a goroutine. No member may jump out. */
typedef struct graft_host graft_host;
struct graft_host {
    /* graft_exchange, with whatever the host needs around it. */
    void (*exchange)(graft_host *, graft_call *);
    /* Reads the arguments of the callback that was passed as a parameter, calls graft_answer, runs it and writes its results.
     * If it fails, it keeps the exception, writes its text to c->problem, and returns false. */
    bool (*callback)(graft_host *, graft_call *, uint32_t parameter);
    /* Runs signal handlers. If one raises an exception, it keeps that in place of any other. */
    enum graft_news { GRAFT_NO_NEWS, GRAFT_CANCELLED, GRAFT_INTERRUPTED } (*poll)(graft_host *);
};

/* Goes on after the first exchange until the function has ended. Returns false if the host has kept an exception, which
 * is then the call's outcome. */
bool graft_attend(graft_call *c, graft_host *host);
void graft_answer(graft_call *c);

/* ---- Writing a request. Past a limit these do nothing, and the exchange fails. ---- */

bool graft_grow(graft_call *c, size_t more);
void graft_put_blob(graft_call *c, const char *data, size_t length);

static inline void graft_put(graft_call *c, const void *data, size_t length) {
    graft_message *m = &c->frame.request;
    if (GRAFT_RARELY(c->capacity - m->length < length) && !graft_grow(c, length)) return;
    memcpy(m->data + m->length, data, length);
    m->length += length;
}

static inline void graft_put8(graft_call *c, uint8_t v) { graft_put(c, &v, 1); }
static inline void graft_put32(graft_call *c, uint32_t v) { graft_put(c, &v, 4); }
static inline void graft_put64(graft_call *c, uint64_t v) { graft_put(c, &v, 8); }
static inline void graft_put_float(graft_call *c, double v) { graft_put(c, &v, 8); }

static inline void graft_put_count(graft_call *c, size_t count) {
    if (count > GRAFT_MAX_MESSAGE) c->overflowed = true;
    graft_put32(c, (uint32_t)count);
}

static inline void graft_put_copy(graft_call *c, const char *data, size_t length) {
    graft_put_count(c, length);
    if (length) graft_put(c, data, length);
}

/* From GRAFT_MIN_BLOB up, the bytes are not copied and must last until the exchange. */
static inline void graft_put_bytes(graft_call *c, const char *data, size_t length) {
    if (length < GRAFT_MIN_BLOB) graft_put_copy(c, data, length);
    else graft_put_blob(c, data, length);
}

/* Writes what Go has for a field that was left out. */
void graft_put_zero(graft_call *c, const graft_type *t);

/* Writes a timeout in seconds. Infinity is none, and one that has passed is zero. */
void graft_put_timeout(graft_call *c, double seconds);

/* These return false, with the cause in c->problem, when the value does not fit its type. */
bool graft_put_integer(graft_call *c, const graft_type *t, bool negative, uint64_t magnitude);
bool graft_put_real(graft_call *c, const graft_type *t, double v);
bool graft_check_length(graft_call *c, const graft_type *t, size_t length);
/* Begins a value that holds others. The caller lowers c->depth when it ends. */
bool graft_descend(graft_call *c);

/* A value that cannot be written is reported from the inside out: first the problem, then each place that holds it.
 * Both return false. */
bool graft_problem(graft_call *c, const char *format, ...) GRAFT_PRINTF(2);
bool graft_within(graft_call *c, const char *format, ...) GRAFT_PRINTF(2);

/* ---- Reading a reply. Past its end these give zeros. ---- */

static inline void graft_get(graft_call *c, void *to, size_t length) {
    if (GRAFT_RARELY(c->frame.reply.length - c->read < length)) {
        memset(to, 0, length);
        return;
    }
    memcpy(to, c->frame.reply.data + c->read, length);
    c->read += length;
}

static inline uint8_t graft_get8(graft_call *c) { uint8_t v; graft_get(c, &v, 1); return v; }
static inline uint32_t graft_get32(graft_call *c) { uint32_t v; graft_get(c, &v, 4); return v; }
static inline uint64_t graft_get64(graft_call *c) { uint64_t v; graft_get(c, &v, 8); return v; }
static inline double graft_get_float(graft_call *c) { double v; graft_get(c, &v, 8); return v; }
uint32_t graft_get_count(graft_call *c);
/* Reads the tag of an `any`, and returns the type of what follows, or NULL for nil. */
const graft_type *graft_get_any(graft_call *c);
/* The bytes last until the next exchange, or graft_end. */
graft_span graft_get_bytes(graft_call *c);

/* An error's reply is its text, its Go type, and then its matches. This returns the next match and leaves its fields to be
 * read or not, or NULL after the last. *cursor starts at 0. */
const graft_error_class *graft_get_match(graft_call *c, size_t *cursor);

/* Releases the handles in a reply that could not be read to its end. */
void graft_discard(graft_call *c);

/* ---- Signals. ---- */

/* What all the bindings in a process share. Its layout is fixed for good, since they may come from different releases. */
struct graft_process {
    _Atomic(const struct graft_signals *) signals;
    /* Set by a host while its main thread is in Go, if some of its handlers must not run there. It is offered each signal
     * first, and reports whether it has taken it. */
    bool (*volatile defer)(int number, void (*handler)(void));
};
extern __attribute__((visibility("default"))) struct graft_process graft_process_1;

#pragma GCC visibility pop
#endif
