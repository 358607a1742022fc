/* Feature flags as nginx variables.
 *
 *  1. The master reads the directives (directives.c). It never runs Go.
 *  2. A child of the master, as the workers' user, loads the datafile into the cache and checks it (check.c).
 *  3. Each worker starts its own client without waiting on the network, and decides a flag when a request first reads one
 *     of its variables (worker.c), unless it has the answer already (recent.c). */
#ifndef GRAFT_FLAGS_MODULE_H
#define GRAFT_FLAGS_MODULE_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

#include "fingerprint.h"
#include "graft_flags.h"

/* A flag, and the variables that its decision sets. */
typedef struct {
    graft_string key;
    ngx_array_t parts;   /* of graft_string: "enabled", "variable=NAME" and so on */
    ngx_array_t indexes; /* of ngx_int_t: the nginx variable of each part */
    bool prepared;       /* only in a worker, and not if Go could not start there */
    bool deciding;       /* its user and attributes are being read */
    int64_t query;
} flag_t;

typedef struct {
    graft_flags_client client; /* its strings end with a NUL; the datafile is NULL without graft_flags */
    ngx_array_t flags;         /* of flag_t * */
} main_conf_t;

/* Most values are one variable, which is read where it is. nginx would run a script for it twice, and copy it. */
typedef struct {
    ngx_int_t variable; /* its index, or NGX_CONF_UNSET */
    ngx_str_t argument; /* NAME, in lower case, if it is $arg_NAME */
    ngx_http_complex_value_t complex;
} value_t;

typedef struct {
    ngx_str_t name;
    value_t value;
} attribute_t;

typedef struct {
    value_t *user;           /* NULL for the client's address */
    ngx_array_t *attributes; /* of attribute_t, or NULL */
} location_conf_t;

enum { MAX_ATTRIBUTES = 128 };

extern ngx_module_t ngx_http_graft_flags_module, ngx_graft_flags_check_module;

#pragma GCC visibility push(hidden)

ngx_int_t start_worker(ngx_cycle_t *cycle);
void end_worker(ngx_cycle_t *cycle);
/* data is the flag_t. */
ngx_int_t get_variable(ngx_http_request_t *r, ngx_http_variable_value_t *v, uintptr_t data);

void start_recent(void);
/* Returns the answer that the user had, which is valid until the next call. Its data is NULL if there is none. */
ngx_str_t recall(int64_t query, fingerprint_t user);
void remember(fingerprint_t user, ngx_str_t answer);

#pragma GCC visibility pop

/* Returns NULL unless a datafile is configured. */
static inline main_conf_t *configured(ngx_cycle_t *cycle) {
    main_conf_t *conf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_graft_flags_module);
    return conf && conf->client.datafile.data ? conf : NULL;
}

#endif
