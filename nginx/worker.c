/* A worker's start and end, and the variables of its requests. */
#include "module.h"

#include <sys/prctl.h>

enum { GO_TIMER_SLACK_NS = 2000000 };

/* Memory of Go's, through which most requests and answers go. It is empty if Go has had to start in a private sidecar. */
static ngx_str_t room;

/* A flag that is an attribute for the others is one for itself too. From when it meets itself until its attributes have been
 * read, every flag that is still undecided is missing. So it sees the flags in earlier attributes and no others, whichever
 * of them a request reads first. */
static struct {
    bool met;
    bool *known; /* for each of nginx's variables, whether the request had its value before that; NULL if memory ran out */
} loop;

/* The cache manager and loader are also given init_process. */
static main_conf_t *serving(ngx_cycle_t *cycle) { return ngx_process == NGX_PROCESS_HELPER ? NULL : configured(cycle); }

/* While a thread keeps calling Go, the runtime's monitor naps for 20 us at a time, which took 12% of a busy worker's core.
 * Threads inherit their creator's timer slack, so this lengthens those naps. The worker's own timers stay as they were. */
static int start_go(const graft_flags_client *client) {
    int slack = prctl(PR_GET_TIMERSLACK);
    prctl(PR_SET_TIMERSLACK, (unsigned long)GO_TIMER_SLACK_NS);
    int status = graft_flags_client_open(client);
    prctl(PR_SET_TIMERSLACK, (unsigned long)slack);
    return status;
}

static void find_room(void) {
    uint64_t address;
    int64_t size;
    if (graft_flags_hosts_room(&address, &size) == GRAFT_OK && !strcmp(graft_flags_graft_mode(), "inprocess"))
        room = (ngx_str_t){(size_t)size, (u_char *)(uintptr_t)address};
}

/* A worker that cannot start Go still serves, with its flags' variables empty. */
ngx_int_t start_worker(ngx_cycle_t *cycle) {
    main_conf_t *conf = serving(cycle);
    if (!conf) return NGX_OK;
    if (start_go(&conf->client) != GRAFT_OK)
        ngx_log_error(NGX_LOG_ERR, cycle->log, 0, "graft_flags: flags are off until the datafile loads: %s", graft_flags_error_message());
    flag_t **flags = conf->flags.elts;
    for (ngx_uint_t i = 0; i < conf->flags.nelts; i++) {
        graft_flags_string_list parts = {flags[i]->parts.elts, flags[i]->parts.nelts, false};
        flags[i]->prepared = graft_flags_hosts_prepare(&conf->client, flags[i]->key, parts, &flags[i]->query) == GRAFT_OK;
        if (!flags[i]->prepared) ngx_log_error(NGX_LOG_ALERT, cycle->log, 0, "graft_flags: %s", graft_flags_error_message());
    }
    find_room();
    start_recent();
    return NGX_OK;
}

void end_worker(ngx_cycle_t *cycle) {
    main_conf_t *conf = serving(cycle);
    if (conf && graft_flags_client_close(&conf->client) != GRAFT_OK)
        ngx_log_error(NGX_LOG_WARN, cycle->log, 0, "graft_flags: %s", graft_flags_error_message());
}

static u_char *put_field(u_char *at, ngx_str_t field) {
    uint32_t length = (uint32_t)field.len;
    at = ngx_cpymem(at, &length, sizeof length);
    return length ? ngx_cpymem(at, field.data, length) : at;
}

/* Reports whether a value is an $arg_ that no map has taken over and no set has changed. nginx gives such a one its own name. */
static bool is_plain_argument(ngx_http_request_t *r, const value_t *value) {
    ngx_http_core_main_conf_t *core = ngx_http_get_module_main_conf(r, ngx_http_core_module);
    ngx_http_variable_t *v = (ngx_http_variable_t *)core->variables.elts + value->variable;
    return value->argument.len && v->data == (uintptr_t)&v->name && !r->variables[value->variable].valid;
}

/* Finds what ngx_http_arg would, which tries the name at every letter and costs as much as the rest of a known decision. */
static ngx_str_t find_argument(ngx_str_t query, ngx_str_t name) {
    for (size_t at = 0, end; at < query.len; at = end + 1) {
        u_char *next = memchr(query.data + at, '&', query.len - at), *pair = query.data + at;
        end = next ? (size_t)(next - query.data) : query.len;
        if (end - at <= name.len || pair[name.len] != '=') continue;
        size_t same = 0;
        while (same < name.len && ngx_tolower(pair[same]) == name.data[same]) same++;
        if (same == name.len) return (ngx_str_t){end - at - name.len - 1, pair + name.len + 1};
    }
    return (ngx_str_t){0, NULL};
}

static inline bool evaluate(ngx_http_request_t *r, value_t *value, ngx_str_t *text) {
    if (value->variable == NGX_CONF_UNSET) return ngx_http_complex_value(r, &value->complex, text) == NGX_OK;
    if (is_plain_argument(r, value)) {
        *text = find_argument(r->args, value->argument);
        return true;
    }
    ngx_http_variable_value_t *v = ngx_http_get_flushed_variable(r, (ngx_uint_t)value->variable);
    *text = v && !v->not_found ? (ngx_str_t){v->len, v->data} : (ngx_str_t){0, NULL};
    return true;
}

/* The user's id and attributes, wherever nginx has them. */
typedef struct {
    ngx_str_t id, *values;
    attribute_t *attributes;
    ngx_uint_t count;
} user_t;

static bool read_user(ngx_http_request_t *r, location_conf_t *conf, user_t *user) {
    if (conf->user && !evaluate(r, conf->user, &user->id)) return false;
    for (ngx_uint_t i = 0; i < user->count; i++)
        if (!evaluate(r, &user->attributes[i].value, &user->values[i])) return false;
    return true;
}

/* The address of the attributes stands for their names. */
static fingerprint_t fingerprint(int64_t query, const user_t *user) {
    fingerprint_t f = {(uint64_t)query, 0};
    mix(&f, 0);
    mix(&f, (uintptr_t)user->attributes);
    mix_text(&f, user->id.data, user->id.len);
    for (ngx_uint_t i = 0; i < user->count; i++) mix_text(&f, user->values[i].data, user->values[i].len);
    mix(&f, 0);
    return f;
}

/* Writes the user as Decide takes it, in the room if it fits. The data is NULL if memory has run out. */
static ngx_str_t describe(ngx_http_request_t *r, const user_t *user) {
    size_t size = sizeof(uint32_t) + user->id.len;
    for (ngx_uint_t i = 0; i < user->count; i++) size += 2 * sizeof(uint32_t) + user->attributes[i].name.len + user->values[i].len;
    ngx_str_t request = {size, size <= room.len ? room.data : ngx_pnalloc(r->pool, size)};
    u_char *at = request.data ? put_field(request.data, user->id) : NULL;
    for (ngx_uint_t i = 0; at && i < user->count; i++) at = put_field(put_field(at, user->attributes[i].name), user->values[i]);
    return request;
}

static u_char *keep(ngx_http_request_t *r, ngx_str_t answer) {
    u_char *kept = ngx_pnalloc(r->pool, answer.len);
    return kept ? memcpy(kept, answer.data, answer.len) : NULL;
}

static u_char *keep_new(ngx_http_request_t *r, fingerprint_t user, ngx_str_t answer) {
    remember(user, answer);
    return keep(r, answer);
}

/* Returns the answer in the request's pool, or NULL. */
static u_char *decide(ngx_http_request_t *r, int64_t query, const user_t *user) {
    fingerprint_t print = fingerprint(query, user);
    ngx_str_t known = recall(query, print);
    if (known.data) return keep(r, known);
    ngx_str_t request = describe(r, user);
    if (!request.data) return NULL;
    graft_bytes answer;
    int64_t length;
    int status;
    if (request.data != room.data) {
        status = graft_flags_hosts_decide(query, (graft_string){(const char *)request.data, request.len}, &answer);
    } else if ((status = graft_flags_hosts_decide_in_room(query, (int64_t)request.len, &length)) == GRAFT_OK) {
        if ((size_t)length <= room.len) return keep_new(r, print, (ngx_str_t){(size_t)length, room.data});
        status = graft_flags_hosts_answer(&answer);
    }
    if (status != GRAFT_OK) {
        ngx_log_error(NGX_LOG_ERR, r->connection->log, 0, "graft_flags: %s", graft_flags_error_message());
        return NULL;
    }
    u_char *kept = keep_new(r, print, (ngx_str_t){answer.length, (u_char *)answer.data});
    graft_flags_bytes_free(&answer);
    return kept;
}

static ngx_uint_t count_variables(ngx_http_request_t *r) {
    return ((ngx_http_core_main_conf_t *)ngx_http_get_module_main_conf(r, ngx_http_core_module))->variables.nelts;
}

static void begin_loop(ngx_http_request_t *r) {
    loop.met = true;
    loop.known = ngx_pnalloc(r->pool, count_variables(r) * sizeof *loop.known);
    for (ngx_uint_t i = 0; loop.known && i < count_variables(r); i++) loop.known[i] = r->variables[i].valid || r->variables[i].not_found;
}

/* nginx would keep the missing flags, and what a map made of them, for the rest of the request. */
static bool end_loop(ngx_http_request_t *r) {
    loop.met = false;
    for (ngx_uint_t i = 0; loop.known && i < count_variables(r); i++)
        if (!loop.known[i]) r->variables[i].valid = r->variables[i].not_found = 0;
    return loop.known;
}

/* Sets all of a flag's variables, so a request has one decision and one impression. v is among them: they are indexed. */
ngx_int_t get_variable(ngx_http_request_t *r, ngx_http_variable_value_t *v, uintptr_t data) {
    flag_t *flag = (flag_t *)data;
    (void)v;
    if (!flag->prepared || loop.met) return NGX_ERROR;
    if (flag->deciding) {
        begin_loop(r);
        return NGX_ERROR;
    }
    location_conf_t *conf = ngx_http_get_module_loc_conf(r, ngx_http_graft_flags_module);
    ngx_uint_t count = conf->attributes ? conf->attributes->nelts : 0;
    ngx_str_t values[count + 1];
    user_t user = {r->connection->addr_text, values, count ? conf->attributes->elts : NULL, count};
    flag->deciding = true;
    bool whole = read_user(r, conf, &user);
    flag->deciding = false;
    if (loop.met && !end_loop(r)) return NGX_ERROR;
    u_char *at = whole ? decide(r, flag->query, &user) : NULL;
    if (!at) return NGX_ERROR;

    const ngx_int_t *indexes = flag->indexes.elts;
    for (ngx_uint_t i = 0; i < flag->indexes.nelts; i++) {
        uint32_t length;
        ngx_memcpy(&length, at, sizeof length);
        at += sizeof length;
        r->variables[indexes[i]] = (ngx_http_variable_value_t){.len = length, .valid = 1, .data = at};
        at += length;
    }
    return NGX_OK;
}
