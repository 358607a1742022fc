/* Answers lines of "KEY A B". With the key "errno", it also says if the call has changed that. */
#include <errno.h>
#include <stdio.h>

#include "fixture.h"

static int ran;

static int legacy(int64_t a, int64_t b, int64_t *result) {
    ran++;
    if (!b) return GRAFT_ERROR;
    *result = (a % b + b) % b;
    return GRAFT_OK;
}

int main(int count, char **arguments) {
    graft_cutover sums = {"sums", count > 1 && !strcmp(arguments[1], "none") ? GRAFT_EFFECT_NONE : GRAFT_EFFECT_WRITES, NULL};
    char key[64];
    for (long a, b; scanf("%63s %ld %ld", key, &a, &b) == 3; fflush(stdout)) {
        int64_t result;
        ran = errno = 0;
        int status = fixture_remainder_cutover(&sums, graft_str(key + (*key == '-')), legacy, a, b, &result);
        if (errno && !strcmp(key, "errno")) printf("%s: ", strerror(errno));
        if (status == GRAFT_OK) printf("%ld %d\n", (long)result, ran);
        else printf("%s %d\n", status == GRAFT_ERROR ? "zero" : status == GRAFT_PANIC ? "panic" : fixture_error_message(), ran);
    }
    return 0;
}
