/* The parts of writing and reading a message that are not inline in core.h. */
#include "private.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const graft_type graft_any_types[] = {
    [GRAFT_ANY_NIL] = {.kind = GRAFT_ANY},
    [GRAFT_ANY_BOOL] = {.kind = GRAFT_BOOL},
    [GRAFT_ANY_INT] = {.kind = GRAFT_INT, .bits = 64},
    [GRAFT_ANY_UINT] = {.kind = GRAFT_UINT, .bits = 64},
    [GRAFT_ANY_FLOAT] = {.kind = GRAFT_FLOAT, .bits = 64},
    [GRAFT_ANY_STRING] = {.kind = GRAFT_STRING},
    [GRAFT_ANY_BYTES] = {.kind = GRAFT_BYTES},
    [GRAFT_ANY_LIST] = {.kind = GRAFT_LIST, .item = graft_any_types},
    [GRAFT_ANY_MAP] = {.kind = GRAFT_MAP, .key = &graft_any_types[GRAFT_ANY_STRING], .item = graft_any_types},
};

static bool overflow(graft_call *c) {
    c->overflowed = true;
    return false;
}

bool graft_grow(graft_call *c, size_t more) {
    graft_message *m = &c->frame.request;
    if (c->overflowed || more > GRAFT_MAX_MESSAGE || m->length + more > GRAFT_MAX_MESSAGE) return overflow(c);
    size_t capacity = 2 * (m->length + more);
    char *data = realloc(m->data == c->room ? NULL : m->data, capacity);
    if (!data) return overflow(c);
    if (m->data == c->room) memcpy(data, c->room, m->length);
    m->data = data;
    c->capacity = capacity;
    c->holding = true;
    return true;
}

void graft_put_blob(graft_call *c, const char *data, size_t length) {
    graft_message *m = &c->frame.request;
    if (length > GRAFT_MAX_MESSAGE || (c->carried += length) + m->length > GRAFT_MAX_MESSAGE) {
        overflow(c);
        return;
    }
    if (m->blob_count == c->blob_capacity) {
        graft_span *blobs = realloc(m->blobs, (2 * c->blob_capacity + 4) * sizeof *blobs);
        if (!blobs) {
            overflow(c);
            return;
        }
        m->blobs = blobs;
        c->blob_capacity = 2 * c->blob_capacity + 4;
        c->holding = true;
    }
    m->blobs[m->blob_count++] = (graft_span){data, length};
    graft_put32(c, GRAFT_BLOB);
}

void graft_put_zero(graft_call *c, const graft_type *t) {
    static const int64_t year_one[3] = {-62135596800, 0, 0};
    switch (t->kind) {
    case GRAFT_INT: case GRAFT_UINT: case GRAFT_FLOAT: case GRAFT_DURATION: case GRAFT_HANDLE: case GRAFT_ITERATOR:
        graft_put64(c, 0);
        break;
    case GRAFT_TIME:
        graft_put(c, year_one, sizeof year_one);
        break;
    case GRAFT_STRING: case GRAFT_BYTES: case GRAFT_LIST: case GRAFT_MAP:
        graft_put32(c, t->fixed ? t->length : GRAFT_NIL);
        for (uint32_t i = 0; i < t->length; i++) t->item ? graft_put_zero(c, t->item) : graft_put8(c, 0);
        break;
    default:
        if (!t->field_count) graft_put8(c, 0);
        for (uint32_t i = 0; i < t->field_count; i++) graft_put_zero(c, t->fields[i].type);
    }
}

void graft_put_timeout(graft_call *c, double seconds) {
    graft_put64(c, (uint64_t)(seconds > 9e9 ? -1 : seconds > 0 ? (int64_t)(seconds * 1e9) : 0));
}

bool graft_put_integer(graft_call *c, const graft_type *t, bool negative, uint64_t magnitude) {
    uint64_t most = UINT64_MAX >> (64 - t->bits);
    if (t->kind == GRAFT_INT) most = most / 2 + negative;
    else if (negative) most = 0;
    if (magnitude > most)
        return graft_problem(c, "%s%" PRIu64 " is out of range for %sint%d", negative ? "-" : "", magnitude,
                             t->kind == GRAFT_INT ? "" : "u", t->bits);
    graft_put64(c, negative ? -magnitude : magnitude);
    return true;
}

bool graft_put_real(graft_call *c, const graft_type *t, double v) {
    if (t->bits == 32 && isfinite(v) && isinf((float)v)) return graft_problem(c, "%g is out of range for float32", v);
    graft_put_float(c, v);
    return true;
}

bool graft_check_length(graft_call *c, const graft_type *t, size_t length) {
    return !t->fixed || length == t->length ||
           graft_problem(c, "expected %" PRIu32 " %s, not %zu", t->length, t->kind == GRAFT_BYTES ? "bytes" : "items", length);
}

/* A thread's stack may be too small for GRAFT_MAX_DEPTH. Asking is slow, so it is done only once a value is unusually deep. */
enum { LEVELS_BETWEEN_LOOKS = 32, STACK_TO_SPARE = 48 << 10 };

static bool stack_is_low(graft_call *c) {
    if (!c->stack_end) {
        pthread_attr_t attributes;
        size_t size;
        if (pthread_getattr_np(pthread_self(), &attributes)) return false;
        pthread_attr_getstack(&attributes, &c->stack_end, &size);
        pthread_attr_destroy(&attributes);
    }
    return (uintptr_t)__builtin_frame_address(0) - (uintptr_t)c->stack_end < STACK_TO_SPARE;
}

bool graft_descend(graft_call *c) {
    if (!c->depth) c->stack_end = NULL;
    else if (c->depth % LEVELS_BETWEEN_LOOKS == 0 && stack_is_low(c))
        return graft_problem(c, "nested too deep for this thread's stack, or contains itself");
    if (c->overflowed) return graft_problem(c, "the arguments are larger than the limit of 1 GiB, or than memory");
    return ++c->depth <= GRAFT_MAX_DEPTH || graft_problem(c, "nested more than %d deep, or contains itself", GRAFT_MAX_DEPTH);
}

bool graft_problem(graft_call *c, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(c->problem, sizeof c->problem, format, arguments);
    va_end(arguments);
    c->place[c->place_length = 0] = 0;
    return false;
}

/* The outer places say the most, so it is the inner ones that give way. */
bool graft_within(graft_call *c, const char *format, ...) {
    char part[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(part, sizeof part, format, arguments);
    va_end(arguments);
    size_t length = strlen(part), room = sizeof c->place - 1 - length;
    if (c->place_length > room) memcpy(c->place + (c->place_length = room) - 3, "...", 3);
    memmove(c->place + length, c->place, c->place_length);
    memcpy(c->place, part, length);
    c->place[c->place_length += length] = 0;
    return false;
}

uint32_t graft_get_count(graft_call *c) {
    uint32_t count = graft_get32(c);
    return count <= c->frame.reply.length - c->read ? count : 0;
}

const graft_type *graft_get_any(graft_call *c) {
    uint8_t tag = graft_get8(c);
    return tag > GRAFT_ANY_NIL && tag <= GRAFT_ANY_MAP ? &graft_any_types[tag] : NULL;
}

graft_span graft_get_bytes(graft_call *c) {
    const graft_message *m = &c->frame.reply;
    uint32_t length = graft_get32(c);
    if (length == GRAFT_BLOB && c->blobs_read < m->blob_count) return m->blobs[c->blobs_read++];
    if (length > m->length - c->read) return (graft_span){"", 0};
    c->read += length;
    return (graft_span){m->data + c->read - length, length};
}

const graft_error_class *graft_get_match(graft_call *c, size_t *cursor) {
    if (*cursor) c->read = *cursor;
    if (c->frame.reply.length - c->read < 8) return NULL;
    uint32_t index = graft_get32(c);
    if (index >= graft_error_count) return NULL;
    *cursor = graft_get_count(c);
    *cursor += c->read;
    return &graft_errors[index];
}

void graft_discard(graft_call *c) {
    size_t length = c->frame.reply.length;
    if (length < 4) return;
    c->read = length - 4;
    size_t count = graft_get32(c);
    if (count > (length - 4) / 8) return;
    for (c->read = length - 4 - 8 * count; count > 0; count--) graft_release(graft_get64(c));
}

void graft_break(graft_call *c, const char *format, ...) {
    char *room = c->frame.room;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(room + 4, GRAFT_ROOM - 8, format, arguments);
    va_end(arguments);
    uint32_t length = (uint32_t)strlen(room + 4);
    memcpy(room, &length, 4);
    memset(room + 4 + length, 0, 4); /* no handles */
    c->frame.status = GRAFT_BROKEN;
    c->frame.reply = (graft_message){room, length + 8, NULL, 0};
}
