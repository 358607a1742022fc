/* The directives, as the master reads them. */
#include "module.h"

/* nginx ends each argument with a NUL. */
static graft_string text(ngx_str_t s) { return (graft_string){(const char *)s.data, s.len}; }

/* Reports whether an argument is the prefix and something more, and gives that. */
static bool cut(ngx_str_t argument, const char *prefix, ngx_str_t *rest) {
    size_t length = strlen(prefix);
    if (argument.len <= length || ngx_strncmp(argument.data, prefix, length)) return false;
    *rest = (ngx_str_t){argument.len - length, argument.data + length};
    return true;
}

static char *refuse(ngx_conf_t *cf, ngx_str_t *argument, const char *expected) {
    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "invalid parameter \"%V\": expected %s", argument, expected);
    return NGX_CONF_ERROR;
}

static bool parse_seconds(ngx_str_t value, double *seconds) {
    ngx_int_t milliseconds = ngx_parse_time(&value, 0);
    *seconds = (double)milliseconds / 1000;
    return milliseconds > 0 && *seconds <= 365 * 24 * 3600;
}

static char *set_client(ngx_conf_t *cf, ngx_command_t *command, void *data) {
    graft_flags_client *client = &((main_conf_t *)data)->client;
    ngx_str_t *arguments = cf->args->elts, datafile = arguments[1], cache = ngx_string("/var/lib/nginx/graft_flags"), value;
    (void)command;
    if (client->datafile.data) return "is duplicate";
    if (!datafile.len) return refuse(cf, &datafile, "a path or a URL");
    for (ngx_str_t *a = arguments + 2; a < arguments + cf->args->nelts; a++) {
        if (cut(*a, "token=", &value)) {
            client->token = text(value);
        } else if (cut(*a, "events=", &value)) {
            client->events = text(value);
        } else if (cut(*a, "poll=", &value)) {
            if (!parse_seconds(value, &client->poll)) return refuse(cf, a, "a time from 1ms to 1y");
        } else if (cut(*a, "flush=", &value)) {
            if (!parse_seconds(value, &client->flush)) return refuse(cf, a, "a time from 1ms to 1y");
        } else if (!cut(*a, "cache=", &cache)) {
            return refuse(cf, a, "poll=, cache=, token=, events= or flush=");
        }
    }
    bool remote = ngx_strstr(datafile.data, "://"), cached = ngx_strcmp(cache.data, "off");
    if (remote && !cached) return "needs a cache for a URL, since workers start from it";
    if (!remote && ngx_conf_full_name(cf->cycle, &datafile, 1) != NGX_OK) return NGX_CONF_ERROR;
    if (cached && ngx_conf_full_name(cf->cycle, &cache, 0) != NGX_OK) return NGX_CONF_ERROR;
    client->datafile = text(datafile);
    client->cache = text(cache);
    client->no_wait = true;
    /* Whatever GRAFT_MODE says: a worker must not wait for another process. */
    graft_flags_graft_set_mode("inprocess");
    return NGX_CONF_OK;
}

static flag_t *find_flag(ngx_conf_t *cf, main_conf_t *conf, ngx_str_t key) {
    flag_t **flags = conf->flags.elts;
    for (ngx_uint_t i = 0; i < conf->flags.nelts; i++)
        if (!ngx_strcmp(flags[i]->key.data, key.data)) return flags[i];
    flag_t *flag = ngx_pcalloc(cf->pool, sizeof *flag), **place = ngx_array_push(&conf->flags);
    if (!flag || !place || ngx_array_init(&flag->parts, cf->pool, 2, sizeof(graft_string)) != NGX_OK ||
        ngx_array_init(&flag->indexes, cf->pool, 2, sizeof(ngx_int_t)) != NGX_OK)
        return NULL;
    flag->key = text(key);
    return *place = flag;
}

static bool is_part(ngx_str_t part) {
    static const char *const plain[] = {"enabled", "variation", "rule", "reason"};
    for (size_t i = 0; i < sizeof plain / sizeof *plain; i++)
        if (!ngx_strcmp(part.data, plain[i])) return true;
    return cut(part, "variable=", &part) || cut(part, "raw=", &part);
}

static char *add_variable(ngx_conf_t *cf, ngx_command_t *command, void *data) {
    ngx_str_t *arguments = cf->args->elts, name, part = ngx_string("enabled");
    (void)command;
    if (!cut(arguments[1], "$", &name)) return refuse(cf, &arguments[1], "a variable, such as $new_checkout");
    if (!arguments[2].len || arguments[2].data[0] == '$') return refuse(cf, &arguments[2], "a flag's key");
    if (cf->args->nelts > 3 && !is_part(part = arguments[3])) return refuse(cf, &part, "enabled, variation, rule, reason, variable=NAME or raw=NAME");

    ngx_http_variable_t *variable = ngx_http_add_variable(cf, &name, 0);
    flag_t *flag = find_flag(cf, data, arguments[2]);
    if (!variable || !flag) return NGX_CONF_ERROR;
    if (variable->get_handler) return "names a variable that is already defined";
    graft_string *new_part = ngx_array_push(&flag->parts);
    ngx_int_t *index = ngx_array_push(&flag->indexes);
    if (!new_part || !index || (*index = ngx_http_get_variable_index(cf, &name)) == NGX_ERROR) return NGX_CONF_ERROR;
    *new_part = text(part);
    variable->get_handler = get_variable;
    variable->data = (uintptr_t)flag;
    return NGX_CONF_OK;
}

static bool is_one_variable(ngx_str_t source, ngx_str_t *name) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    if (!cut(source, "$", name)) return false;
    bool capture = name->data[0] >= '0' && name->data[0] <= '9';
    return !capture && strspn((const char *)name->data, letters) == name->len;
}

static char *compile(ngx_conf_t *cf, ngx_str_t *source, value_t *value) {
    ngx_str_t name;
    ngx_str_null(&value->argument);
    if (is_one_variable(*source, &name)) {
        ngx_strlow(name.data, name.data, name.len);
        cut(name, "arg_", &value->argument);
        return (value->variable = ngx_http_get_variable_index(cf, &name)) == NGX_ERROR ? NGX_CONF_ERROR : NGX_CONF_OK;
    }
    value->variable = NGX_CONF_UNSET;
    ngx_http_compile_complex_value_t job = {.cf = cf, .value = source, .complex_value = &value->complex};
    return ngx_http_compile_complex_value(&job) == NGX_OK ? NGX_CONF_OK : NGX_CONF_ERROR;
}

static char *set_user(ngx_conf_t *cf, ngx_command_t *command, void *data) {
    location_conf_t *conf = data;
    (void)command;
    if (conf->user) return "is duplicate";
    if (!(conf->user = ngx_palloc(cf->pool, sizeof *conf->user))) return NGX_CONF_ERROR;
    return compile(cf, (ngx_str_t *)cf->args->elts + 1, conf->user);
}

static char *add_attribute(ngx_conf_t *cf, ngx_command_t *command, void *data) {
    location_conf_t *conf = data;
    ngx_str_t *arguments = cf->args->elts;
    (void)command;
    if (!conf->attributes && !(conf->attributes = ngx_array_create(cf->pool, 4, sizeof(attribute_t)))) return NGX_CONF_ERROR;
    if (conf->attributes->nelts == MAX_ATTRIBUTES) return "is given more than 128 times";
    attribute_t *attribute = conf->attributes->elts;
    for (ngx_uint_t i = 0; i < conf->attributes->nelts; i++)
        if (!ngx_strcmp(attribute[i].name.data, arguments[1].data)) return "is duplicate";
    if (!(attribute = ngx_array_push(conf->attributes))) return NGX_CONF_ERROR;
    attribute->name = arguments[1];
    return compile(cf, &arguments[2], &attribute->value);
}

static void *create_main_conf(ngx_conf_t *cf) {
    main_conf_t *conf = ngx_pcalloc(cf->pool, sizeof *conf);
    return conf && ngx_array_init(&conf->flags, cf->pool, 4, sizeof(flag_t *)) == NGX_OK ? conf : NULL;
}

static char *init_main_conf(ngx_conf_t *cf, void *data) {
    main_conf_t *conf = data;
    if (!conf->flags.nelts || conf->client.datafile.data) return NGX_CONF_OK;
    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0, "\"graft_flag\" needs a datafile: add \"graft_flags\" to the http block");
    return NGX_CONF_ERROR;
}

static void *create_location_conf(ngx_conf_t *cf) { return ngx_pcalloc(cf->pool, sizeof(location_conf_t)); }

static char *merge_location_conf(ngx_conf_t *cf, void *outer, void *inner) {
    location_conf_t *parent = outer, *conf = inner;
    (void)cf;
    if (!conf->user) conf->user = parent->user;
    if (!conf->attributes) conf->attributes = parent->attributes;
    return NGX_CONF_OK;
}

#define ANY_LEVEL (NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF)

static ngx_command_t commands[] = {
    {ngx_string("graft_flags"), NGX_HTTP_MAIN_CONF | NGX_CONF_1MORE, set_client, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL},
    {ngx_string("graft_flag"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE23, add_variable, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL},
    {ngx_string("graft_flags_user"), ANY_LEVEL | NGX_CONF_TAKE1, set_user, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},
    {ngx_string("graft_flags_attribute"), ANY_LEVEL | NGX_CONF_TAKE2, add_attribute, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL},
    ngx_null_command,
};

static ngx_http_module_t context = {
    .create_main_conf = create_main_conf,
    .init_main_conf = init_main_conf,
    .create_loc_conf = create_location_conf,
    .merge_loc_conf = merge_location_conf,
};

ngx_module_t ngx_http_graft_flags_module = {
    NGX_MODULE_V1, .ctx = &context, .commands = commands, .type = NGX_HTTP_MODULE, .init_process = start_worker, .exit_process = end_worker,
};

/* What load_module looks for. */
ngx_module_t *ngx_modules[] = {&ngx_http_graft_flags_module, &ngx_graft_flags_check_module, NULL};
char *ngx_module_names[] = {"ngx_http_graft_flags_module", "ngx_graft_flags_check_module", NULL};
