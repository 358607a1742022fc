/* What cases.c asserts with. */
#include <stdio.h>
#include <stdlib.h>

#include <fixture.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s (last failure: %s)\n", __LINE__, #condition, fixture_error_message()), exit(1)))
#define OK(call) CHECK((call) == GRAFT_OK)
#define FAILS(call, status, text) CHECK((call) == (status) && strstr(fixture_error_message(), text))

/* These call a function whose last parameter is its result, and compare that. */
#define GIVES(type, wanted, function, ...) \
    do { \
        type got_; \
        OK(function(__VA_ARGS__ __VA_OPT__(,) &got_)); \
        CHECK(got_ == (wanted)); \
    } while (0)
#define SAYS(wanted, function, ...) \
    do { \
        graft_string got_; \
        OK(function(__VA_ARGS__ __VA_OPT__(,) &got_)); \
        CHECK(got_.length == sizeof wanted - 1 && !memcmp(got_.data, wanted, sizeof wanted)); \
        fixture_string_free(&got_); \
    } while (0)

#define S graft_str
#define IS(string, wanted) (!strcmp((string).data, wanted))
