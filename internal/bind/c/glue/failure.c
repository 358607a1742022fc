/* Each thread's last failure, which lasts until its next one, as errno does. */
#include "glue.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    int status;
    const char *message, *detail;
    size_t length; /* of the matches, with which room begins */
    char room[];
} failure;

static pthread_key_t key;

__attribute__((constructor)) static void make_key(void) {
    if (pthread_key_create(&key, free)) abort();
}

/* If c is given, its reply is at an error's Go type or a panic's stack. */
int graft_c_fail(int status, graft_call *c, const char *format, ...) {
    graft_span detail = c ? graft_get_bytes(c) : (graft_span){"", 0};
    size_t length = status == GRAFT_ERROR ? c->frame.reply.length - c->read : 0;
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    failure *f = calloc(1, sizeof *f + length + size + detail.length + 1);
    if (f) {
        *f = (failure){status, f->room + length, memcpy(f->room + length + size, detail.data, detail.length), length};
        if (length) memcpy(f->room, c->frame.reply.data + c->read, length);
        va_start(arguments, format);
        vsnprintf(f->room + length, size, format, arguments);
        va_end(arguments);
    }
    free(pthread_getspecific(key));
    pthread_setspecific(key, f);
    return status;
}

const char *graft_c_message(void) {
    const failure *f = pthread_getspecific(key);
    return f ? f->message : "";
}

const char *graft_c_detail(int status) {
    const failure *f = pthread_getspecific(key);
    return f && f->status == status ? f->detail : "";
}

bool graft_c_matches(uint32_t error, void *fields) {
    failure *f = pthread_getspecific(key);
    graft_call c;
    size_t cursor = 0;
    if (!f) return false;
    c.frame.reply = (graft_message){f->room, f->length, NULL, 0};
    c.read = c.blobs_read = 0;
    for (const graft_error_class *e; (e = graft_get_match(&c, &cursor));) {
        if (e - graft_errors != error) continue;
        if (fields) graft_c_get(&c, e->type, memset(fields, 0, graft_c_size(e->type)));
        return true;
    }
    return false;
}
