/* A call from Perl of a function that takes and returns only numbers. */
#include "glue.h"
#include "numbers.h"

static inline bool take_number(const graft_type *t, SV *value, graft_number *n) {
    if (SvGMAGICAL(value)) return false;
    if (t->kind == GRAFT_FLOAT && t->bits == 64 && SvNIOK(value)) {
        n->real = SvNOK(value) ? (double)SvNVX(value) : SvIsUV(value) ? (double)SvUVX(value) : (double)SvIVX(value);
        return true;
    }
    if (!SvIOK(value) || SvIsUV(value)) return false;
    n->integer = SvIVX(value);
    return t->kind == GRAFT_BOOL ? !SvPOK(value) : graft_fits(t, n->integer);
}

static SV *give_number(pTHX_ const graft_type *t, graft_number n) {
    if (t->kind == GRAFT_BOOL) return boolSV(n.natural);
    return sv_2mortal(t->kind == GRAFT_INT ? newSViv(n.integer) : t->kind == GRAFT_UINT ? newSVuv(n.natural) : newSVnv(n.real));
}

static void __attribute__((noinline, noreturn)) fail(pTHX_ const graft_function *f, const graft_numbers *n, SV *raises) {
    graft_call c;
    graft_fetch_failure(&c, n);
    raise_failure(aTHX_ f, &c, raises);
}

static inline __attribute__((always_inline)) bool call(pTHX_ const graft_function *f, SV *raises) {
    graft_entry enter = graft_numbers_entry();
    graft_numbers n;
    SV **arguments = PL_stack_base + TOPMARK + 1;
    bool plain = enter && PL_stack_sp + 1 - arguments == f->parameter_count;
    for (uint32_t i = 0; plain && i < f->parameter_count; i++) plain = take_number(f->parameters[i].type, arguments[i], &n.values[i]);
    if (!plain) return false;
    (void)POPMARK;
    PL_stack_sp = arguments - 1;
    WHILE_IN_GO(graft_enter_numbers(enter, f->index, &n));
    if (GRAFT_RARELY(!n.done)) fail(aTHX_ f, &n, raises);
    dSP;
    for (uint32_t i = 0; i < f->result_count && (i == 0 || GIMME_V != G_SCALAR); i++) XPUSHs(give_number(aTHX_ f->results[i].type, n.values[i]));
    PUTBACK;
    return true;
}

bool try_numbers(pTHX_ const graft_function *f, SV *raises) { return call(aTHX_ f, raises); }

XS(call_with_numbers) {
    if (!call(aTHX_ CvXSUBANY(cv).any_ptr, NULL)) call_go(aTHX_ cv);
}
