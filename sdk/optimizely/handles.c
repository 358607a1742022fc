/* The table of clients, and the functions that add to it and take from it. */
#define _GNU_SOURCE
#include "handles.h"

#include <pthread.h>
#include <stdio.h>

#include "optimizely/optimizely-sdk.h"

typedef struct entry {
    graft_flags_client client; /* first, so that its address is the entry's */
    int32_t handle;
    int uses; /* the table's, and one for each call under way */
    bool inherited; /* from the parent, and not yet used in this process */
    struct entry *next;
} entry;

/* The lock is never held during a call into Go, so one client's download stalls no other. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *entries;
static int32_t last_handle;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }

static void in_child(void) {
    for (entry *e = entries; e; e = e->next) e->inherited = true;
    drop_lock();
}

__attribute__((constructor)) static void guard_forks(void) { pthread_atfork(take_lock, drop_lock, in_child); }

/* Returns the link to a handle's entry, or the NULL at the list's end. The caller holds the lock. */
static entry **find(int32_t handle) {
    entry **at = &entries;
    while (*at && (*at)->handle != handle) at = &(*at)->next;
    return at;
}

static const char *setting(const char *name) {
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static graft_string keep(const char *text) { return graft_str(strdup(text ? text : "")); }

static void free_entry(entry *e) {
    free((char *)e->client.datafile.data);
    free((char *)e->client.events.data);
    free((char *)e->client.token.data);
    free(e);
}

/* The function has no place for an error, so the cause goes where warnings do. */
static entry *refuse(const char *cause) {
    fprintf(stderr, "optimizely_sdk_client: %s\n", cause);
    return NULL;
}

/* Optimizely's service gets events only when the datafile comes from it too. */
static entry *new_entry(const char *key) {
    if (!key || !*key) return refuse("the SDK key is empty");
    const char *datafile = strchr(key, '/') ? key : setting("GRAFT_FLAGS_DATAFILE"), *events = setting("GRAFT_FLAGS_EVENTS");
    const char *poll = setting("GRAFT_FLAGS_POLL");
    char hosted[256], *end = "";
    double seconds = poll ? strtod(poll, &end) : 0;
    if (*end || !(seconds >= 0)) return refuse("GRAFT_FLAGS_POLL must be a number of seconds, such as 30");
    if (!datafile) {
        if (snprintf(hosted, sizeof hosted, "https://cdn.optimizely.com/datafiles/%s.json", key) >= (int)sizeof hosted)
            return refuse("the SDK key is too long");
        datafile = hosted;
        if (!events) events = "https://logx.optimizely.com/v1/events";
    }
    entry *e = calloc(1, sizeof *e);
    if (!e) return refuse("out of memory");
    e->client = (graft_flags_client){.datafile = keep(datafile), .events = keep(events), .token = keep(setting("GRAFT_FLAGS_TOKEN")), .poll = seconds};
    e->uses = 1;
    if (e->client.datafile.data && e->client.events.data && e->client.token.data) return e;
    free_entry(e);
    return refuse("out of memory");
}

/* Equal clients share one poller in Go, which only the last of them that this process uses may close. */
static bool same(const graft_flags_client *a, const graft_flags_client *b) {
    return !strcmp(a->datafile.data, b->datafile.data) && !strcmp(a->events.data, b->events.data) && !strcmp(a->token.data, b->token.data) &&
           a->poll == b->poll;
}

const graft_flags_client *handle_acquire(int32_t handle) {
    take_lock();
    entry *e = *find(handle);
    if (e) {
        e->uses++;
        e->inherited = false;
    }
    drop_lock();
    return e ? &e->client : NULL;
}

void handle_release(const graft_flags_client *client) {
    entry *e = (entry *)client;
    take_lock();
    bool unused = --e->uses == 0;
    drop_lock();
    if (unused) free_entry(e);
}

/* Ends an entry that is not in the table. It does not wait for calls under way: in a forked child, those that the
 * parent's other threads had begun never end. */
static void close_entry(entry *e) {
    bool shared = false;
    take_lock();
    for (const entry *other = entries; other; other = other->next) shared |= !other->inherited && same(&other->client, &e->client);
    drop_lock();
    if (!shared) graft_flags_client_close(&e->client);
    handle_release(&e->client);
}

void optimizely_sdk_init(void) {}

int32_t optimizely_sdk_client(const char *sdk_key) {
    entry *e = new_entry(sdk_key);
    if (!e) return -1;
    /* A server may come back, so its client is kept, and each call gives the cause until then. */
    if (graft_flags_client_open(&e->client) != GRAFT_OK && !strstr(e->client.datafile.data, "://")) {
        refuse(graft_flags_error_message());
        close_entry(e);
        return -1;
    }
    take_lock();
    do last_handle = last_handle % INT32_MAX + 1;
    while (*find(last_handle));
    int32_t handle = e->handle = last_handle;
    e->next = entries;
    entries = e;
    drop_lock();
    return handle;
}

void optimizely_sdk_delete_client(int32_t handle) {
    take_lock();
    entry **at = find(handle), *e = *at;
    if (e) *at = e->next;
    drop_lock();
    if (e) close_entry(e);
}
