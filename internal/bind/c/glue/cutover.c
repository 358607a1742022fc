/* A call from C of a function that is being cut over. */
#include "glue.h"

#include <stdlib.h>

typedef struct {
    graft_trial trial;
    const graft_c_legacy *legacy;
    const graft_context *context;
    const void *const *arguments;
} cutting;

static int run_legacy(cutting *k, void *const *results) {
    const graft_function *f = k->trial.cut->function;
    graft_trial_before_legacy(&k->trial);
    int status = k->legacy->invoke(k->legacy->function, k->context, k->arguments, results);
    graft_trial_after_legacy(&k->trial);
    if (status != GRAFT_OK) {
        graft_trial_legacy_raised(&k->trial, NULL, (graft_span){"", 0}, "");
        return status;
    }
    graft_call c;
    bool fits = true, seen = k->trial.compared && k->trial.view == GRAFT_VIEW_ALL;
    graft_begin(&c, GRAFT_OP_CHECK);
    for (uint32_t i = 0; seen && fits && i < f->result_count; i++) fits = graft_c_put(&c, f->results[i].type, results[i]);
    graft_trial_legacy_returned(&k->trial, &c, fits);
    graft_end(&c);
    return status;
}

/* Legacy's results go to places of their own, and are freed as Go's would be. */
static void sample(graft_trial *trial) {
    const graft_function *f = trial->cut->function;
    void *results[f->result_count + 1];
    for (uint32_t i = 0; i < f->result_count; i++) trial->compared &= (results[i] = calloc(1, graft_c_size(f->results[i].type))) != NULL;
    bool returned = trial->compared && run_legacy((cutting *)trial, results) == GRAFT_OK;
    for (uint32_t i = 0; i < f->result_count; i++) {
        if (returned) graft_c_free(f->results[i].type, results[i]);
        free(results[i]);
    }
}

static int __attribute__((noinline))
move(cutting *k, graft_cut *cut, enum graft_stage stage, graft_string key, void *const *results) {
    const graft_function *f = cut->function;
    enum graft_view view = GRAFT_VIEW_ALL;
    for (uint32_t i = 0; i < f->result_count; i++)
        if (!results[i]) view = GRAFT_VIEW_NONE;
    k->trial.sample = sample;
    graft_trial_begin(&k->trial, cut, stage, key.data, key.length, view);
    int status = k->trial.go_answers || k->trial.compared ? graft_c_try(f->index, k->context, k->arguments, results, &k->trial) : GRAFT_LEFT_TO_LEGACY;
    if (status == GRAFT_LEFT_TO_LEGACY) {
        status = run_legacy(k, results);
        const char *differences = graft_trial_report(&k->trial);
        for (uint32_t i = 0; differences && status == GRAFT_OK && i < f->result_count; i++) graft_c_free(f->results[i].type, results[i]);
        if (differences) status = graft_c_fail(GRAFT_MISMATCH, NULL, "%s", differences);
    }
    graft_trial_end(&k->trial);
    return status;
}

int graft_c_cutover(graft_cutover *over, graft_string key, const graft_c_legacy *legacy, uint32_t function, const graft_context *context,
                    const void *const *arguments, void *const *results) {
    const graft_function *f = &graft_functions[function];
    const char *problem = "a graft_cutover serves one function";
    graft_cut *cut = __atomic_load_n(&over->opened, __ATOMIC_ACQUIRE);
    if (GRAFT_RARELY(!cut)) {
        cut = graft_cut_open(over->migration ? over->migration : "", f, over->effect != GRAFT_EFFECT_NONE, &problem);
        __atomic_store_n(&over->opened, cut, __ATOMIC_RELEASE);
    }
    if (GRAFT_RARELY(!cut || cut->function != f)) return graft_c_fail(GRAFT_BAD_ARGUMENT, NULL, "%s_cutover: %s", f->name, problem);
    enum graft_stage stage = graft_stage_of(cut);
    if (stage == GRAFT_AT_LEGACY) return legacy->invoke(legacy->function, context, arguments, results);
    cutting k;
    k.legacy = legacy;
    k.context = context;
    k.arguments = arguments;
    return move(&k, cut, stage, key, results);
}
