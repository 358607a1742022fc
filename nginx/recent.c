/* A worker's recent answers. A user makes many requests, and finding the last one's answer costs a fraction of a call to Go.
 *
 * Requests leave little of this in the processor's caches, so an entry is one word: 56 bits of the user's fingerprint, and the
 * number of an answer, of which flags have few. */
#include "module.h"

#include <sys/random.h>

enum { SETS = 2048, WAYS = 8, MAX_ANSWERS = 255, CHECK_MS = 100 };

static _Alignas(64) uint64_t sets[SETS][WAYS]; /* the newest first */
static ngx_str_t answers[1 + MAX_ANSWERS];     /* 0 is none */
static uint64_t answer_count;

uint64_t secrets[2];
static bool has_secrets;

/* Of the datafile, or 0 while every decision has to be made by Go. An answer that comes from a newer datafile than this says
 * is dropped with the rest at the next check. */
static int64_t version;
static ngx_msec_t checked;

void start_recent(void) { has_secrets = getrandom(secrets, sizeof secrets, GRND_NONBLOCK) == sizeof secrets; }

static void check(int64_t query) {
    int64_t now;
    checked = ngx_current_msec;
    if (!has_secrets || graft_flags_hosts_version(query, &now) != GRAFT_OK) now = 0;
    if (now == version) return;
    version = now;
    memset(sets, 0, sizeof sets);
    for (; answer_count; answer_count--) free(answers[answer_count].data);
}

static uint64_t *set_of(fingerprint_t user) { return sets[user.high % SETS]; }

ngx_str_t recall(int64_t query, fingerprint_t user) {
    if (ngx_current_msec - checked >= CHECK_MS) check(query);
    const uint64_t *set = set_of(user);
    uint64_t number = 0;
    for (int way = 0; way < WAYS; way++) number = (set[way] ^ user.low) <= MAX_ANSWERS ? set[way] & MAX_ANSWERS : number;
    return answers[number];
}

/* Returns 0 if there is no room for it. */
static uint64_t number_of(ngx_str_t answer) {
    for (uint64_t n = 1; n <= answer_count; n++)
        if (answers[n].len == answer.len && !memcmp(answers[n].data, answer.data, answer.len)) return n;
    u_char *copy = answer_count < MAX_ANSWERS ? malloc(answer.len) : NULL;
    if (!copy) return 0;
    answers[++answer_count] = (ngx_str_t){answer.len, memcpy(copy, answer.data, answer.len)};
    return answer_count;
}

void remember(fingerprint_t user, ngx_str_t answer) {
    uint64_t number = version ? number_of(answer) : 0, *set = set_of(user);
    if (!number) return;
    for (int way = WAYS - 1; way > 0; way--) set[way] = set[way - 1];
    set[0] = (user.low & ~(uint64_t)MAX_ANSWERS) | number;
}
