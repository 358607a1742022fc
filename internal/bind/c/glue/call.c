/* A call from C: its arguments, the talk if there is one, and its results or status. */
#include "glue.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    graft_host host;
    const graft_function *function;
    const graft_context *context;
    const void *const *arguments;
    const graft_function *called; /* the last callback, whose arguments its results may refer to */
    void **values;                /* those arguments, and then the results */
    int raised;
    graft_call call;
} calling;

static int out_of_memory(const graft_function *f) { return graft_c_fail(GRAFT_BINDING_ERROR, NULL, "%s: out of memory", f->name); }

static int complain(calling *g, const char *what, const char *name) {
    return graft_c_fail(GRAFT_BAD_ARGUMENT, NULL, "%s: %s %s%s: %s", g->function->name, what, name, g->call.place, g->call.problem);
}

static void forget_callback(calling *g) {
    for (uint32_t i = 0; g->values && i < g->called->parameter_count + g->called->result_count; i++) {
        if (i < g->called->parameter_count) graft_c_free(g->called->parameters[i].type, g->values[i]);
        free(g->values[i]);
    }
    free(g->values);
    g->values = NULL;
}

static bool get_arguments(calling *g, const graft_function *f) {
    uint32_t count = f->parameter_count;
    g->called = f;
    if (!(g->values = calloc(count + f->result_count + 1, sizeof *g->values))) return false;
    for (uint32_t i = 0; i < count + f->result_count; i++) {
        const graft_type *t = i < count ? f->parameters[i].type : f->results[i - count].type;
        if (!(g->values[i] = calloc(1, graft_c_size(t))) || (i < count && !graft_c_get(&g->call, t, g->values[i]))) return false;
    }
    return true;
}

static bool call_back(graft_host *host, graft_call *c, uint32_t parameter) {
    calling *g = (calling *)host;
    const graft_field *p = &g->function->parameters[parameter];
    const graft_function *f = p->type->function;
    forget_callback(g);
    if (!get_arguments(g, f)) {
        g->raised = out_of_memory(g->function);
        return graft_problem(c, "out of memory");
    }
    graft_answer(c);
    if ((g->raised = graft_invokers[p->type->index](g->arguments[parameter], g->values, g->values + f->parameter_count))) {
        if (g->raised > 0) graft_c_fail(g->raised, NULL, "%s: %s returned %d", g->function->name, p->name, g->raised);
        return graft_problem(c, "the callback returned %d", g->raised);
    }
    for (uint32_t i = 0; i < f->result_count && !g->raised; i++)
        if (!graft_c_put(c, f->results[i].type, g->values[f->parameter_count + i])) g->raised = complain(g, "the result of", p->name);
    return !g->raised;
}

static void exchange(graft_host *host, graft_call *c) {
    (void)host;
    graft_exchange(c);
}

static enum graft_news look_up(graft_host *host) {
    const graft_context *context = ((calling *)host)->context;
    return context && context->cancelled ? GRAFT_CANCELLED : GRAFT_NO_NEWS;
}

static int fail(const graft_function *f, graft_call *c) {
    graft_span text = graft_get_bytes(c);
    int length = (int)text.length;
    uint32_t at;
    switch (c->frame.status) {
    case GRAFT_FAILED: return graft_c_fail(GRAFT_ERROR, c, "%.*s", length, text.data);
    case GRAFT_PANICKED: return graft_c_fail(GRAFT_PANIC, c, "panic: %.*s", length, text.data);
    case GRAFT_REFUSED:
        at = graft_get32(c);
        return graft_c_fail(GRAFT_BAD_ARGUMENT, NULL, "%s: argument %s: %.*s", f->name, at < f->parameter_count ? f->parameters[at].name : "?", length, text.data);
    default: return graft_c_fail(GRAFT_BINDING_ERROR, NULL, "%s: %.*s", f->name, length, text.data);
    }
}

int graft_c_fail_numbers(uint32_t function, const graft_numbers *n) {
    graft_call c;
    graft_fetch_failure(&c, n);
    int status = fail(&graft_functions[function], &c);
    graft_end(&c);
    return status;
}

/* Go's changes are written over the caller's own memory if they are sure to fit there and need no freeing. */
static bool in_place(const graft_type *t) { return t->kind == GRAFT_BYTES || (t->kind != GRAFT_MAP && graft_c_flat(t->item)); }

/* Returns where a changed argument goes, or NULL if it is not wanted. */
static void *place_for_change(const calling *g, uint32_t parameter, void *const *results) {
    const graft_type *t = g->function->parameters[parameter].type;
    const graft_bytes *argument = g->arguments[parameter];
    if (!in_place(t)) return parameter == 0 && g->function->method ? results[g->function->result_count] : NULL;
    return t->kind == GRAFT_POINTER || argument->writable ? *(void *const *)argument : NULL;
}

static bool take_change(graft_call *c, const graft_type *t, void *place) {
    if (!in_place(t)) return graft_c_get(c, t, place);
    if (t->kind == GRAFT_POINTER) return graft_get8(c) && graft_c_get(c, t->item, place);
    if (t->kind == GRAFT_BYTES) {
        graft_span bytes = graft_get_bytes(c);
        return memcpy(place, bytes.data, bytes.length);
    }
    for (size_t i = 0, count = graft_get_count(c); i < count; i++) graft_c_get(c, t->item, (char *)place + i * graft_c_size(t->item));
    return true;
}

static bool get_result(graft_call *c, const graft_type *t, void *place) {
    if (place) return graft_c_get(c, t, place);
    bool done = (place = calloc(1, graft_c_size(t))) && graft_c_get(c, t, place);
    graft_c_free(t, place);
    free(place);
    return done;
}

static int get_results(calling *g, void *const *results) {
    const graft_function *f = g->function;
    bool done = true;
    if (f->talks && graft_steps(f) && !graft_get8(&g->call)) return GRAFT_END;
    for (uint32_t i = 0; done && i < f->result_count; i++) done = get_result(&g->call, f->results[i].type, results[i]);
    for (uint32_t i = 0; done && f->changes && i < f->parameter_count; i++)
        if (f->parameters[i].changeable && graft_get8(&g->call)) done = take_change(&g->call, f->parameters[i].type, place_for_change(g, i, results));
    if (done) return GRAFT_OK;
    for (uint32_t i = 0; i < f->result_count; i++) graft_c_free(f->results[i].type, results[i]);
    graft_discard(&g->call);
    return out_of_memory(f);
}

static int put_arguments(calling *g, void *const *results, graft_trial *trial) {
    const graft_function *f = g->function;
    if (f->context) graft_put_timeout(&g->call, g->context && g->context->timeout != 0 ? g->context->timeout : INFINITY);
    for (uint32_t i = 0; i < f->parameter_count; i++) {
        const graft_field *p = &f->parameters[i];
        if (p->changeable) graft_put8(&g->call, place_for_change(g, i, results) != NULL);
        if (g->arguments[i] ? graft_c_put(&g->call, p->type, g->arguments[i]) : graft_problem(&g->call, "it is NULL")) continue;
        if (trial && graft_trial_unfit(trial, "argument %s%s: %s", p->name, g->call.place, g->call.problem)) return GRAFT_LEFT_TO_LEGACY;
        return complain(g, "argument", p->name);
    }
    return !trial || graft_trial_sends(trial, &g->call) ? GRAFT_OK : GRAFT_LEFT_TO_LEGACY;
}

static void zero_results(const graft_function *f, void *const *results) {
    for (uint32_t i = 0; i < f->result_count; i++)
        if (results[i]) memset(results[i], 0, graft_c_size(f->results[i].type));
    const graft_field *self = f->parameters;
    if (f->method && self->changeable && !in_place(self->type) && results[f->result_count]) memset(results[f->result_count], 0, graft_c_size(self->type));
}

int graft_c_try(uint32_t function, const graft_context *context, const void *const *arguments, void *const *results, graft_trial *trial) {
    calling g;
    const graft_function *f = g.function = &graft_functions[function];
    g.context = context;
    g.arguments = arguments;
    g.values = NULL;
    graft_begin(&g.call, function);
    int status = put_arguments(&g, results, trial);
    if (status == GRAFT_OK) graft_exchange(&g.call);
    if (status == GRAFT_OK && f->talks) {
        g.host = (graft_host){exchange, call_back, look_up};
        if (!graft_attend(&g.call, &g.host)) status = g.raised;
        forget_callback(&g);
    }
    if (status == GRAFT_OK && trial && !graft_trial_answered(trial, &g.call)) status = GRAFT_LEFT_TO_LEGACY;
    if (status != GRAFT_LEFT_TO_LEGACY) zero_results(f, results); /* only now, since a result may be where an argument is */
    if (status == GRAFT_OK) status = g.call.frame.status == GRAFT_DONE ? get_results(&g, results) : fail(f, &g.call);
    graft_end(&g.call);
    return status;
}
