/* Checks the datafile whenever nginx reads its configuration.
 *
 * This is a core module because of when its init_conf runs: `user` is known by then, and a failure still only refuses the
 * configuration. One in init_module would end a master that is reloading. */
#include "module.h"

enum { CHECK_SECONDS = 30 }; /* well above the 10 that a fetch may take */

static bool become_worker(ngx_cycle_t *cycle, const char *cache) {
    ngx_core_conf_t *core = (ngx_core_conf_t *)ngx_get_conf(cycle->conf_ctx, ngx_core_module);
    /* Only a folder that is made here is given away. If it cannot be made, the check says what follows from that. */
    bool made = strcmp(cache, "off") && mkdir(cache, 0700) == 0;
    if (!ngx_set_environment(cycle, NULL)) return false;
    if (geteuid() != 0) return true;
    return !(made && lchown(cache, core->user, core->group)) && !setgid(core->group) && !initgroups(core->username, core->group) &&
           !setuid(core->user);
}

static void report(ngx_cycle_t *cycle, ngx_uint_t level, const char *message) {
    ngx_log_error(level, cycle->log, 0, "graft_flags: %s", message);
}

static bool check(ngx_cycle_t *cycle, main_conf_t *conf) {
    flag_t **flags = conf->flags.elts;
    size_t count = 0;
    for (ngx_uint_t i = 0; i < conf->flags.nelts; i++) count += flags[i]->parts.nelts;
    graft_string *keys = ngx_palloc(cycle->pool, 2 * count * sizeof *keys), *parts = keys + count;
    if (!keys) return false;
    for (ngx_uint_t i = 0, at = 0; i < conf->flags.nelts; i++) {
        for (ngx_uint_t j = 0; j < flags[i]->parts.nelts; j++, at++) {
            keys[at] = flags[i]->key;
            parts[at] = ((graft_string *)flags[i]->parts.elts)[j];
        }
    }
    if (!become_worker(cycle, conf->client.cache.data)) {
        ngx_log_error(NGX_LOG_EMERG, cycle->log, ngx_errno, "graft_flags: cannot become the workers' user");
        return false;
    }
    graft_flags_string_list warnings;
    if (graft_flags_hosts_check(&conf->client, (graft_flags_string_list){keys, count, false}, (graft_flags_string_list){parts, count, false},
                                ngx_test_config, &warnings) != GRAFT_OK) {
        report(cycle, NGX_LOG_EMERG, graft_flags_error_message());
        return false;
    }
    for (size_t i = 0; i < warnings.length; i++) report(cycle, NGX_LOG_WARN, warnings.items[i].data);
    return true;
}

/* The master blocks SIGALRM and has a handler for it. */
static void limit_time(void) {
    sigset_t none;
    sigemptyset(&none);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    alarm(CHECK_SECONDS);
}

/* The verdict comes through a pipe, since nginx's SIGCHLD handler may take the exit status first. */
static char *check_in_child(ngx_cycle_t *cycle, void *unused) {
    main_conf_t *conf = configured(cycle);
    int ends[2];
    char verdict = 0;
    (void)unused;
    if (!conf || ngx_process == NGX_PROCESS_SIGNALLER) return NGX_CONF_OK; /* `nginx -s stop` needs no datafile */
    if (pipe2(ends, O_CLOEXEC)) {
        ngx_log_error(NGX_LOG_EMERG, cycle->log, ngx_errno, "graft_flags: pipe() failed");
        return NGX_CONF_ERROR;
    }
    pid_t child = fork();
    if (child == 0) {
        limit_time();
        verdict = check(cycle, conf) ? 'y' : 'n';
        _exit(write(ends[1], &verdict, 1) != 1);
    }
    if (child < 0) ngx_log_error(NGX_LOG_EMERG, cycle->log, ngx_errno, "graft_flags: fork() failed");
    close(ends[1]);
    while (read(ends[0], &verdict, 1) < 0 && errno == EINTR) {}
    close(ends[0]);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {}
    if (child > 0 && !verdict) report(cycle, NGX_LOG_EMERG, "the check of the datafile crashed, or took over 30 s");
    return verdict == 'y' ? NGX_CONF_OK : NGX_CONF_ERROR;
}

static ngx_core_module_t context = {ngx_string("graft_flags_check"), NULL, check_in_child};

ngx_module_t ngx_graft_flags_check_module = {NGX_MODULE_V1, .ctx = &context, .type = NGX_CORE_MODULE};
