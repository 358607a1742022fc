/* A call from Perl: its arguments, the talk if there is one, and its results or exception. */
#include "glue.h"

#include <math.h>

/* POSIX::sigaction's handlers run at once, and one that dies would jump over Go's frames. While Perl is in Go they wait for
 * the next statement, as those of %SIG always do. */
bool defer_signal(int number, void (*handler)(void)) {
    dTHXa(PL_curinterp);
    bool immediate = handler == (void (*)(void))PL_sighandlerp;
#ifdef PL_sighandler1p
    immediate |= handler == (void (*)(void))PL_sighandler1p || handler == (void (*)(void))PL_sighandler3p;
#endif
    immediate |= handler == (void (*)(void))PL_csighandlerp; /* which dies by itself when 120 signals are waiting */
    if (!immediate || !PL_psig_pend) return false;
    PL_psig_pend[number]++;
    PL_sig_pending = 1;
    return true;
}

static void exchange(graft_host *host, graft_call *c) {
    dTHX;
    PERL_UNUSED_ARG(host);
    WHILE_IN_GO(graft_exchange(c));
}

static SV *complaint(pTHX_ calling *g, const char *what, const char *name) {
    return sv_mortalcopy(mess("%s: %s %s%s: %s", g->function->name, what, name, g->call.place, g->call.problem));
}

static void keep_exception(pTHX_ calling *g, SV *exception) {
    SvREFCNT_dec(g->raised);
    g->raised = newSVsv(exception);
    graft_problem(&g->call, "%s", SvPVutf8_nolen(sv_mortalcopy(exception)));
}

/* Calls a sub on a stack of its own, so that `last` cannot leave it. Returns its results, or NULL if it died. */
static AV *try_sub(pTHX_ calling *g, SV *sub, AV *arguments, I32 context) {
    dSP;
    ENTER;
    save_scalar(PL_errgv);
    PUSHSTACKi(PERLSI_MAGIC);
    PUSHMARK(SP);
    for (SSize_t i = 0; arguments && i <= AvFILLp(arguments); i++) XPUSHs(AvARRAY(arguments)[i]);
    PUTBACK;
    I32 count = call_sv(sub, context | G_EVAL);
    SPAGAIN;
    SP -= count;
    AV *results = (AV *)sv_2mortal((SV *)av_make(count, SP + 1));
    PUTBACK;
    POPSTACK;
    bool died = SvROK(ERRSV) || SvTRUE(ERRSV);
    if (died) keep_exception(aTHX_ g, ERRSV);
    LEAVE;
    return died ? NULL : results;
}

static bool put_results(pTHX_ calling *g, const graft_function *f, AV *results) {
    if (f->result_count && AvFILLp(results) + 1 != (SSize_t)f->result_count)
        return graft_problem(&g->call, "expected %u values, not %ld", f->result_count, (long)AvFILLp(results) + 1);
    for (uint32_t i = 0; i < f->result_count; i++)
        if (!put_value(aTHX_ g, f->results[i].type, AvARRAY(results)[i])) return false;
    return !g->kept || still_as_put(aTHX_ g);
}

static bool call_back(graft_host *host, graft_call *c, uint32_t parameter) {
    dTHX;
    calling *g = (calling *)host;
    const graft_field *p = &g->function->parameters[parameter];
    const graft_function *f = p->type->function;
    FREETMPS; /* those of the last callback, whose results have been sent */
    if (g->kept) av_clear(g->kept);
    AV *arguments = (AV *)sv_2mortal((SV *)newAV());
    for (uint32_t i = 0; i < f->parameter_count; i++) {
        const graft_type *t = f->parameters[i].type;
        bool spread = f->variadic && i == f->parameter_count - 1;
        for (uint32_t left = spread ? graft_get_count(c) : 1; left > 0; left--) av_push(arguments, get_value(aTHX_ c, spread ? t->item : t));
    }
    graft_answer(c);
    AV *results = try_sub(aTHX_ g, AvARRAY(g->arguments)[parameter], arguments, f->result_count > 1 ? G_LIST : f->result_count ? G_SCALAR : G_VOID);
    if (!results) return false;
    if (put_results(aTHX_ g, f, results)) return true;
    keep_exception(aTHX_ g, complaint(aTHX_ g, "the result of", p->name));
    return false;
}

static enum graft_news look_up(graft_host *host) {
    dTHX;
    if (!PL_sig_pending) return GRAFT_NO_NEWS;
    SV *handlers = (SV *)get_cv(GRAFT_PACKAGE "::run_signal_handlers", GV_ADD);
    return try_sub(aTHX_ (calling *)host, handlers, NULL, G_VOID) ? GRAFT_NO_NEWS : GRAFT_INTERRUPTED;
}

static void attend(pTHX_ calling *g) {
    g->host = (graft_host){exchange, call_back, look_up};
    ENTER;
    SAVETMPS;
    bool answered = graft_attend(&g->call, &g->host);
    FREETMPS;
    LEAVE;
    if (!answered) croak_sv(sv_mortalcopy(g->raised));
}

void raise_failure(pTHX_ const graft_function *f, graft_call *c, SV *raises) {
    dSP;
    SV *text = sv_2mortal(get_text(aTHX_ c));
    uint32_t status = c->frame.status, at = status == GRAFT_REFUSED ? graft_get32(c) : 0;
    if (status == GRAFT_REFUSED) {
        graft_end(c);
        croak("%s: argument %s: %" SVf, f->name, at < f->parameter_count ? f->parameters[at].name : "?", SVfARG(text));
    }
    PUSHMARK(SP);
    XPUSHs(sv_mortalcopy(mess("%s", "")));
    XPUSHs(text);
    mXPUSHs(status == GRAFT_BROKEN ? newSVpv(f->name, 0) : get_text(aTHX_ c));
    size_t cursor = 0;
    for (const graft_error_class *e; status == GRAFT_FAILED && (e = graft_get_match(c, &cursor));) {
        mXPUSHs(newSVpv(e->name, 0));
        mXPUSHs(get_hash(aTHX_ c, e->type));
    }
    PUTBACK;
    graft_end(c);
    call_pv(status == GRAFT_FAILED ? GRAFT_PACKAGE "::go_error" : status == GRAFT_PANICKED ? GRAFT_PACKAGE "::go_panic" : GRAFT_PACKAGE "::binding_error", G_SCALAR);
    SPAGAIN;
    if (raises && status == GRAFT_FAILED) {
        PUSHMARK(SP - 1);
        XPUSHs(raises);
        PUTBACK;
        call_pv(GRAFT_PACKAGE "::as_legacy_would", G_SCALAR);
    }
    croak_sv(*PL_stack_sp--);
}

static void __attribute__((noreturn, noinline)) usage(pTHX_ const graft_function *f) {
    SV *list = sv_2mortal(newSVpvs(""));
    for (uint32_t i = 0; i < f->parameter_count; i++)
        sv_catpvf(list, "%s%c%s", i ? ", " : "", f->variadic && i == f->parameter_count - 1 ? '@' : '$', f->parameters[i].name);
    croak("Usage: %s(%" SVf ")", f->name, SVfARG(list));
}

static void put_timeout(pTHX_ calling *g) {
    const char *name = g->function->name;
    SV *variable = sv_2mortal(newSVpvf("%.*s::TIMEOUT", (int)strcspn(name, ":"), name)), *timeout = get_sv(SvPVX(variable), 0);
    if (timeout && SvOK(timeout) && (!looks_like_number(timeout) || Perl_isnan(SvNV(timeout)))) croak("$%" SVf " must be a number of seconds", SVfARG(variable));
    graft_put_timeout(&g->call, timeout && SvOK(timeout) ? (double)SvNV(timeout) : INFINITY);
}

static bool wants_changes(pTHX_ const graft_type *t, SV *argument) {
    if (!SvROK(argument) || SvREADONLY(SvRV(argument))) return false;
    return (t->kind == GRAFT_POINTER ? t->item : t)->kind != GRAFT_BYTES || !stands_for_scalar(aTHX_ argument);
}

/* Returns NULL, or the name of the argument that does not fit. */
static const char *put_arguments(pTHX_ calling *g, I32 ax, I32 count) {
    const graft_function *f = g->function;
    if (f->context) put_timeout(aTHX_ g);
    for (uint32_t i = 0; i < f->parameter_count; i++) {
        const graft_field *p = &f->parameters[i];
        bool spread = f->variadic && i == f->parameter_count - 1;
        if (p->changeable) graft_put8(&g->call, wants_changes(aTHX_ p->type, ST(i)));
        if (!(spread ? put_items(aTHX_ g, p->type, ax + (I32)i, ax + count) : put_value(aTHX_ g, p->type, ST(i)))) return p->name;
        if (f->talks || f->changes) av_push(g->arguments, spread ? newSV(0) : SvROK(ST(i)) ? newRV_inc(SvRV(ST(i))) : newSV(0));
    }
    return g->kept && !still_as_put(aTHX_ g) ? "list" : NULL;
}

static void take_changes(pTHX_ calling *g) {
    for (uint32_t i = 0; i < g->function->parameter_count; i++) {
        const graft_field *p = &g->function->parameters[i];
        if (!p->changeable || !graft_get8(&g->call)) continue;
        dSP;
        PUSHMARK(SP);
        XPUSHs(AvARRAY(g->arguments)[i]);
        mXPUSHs(get_value(aTHX_ &g->call, p->type));
        XPUSHs(boolSV(p->type->kind == GRAFT_POINTER && p->type->item->kind == GRAFT_STRUCT));
        PUTBACK;
        call_pv(GRAFT_PACKAGE "::update", G_VOID | G_DISCARD);
    }
}

static void finish(pTHX_ void *address) {
    calling *g = address;
    graft_end(&g->call);
    SvREFCNT_dec(g->arguments);
    SvREFCNT_dec(g->kept);
    SvREFCNT_dec(g->raised);
}

void begin_calling(pTHX_ calling *g, const graft_function *f, enum graft_fit fit) {
    g->function = f;
    g->arguments = f->talks || f->changes ? newAV() : NULL;
    g->kept = NULL;
    g->raised = NULL;
    g->fit = fit;
    g->class = NULL;
    graft_begin(&g->call, f->index);
    ENTER;
    SAVEDESTRUCTOR_X(finish, g);
}

static bool get_reply(pTHX_ calling *g, I32 ax, I32 count, cutting *k) {
    const graft_function *f = g->function;
    I32 fixed = (I32)f->parameter_count - f->variadic;
    if (f->variadic ? count < fixed : count != fixed) {
        if (k && graft_trial_unfit(&k->trial, "%d arguments, where Go has %u; see `arguments`", (int)count, f->parameter_count)) return false;
        usage(aTHX_ f);
    }
    const char *unfit = put_arguments(aTHX_ g, ax, count);
    if (unfit && k && graft_trial_unfit(&k->trial, "argument %s%s: %s", unfit, g->call.place, g->call.problem)) return false;
    if (unfit) croak_sv(complaint(aTHX_ g, "argument", unfit));
    if (k && !graft_trial_sends(&k->trial, &g->call)) return false;
    WHILE_IN_GO(graft_exchange(&g->call));
    if (f->talks) attend(aTHX_ g);
    return !k || graft_trial_answered(&k->trial, &g->call);
}

bool call_function(pTHX_ const graft_function *f, I32 ax, I32 count, cutting *k) {
    calling g;
    begin_calling(aTHX_ &g, f, k ? FIT_LOOSELY : FIT_USUALLY);
    PL_stack_sp = PL_stack_base + ax + count - 1;
    if (!get_reply(aTHX_ &g, ax, count, k)) {
        LEAVE;
        return false;
    }
    if (g.call.frame.status != GRAFT_DONE) raise_failure(aTHX_ f, &g.call, k ? k->raises : NULL);

    uint32_t results = f->talks && graft_steps(f) && !graft_get8(&g.call) ? 0 : f->result_count;
    SV **sp = PL_stack_base + ax - 1;
    EXTEND(SP, (SSize_t)results);
    for (uint32_t i = 0; i < results; i++) mPUSHs(get_value(aTHX_ &g.call, f->results[i].type));
    if (results > 1 && GIMME_V == G_SCALAR) SP -= results - 1; /* the first, as in `my $value = lookup($key)` */
    PUTBACK;
    if (f->changes) take_changes(aTHX_ &g);
    LEAVE;
    return true;
}

XS(call_go) {
    dXSARGS;
    call_function(aTHX_ CvXSUBANY(cv).any_ptr, ax, items, NULL);
}

/* A package's New may be called with an arrow, as Perl's constructors are. */
XS(call_new) {
    dXSARGS;
    const graft_function *f = CvXSUBANY(cv).any_ptr;
    size_t length = strcspn(f->name, ":");
    if (items > (I32)f->parameter_count - f->variadic && SvPOK(ST(0)) && SvCUR(ST(0)) == length && !memcmp(SvPVX(ST(0)), f->name, length)) {
        items--;
        Move(&ST(1), &ST(0), items, SV *);
    }
    call_function(aTHX_ f, ax, items, NULL);
}

XS(construct) {
    dXSARGS;
    if (items != 1) croak_xs_usage(cv, "$class");
    call_function(aTHX_ CvXSUBANY(cv).any_ptr, ax, 0, NULL);
}

XS(step_iterator) {
    dXSARGS;
    const cell *c = items == 1 ? cell_of(aTHX_ ST(0)) : NULL;
    if (!c || c->type->kind != GRAFT_ITERATOR) croak_xs_usage(cv, "$iterator");
    call_function(aTHX_ c->type->function, ax, items, NULL);
}
