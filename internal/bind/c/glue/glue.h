/* The C glue. Values are laid out as the compiler lays out the header's structs, which is worked out from the tables. */
#ifndef GRAFT_GLUE_H
#define GRAFT_GLUE_H

#include "cutover.h"
#include "graft.h"
#include "numbers.h"

#pragma GCC visibility push(hidden)

/* Calls the callback that a caller passed, with the addresses of its arguments and results. They are generated, by type. */
typedef int (*graft_invoker)(const void *callback, void **arguments, void **results);
extern const graft_invoker graft_invokers[];

/* arguments and results hold addresses. After the results comes the place for a changed receiver, if the function has one. */
int graft_c_try(uint32_t function, const graft_context *context, const void *const *arguments, void *const *results, graft_trial *trial);
enum { GRAFT_LEFT_TO_LEGACY = -100 }; /* only with a trial */
#define graft_c_call(...) graft_c_try(__VA_ARGS__, NULL)
/* Returns the status of a call with numbers that is not done. */
int graft_c_fail_numbers(uint32_t function, const graft_numbers *n);

typedef struct {
    int (*invoke)(void (*function)(void), const graft_context *context, const void *const *arguments, void *const *results);
    void (*function)(void);
} graft_c_legacy;

int graft_c_cutover(graft_cutover *over, graft_string key, const graft_c_legacy *legacy, uint32_t function, const graft_context *context,
                    const void *const *arguments, void *const *results);

size_t graft_c_size(const graft_type *t);
/* Whether a value holds no pointer and no handle. */
bool graft_c_flat(const graft_type *t);
bool graft_c_put(graft_call *c, const graft_type *t, const void *value);
/* value is zeroed. It returns false if memory ran out, and leaves what can still be freed. */
bool graft_c_get(graft_call *c, const graft_type *t, void *value);
/* Frees what a value holds, and zeroes it. */
void graft_c_free(const graft_type *t, void *value);

/* The calling thread's last failure. */
int graft_c_fail(int status, graft_call *c, const char *format, ...) GRAFT_PRINTF(3);
const char *graft_c_message(void);
const char *graft_c_detail(int status);
bool graft_c_matches(uint32_t error, void *fields);

#pragma GCC visibility pop
#endif
