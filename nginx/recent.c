/* A worker's recent answers. A user makes many requests, and finding the last one's answer costs a fraction of a call to Go. */
#include "module.h"

enum { SLOTS = 4096, CHECK_MS = 10 };

struct recent {
    int64_t version; /* 0 if the slot is empty */
    uint32_t query;
    uint16_t request_length, answer_length;
    u_char bytes[240]; /* the request, then the answer */
};

static struct recent slots[SLOTS];

/* Of the datafile, or 0 while every decision has to be made by Go. An answer that comes from a newer datafile than this says
 * is dropped with the rest at the next check. */
static int64_t version;
static ngx_msec_t checked;

static uint64_t hash(uint64_t sum, ngx_str_t request) {
    const uint64_t odd = 0x9e3779b97f4a7c15;
    for (size_t at = 0; at < request.len; at += sizeof sum) {
        uint64_t word = 0;
        if (request.len < sizeof word) memcpy(&word, request.data, request.len);
        else memcpy(&word, request.data + ngx_min(at, request.len - sizeof word), sizeof word);
        sum = (sum ^ word) * odd;
        sum ^= sum >> 32;
    }
    return sum * odd;
}

ngx_str_t recall(int64_t query, ngx_str_t request, struct recent **slot) {
    if (ngx_current_msec - checked >= CHECK_MS) {
        checked = ngx_current_msec;
        if (graft_flags_hosts_version(query, &version) != GRAFT_OK) version = 0;
    }
    *slot = NULL;
    if (!version || request.len >= sizeof slots->bytes) return (ngx_str_t){0, NULL};
    struct recent *s = &slots[(hash((uint64_t)query, request) >> 32) % SLOTS];
    if (s->version == version && s->query == query && s->request_length == request.len && !memcmp(s->bytes, request.data, request.len))
        return (ngx_str_t){s->answer_length, s->bytes + request.len};
    s->version = 0;
    s->query = (uint32_t)query;
    s->request_length = (uint16_t)request.len;
    ngx_memcpy(s->bytes, request.data, request.len);
    *slot = s;
    return (ngx_str_t){0, NULL};
}

void remember(struct recent *slot, ngx_str_t answer) {
    if (!slot || answer.len > sizeof slot->bytes - slot->request_length) return;
    ngx_memcpy(slot->bytes + slot->request_length, answer.data, answer.len);
    slot->answer_length = (uint16_t)answer.len;
    slot->version = version;
}
