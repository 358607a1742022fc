/* The host of TestOptimizelyDropIn, which sets GRAFT_FLAGS_DATAFILE. */
#include <assert.h>
#include <optimizely/optimizely-sdk.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static optimzely_user_attribute list[] = {
    {"country", 1, "SE"},  {"country", 1, "NO"}, {"member", 2, &(int){7}}, {"share", 3, &(float){0.1f}},
    {"age", 4, &(int){33}}, {"age", 99, NULL},    {"empty", 1, NULL},       {"exact", 5, &(double){0.123456789012}},
    {"large", 6, &(int64_t){5000000001}},
};
static optimizely_user_attributes ann = {"ann", 9, list}, unseen = {"unseen", 9, list}, bob = {"bob", -1, NULL};
static int32_t h;
static char *error;

/* Returns a place for an error, with a stale pointer in it. */
static char **stale(void) {
    error = "stale";
    return &error;
}

static bool is(char *text, const char *wanted) {
    bool same = text && !strcmp(text, wanted);
    free(text);
    return same && !error;
}

static bool failed(const char *part) {
    bool found = error && strstr(error, part);
    free(error);
    return found;
}

static void variables(void) {
    char *type, **names;
    int count, enabled = 7;
    assert(is(optimizely_sdk_get_feature_variable_string(h, "greeting", "text", &unseen, stale()), "hei"));
    assert(is(optimizely_sdk_get_feature_variable_string(h, "greeting", "text", &bob, stale()), "hello"));
    assert(optimizely_sdk_get_feature_variable_boolean(h, "greeting", "loud", &unseen, stale()) && !error);
    assert(optimizely_sdk_get_feature_variable_double(h, "greeting", "ratio", &unseen, stale()) == 0.25 && !error);
    assert(optimizely_sdk_get_feature_variable_integer(h, "greeting", "limit", &unseen, stale()) == 5000000000 && !error);
    assert(is(optimizely_sdk_get_feature_variable(h, "greeting", "ratio", &unseen, &type, stale()), "0.25") && is(type, "double"));
    assert(!optimizely_sdk_get_feature_variable_integer(h, "greeting", "text", &unseen, stale()) && failed("string, not integer"));
    assert(!optimizely_sdk_get_feature_variable_string(h, "greeting", NULL, &unseen, stale()) && failed("no variable"));
    assert(!optimizely_sdk_get_feature_variable(h, "other", "text", &unseen, &type, stale()) && !type && failed("no feature"));

    names = optimizely_sdk_get_all_feature_variables(h, "greeting", &bob, &enabled, &count, stale());
    assert(enabled == 0 && count == 4 && is(names[0], "text") && is(names[1], "limit") && is(names[2], "ratio") && is(names[3], "loud"));
    free(names);
    names = optimizely_sdk_get_enabled_features(h, &ann, &count, stale());
    assert(count == 1 && is(names[0], "greeting"));
    free(names);
    assert((names = optimizely_sdk_get_enabled_features(h, &bob, &count, stale())) && count == 0);
    free(names);
}

static void bad_input(void) {
    optimizely_user_attributes no_list = {"ann", 1, NULL}, no_data = {NULL, 1, &(optimizely_user_attribute){"age", 4, NULL}};
    assert(optimizely_sdk_is_feature_enabled(-1, "greeting", &ann, stale()) == 0 && failed("no client exists"));
    assert(optimizely_sdk_is_feature_enabled(h, "greeting", NULL, stale()) == 0 && failed("nil attribs"));
    assert(optimizely_sdk_is_feature_enabled(h, "greeting", &no_list, stale()) == 0 && failed("user_attribute_list"));
    assert(optimizely_sdk_is_feature_enabled(h, "greeting", &no_data, stale()) == 0 && failed("\"age\" is NULL"));
    assert(optimizely_sdk_is_feature_enabled(h, NULL, &ann, stale()) == 0 && !error);
    assert(!optimizely_sdk_get_all_feature_variables(h, NULL, NULL, NULL, NULL, NULL));
    assert(!optimizely_sdk_track(h, "other", &ann, NULL, stale()) && failed("no event"));
    optimizely_sdk_delete_client(-1);
}

static void *come_and_go(void *unused) {
    for (int i = 0; i < 50; i++) {
        int32_t own = optimizely_sdk_client("key");
        optimizely_sdk_init();
        assert(optimizely_sdk_is_feature_enabled(own, "greeting", &ann, NULL) == 1);
        optimizely_sdk_delete_client(own);
        assert(optimizely_sdk_is_feature_enabled(own, "greeting", &ann, NULL) == 0);
    }
    return unused;
}

int main(void) {
    assert(getenv("GRAFT_FLAGS_DATAFILE"));
    alarm(120);
    assert(optimizely_sdk_client(NULL) == -1 && optimizely_sdk_client("") == -1 && optimizely_sdk_client("./missing.json") == -1);
    assert(!setenv("GRAFT_FLAGS_POLL", "30s", 1) && optimizely_sdk_client("key") == -1 && !unsetenv("GRAFT_FLAGS_POLL"));
    assert((h = optimizely_sdk_client("key")) >= 0);
    optimizely_sdk_init();
    assert(optimizely_sdk_is_feature_enabled(h, "greeting", &ann, stale()) == 1 && !error);
    assert(optimizely_sdk_is_feature_enabled(h, "greeting", &bob, stale()) == 0 && !error);
    assert(is(optimizely_sdk_get_variation(h, "trial", &unseen, stale()), "b"));
    assert(is(optimizely_sdk_get_variation(h, "trial", &bob, stale()), ""));
    assert(is(optimizely_sdk_activate(h, "trial", &(optimizely_user_attributes){"activated", 9, list}, stale()), "b"));
    assert(!optimizely_sdk_track(h, "bought", &ann, &(float){19.99f}, stale()) && !error);
    variables();
    bad_input();

    int32_t idle = optimizely_sdk_client("key"); /* must not hold back the child's events */
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) assert(!pthread_create(&threads[i], NULL, come_and_go, NULL));
    if (fork() == 0) {
        alarm(120);
        assert(optimizely_sdk_is_feature_enabled(h, "greeting", &(optimizely_user_attributes){"forked", 9, list}, NULL) == 1);
        optimizely_sdk_delete_client(h);
        _exit(0);
    }
    int status;
    assert(wait(&status) > 0 && status == 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    optimizely_sdk_delete_client(idle);
    optimizely_sdk_delete_client(h);
    puts("ok");
}
