/* The sub that `cutover` returns. It is an XSUB and catches nothing of legacy's, so legacy sees its real caller, context and
 * @_, and its exceptions pass through as they are. */
#include "glue.h"

/* The settings are an array that `cutover` in Graft.pm makes. As magic of the sub, they are cloned with it. */
enum { LEGACY, KEY, ARGUMENTS, SHAPE, RAISES, RAISES_TEXT };
static const MGVTBL settings_magic;

static SV *setting(const cutting *k, int which) { return SvOK(k->settings[which]) ? k->settings[which] : NULL; }

static bool shape_is(const cutting *k, const char *name) { return setting(k, SHAPE) && strEQ(SvPVX(k->settings[SHAPE]), name); }

/* Pushes a mark and the caller's arguments once more. */
static void push_arguments(pTHX_ const cutting *k) {
    dSP;
    PUSHMARK(SP);
    EXTEND(SP, k->count);
    for (I32 i = 0; i < k->count; i++) PUSHs(PL_stack_base[k->ax + i]);
    PUTBACK;
}

/* Calls a sub on the caller's arguments, and leaves its results on the stack. If it dies they are none, and *died is set. */
static I32 call_quietly(pTHX_ const cutting *k, SV *sub, I32 context, SV **died) {
    ENTER;
    save_scalar(PL_errgv);
    SAVESPTR(PL_diehook);
    PL_diehook = NULL;
    push_arguments(aTHX_ k);
    I32 count = call_sv(sub, context | G_EVAL);
    if ((*died = SvROK(ERRSV) || SvTRUE(ERRSV) ? sv_mortalcopy(ERRSV) : NULL)) PL_stack_sp -= count, count = 0;
    LEAVE;
    return count;
}

static void note_exception(pTHX_ cutting *k, SV *exception) {
    SV *type = &PL_sv_no, *message = &PL_sv_no;
    if (k->trial.compared) {
        dSP;
        PUSHSTACKi(PERLSI_DESTROY);
        PUSHMARK(SP);
        mXPUSHs(newSVsv(exception));
        PUTBACK;
        call_pv(GRAFT_PACKAGE "::describe", G_LIST);
        SPAGAIN;
        message = POPs;
        type = POPs;
        PUTBACK;
        POPSTACK;
    }
    graft_span text;
    text.data = SvPV(message, text.length);
    graft_trial_legacy_raised(&k->trial, SvPV_nolen(type), text, SvPV_nolen(k->settings[RAISES_TEXT]));
}

/* Returns the one value that a flat list stands for, or NULL. */
static SV *gather(pTHX_ const cutting *k, I32 first, I32 count) {
    if (shape_is(k, "list")) return sv_2mortal(newRV_noinc((SV *)av_make(count, PL_stack_base + first)));
    if (count % 2) return NULL;
    HV *hash = newHV();
    SV *reference = sv_2mortal(newRV_noinc((SV *)hash));
    for (I32 i = first; i < first + count; i += 2) (void)hv_store_ent(hash, PL_stack_base[i], newSVsv(PL_stack_base[i + 1]), 0);
    return reference;
}

static bool put_legacy(pTHX_ const cutting *k, calling *g, I32 first, I32 count) {
    const graft_function *f = g->function;
    if (!f->result_count) return !count || (count == 1 && !SvOK(PL_stack_base[first])) || graft_problem(&g->call, "a value, where Go has none");
    if (k->trial.view == GRAFT_VIEW_COUNT) return put_value(aTHX_ g, &graft_any_types[GRAFT_ANY_INT], PL_stack_base[first]);
    if (shape_is(k, "list") || shape_is(k, "hash")) {
        SV *gathered = gather(aTHX_ k, first, count);
        return gathered ? put_value(aTHX_ g, f->results[0].type, gathered) : graft_problem(&g->call, "an odd number of values");
    }
    I32 wanted = k->trial.view == GRAFT_VIEW_FIRST ? 1 : (I32)f->result_count;
    if (count != wanted) return graft_problem(&g->call, "%d values, where Go has %d; see `shape`", (int)count, (int)wanted);
    g->class = setting(k, SHAPE) ? SvPVX(k->settings[SHAPE]) : NULL;
    for (I32 i = 0; i < count; i++)
        if (!put_value(aTHX_ g, f->results[i].type, PL_stack_base[first + i])) return false;
    return true;
}

/* Legacy's results are the top of the stack, and stay there. */
static void note_results(pTHX_ cutting *k, I32 count) {
    if (!k->trial.compared || k->trial.view == GRAFT_VIEW_NONE) {
        graft_trial_legacy_returned(&k->trial, NULL, true);
        return;
    }
    calling g;
    begin_calling(aTHX_ &g, k->trial.cut->function, FIT_EXACTLY);
    bool fits = put_legacy(aTHX_ k, &g, (I32)(PL_stack_sp - PL_stack_base) - count + 1, count) && (!g.kept || still_as_put(aTHX_ &g));
    graft_trial_legacy_returned(&k->trial, &g.call, fits);
    LEAVE;
}

static void sample(graft_trial *trial) {
    dTHX;
    cutting *k = (cutting *)trial;
    SV *died;
    graft_trial_before_legacy(trial);
    I32 count = call_quietly(aTHX_ k, k->settings[LEGACY], k->context, &died);
    graft_trial_after_legacy(trial);
    if (died) note_exception(aTHX_ k, died);
    else note_results(aTHX_ k, count);
    PL_stack_sp -= count;
}

static void finish(pTHX_ void *address) {
    cutting *k = address;
    PERL_UNUSED_CONTEXT;
    if (!k->in_legacy) graft_trial_end(&k->trial);
}

/* An exception is noted on its way to the caller's eval, when Perl has unwound to that and set $@. It is never caught. */
static I32 call_openly(pTHX_ cutting *k) {
    enum { DIED = 3 };
    volatile I32 count = 0;
    int jumped;
    dJMPENV;
    push_arguments(aTHX_ k);
    k->in_legacy = true;
    JMPENV_PUSH(jumped);
    if (!jumped) count = call_sv(k->settings[LEGACY], k->context);
    JMPENV_POP;
    k->in_legacy = false;
    if (!jumped) return count;
    if (jumped == DIED) {
        OP *next = PL_restartop;
        JMPENV *catcher = PL_restartjmpenv;
        graft_trial_after_legacy(&k->trial);
        ENTER; /* or what a call saves would be restored by the caller's next statement */
        note_exception(aTHX_ k, ERRSV);
        LEAVE;
        graft_trial_report(&k->trial);
        PL_restartop = next;
        PL_restartjmpenv = catcher;
    }
    graft_trial_end(&k->trial);
    JMPENV_JUMP(jumped);
}

static I32 ask_legacy(pTHX_ cutting *k) {
    bool checking = k->trial.stage == GRAFT_CHECKING; /* which may have to throw another exception in place of legacy's */
    SV *died = NULL;
    I32 count;
    graft_trial_before_legacy(&k->trial);
    if (checking) {
        count = call_quietly(aTHX_ k, k->settings[LEGACY], k->context, &died);
    } else {
        count = call_openly(aTHX_ k);
    }
    graft_trial_after_legacy(&k->trial);
    if (died) note_exception(aTHX_ k, died);
    else note_results(aTHX_ k, count);
    const char *differences = graft_trial_report(&k->trial);
    if (differences) croak("%s", differences);
    if (died) croak_sv(died);
    return count;
}

/* Gives Go's results, which are the top of the stack, the shape that callers expect. Returns how many there then are. */
static I32 reshape(pTHX_ const cutting *k, I32 count) {
    if (!setting(k, SHAPE) || !count) return count;
    dSP;
    PUSHMARK(SP - count);
    XPUSHs(k->settings[SHAPE]);
    PUTBACK;
    return call_pv(GRAFT_PACKAGE "::reshape", k->context);
}

/* Returns the number of results on top of the stack, or -1 if legacy is to answer. */
static I32 ask_go(pTHX_ cutting *k) {
    I32 base = (I32)(PL_stack_sp - PL_stack_base), count = k->count;
    SV *died = NULL;
    if (setting(k, ARGUMENTS)) {
        count = call_quietly(aTHX_ k, k->settings[ARGUMENTS], G_LIST, &died);
    } else {
        push_arguments(aTHX_ k);
        (void)POPMARK;
    }
    if (died && !graft_trial_unfit(&k->trial, "`arguments` died: %s", SvPV_nolen(died))) croak_sv(died);
    k->raises = k->settings[RAISES];
    if (!died && call_function(aTHX_ k->trial.cut->function, base + 1, count, k)) return reshape(aTHX_ k, (I32)(PL_stack_sp - PL_stack_base) - base);
    PL_stack_sp = PL_stack_base + base;
    return -1;
}

static enum graft_view view_of(const cutting *k) {
    if (k->context == G_VOID) return GRAFT_VIEW_NONE;
    if (k->context == G_LIST) return GRAFT_VIEW_ALL;
    return shape_is(k, "list") ? GRAFT_VIEW_COUNT : GRAFT_VIEW_FIRST;
}

/* A key that dies is no key. Its bytes are taken as Perl stores them, so a header gives the gateway's key, decoded or not. */
static graft_span key_of(pTHX_ const cutting *k) {
    graft_span key = {"", 0};
    SV *died;
    if (!setting(k, KEY) || !call_quietly(aTHX_ k, k->settings[KEY], G_SCALAR, &died)) return key;
    SV *value = *PL_stack_sp--;
    if (SvOK(value)) key.data = SvPV(value, key.length);
    return key;
}

static void __attribute__((noinline)) move(pTHX_ graft_cut *cut, enum graft_stage stage, SV **settings, I32 ax, I32 items) {
    cutting k;
    k.settings = settings;
    k.ax = ax;
    k.count = items;
    k.context = GIMME_V;
    k.in_legacy = false;
    k.trial.sample = sample;
    graft_span key = stage == GRAFT_AT_DONE ? (graft_span){"", 0} : key_of(aTHX_ &k);
    graft_trial_begin(&k.trial, cut, stage, key.data, key.length, view_of(&k));
    ENTER;
    SAVEDESTRUCTOR_X(finish, &k);
    I32 count = k.trial.go_answers || k.trial.compared ? ask_go(aTHX_ &k) : -1;
    if (count < 0) count = ask_legacy(aTHX_ &k);
    Move(PL_stack_sp - count + 1, PL_stack_base + ax, count, SV *);
    PL_stack_sp = PL_stack_base + ax + count - 1;
    LEAVE;
}

static void __attribute__((noinline)) leave_to_go(pTHX_ graft_cut *cut, SV **settings, I32 ax, I32 items) {
    cutting k;
    k.raises = settings[RAISES];
    graft_trial_at_done(&k.trial, cut);
    call_function(aTHX_ cut->function, ax, items, &k);
}

XS_INTERNAL(cut_over) {
    graft_cut *cut = CvXSUBANY(cv).any_ptr;
    const MAGIC *magic = SvMAGIC(cv);
    while (magic->mg_virtual != &settings_magic) magic = magic->mg_moremagic;
    SV **settings = AvARRAY((AV *)magic->mg_obj);
    enum graft_stage stage = graft_stage_of(cut);
    if (stage == GRAFT_AT_LEGACY) { /* the mark and the arguments are already as it needs them */
        call_sv(settings[LEGACY], GIMME_V);
        return;
    }
    bool direct = stage == GRAFT_AT_DONE && !SvOK(settings[ARGUMENTS]) && !SvOK(settings[SHAPE]);
    if (direct && cut->function->numeric && try_numbers(aTHX_ cut->function, settings[RAISES])) return;
    dXSARGS;
    if (direct) leave_to_go(aTHX_ cut, settings, ax, items);
    else move(aTHX_ cut, stage, settings, ax, items);
}

/* wrap($migration, $go, $writes, @settings) */
XS(wrap) {
    dXSARGS;
    const graft_function *f = graft_functions;
    const char *problem, *name = items == 4 + RAISES_TEXT ? SvPV_nolen(ST(1)) : "";
    while (f < graft_functions + graft_function_count && strNE(f->name, name)) f++;
    if (f == graft_functions + graft_function_count) XSRETURN_PV("`go` must name a function of this module");
    graft_cut *cut = graft_cut_open(SvPV_nolen(ST(0)), f, SvTRUE(ST(2)), &problem);
    if (!cut) XSRETURN_PV(problem);
    cutting k = {.settings = &ST(3)};
    enum graft_kind kind = f->result_count == 1 ? f->results[0].type->kind : GRAFT_BOOL;
    if (shape_is(&k, "list") ? kind != GRAFT_LIST : setting(&k, SHAPE) && kind != GRAFT_STRUCT && kind != GRAFT_MAP && kind != GRAFT_POINTER)
        XSRETURN_PV("`shape` needs a Go function whose one result is a slice for 'list', and otherwise a struct or a map");
    CV *sub = newXS(NULL, cut_over, __FILE__);
    CvXSUBANY(sub).any_ptr = cut;
    sv_magicext((SV *)sub, sv_2mortal((SV *)av_make(items - 3, &ST(3))), PERL_MAGIC_ext, &settings_magic, NULL, 0);
    ST(0) = sv_2mortal(newRV_noinc((SV *)sub));
    XSRETURN(1);
}
