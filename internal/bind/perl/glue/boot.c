/* Defines the binding's subs when Perl loads it. */
#include "glue.h"

XS_INTERNAL(mode) {
    dXSARGS;
    if (items) croak_xs_usage(cv, "");
    EXTEND(SP, 1);
    XSRETURN_PV(graft_mode());
}

XS_INTERNAL(set_mode) {
    dXSARGS;
    if (items != 1) croak_xs_usage(cv, "$mode");
    const char *problem = graft_set_mode(SvPV_nolen(ST(0)));
    if (problem) croak("%s", problem);
    XSRETURN_EMPTY;
}

XS_INTERNAL(live_handles) {
    dXSARGS;
    if (items) croak_xs_usage(cv, "");
    EXTEND(SP, 1);
    XSRETURN_IV(graft_live_handles());
}

/* Starts Go without calling any of its functions, for the tarball's test. */
XS_INTERNAL(start) {
    dXSARGS;
    graft_call c;
    if (items) croak_xs_usage(cv, "");
    graft_begin(&c, GRAFT_OP_COUNT);
    graft_exchange(&c);
    SV *problem = c.frame.status == GRAFT_DONE ? NULL : sv_2mortal(get_text(aTHX_ &c));
    graft_end(&c);
    if (problem) croak_sv(problem);
    XSRETURN_EMPTY;
}

XS_INTERNAL(run_signal_handlers) {
    dXSARGS;
    if (items) croak_xs_usage(cv, "");
    PERL_ASYNC_CHECK();
    XSRETURN_EMPTY;
}

static XSUBADDR_t body_of(const graft_function *f) {
    return f->constructs ? construct : strEQ(strchr(f->name, ':'), "::new") ? call_new : f->numeric ? call_with_numbers : call_go;
}

XS_EXTERNAL(GRAFT_BOOT) {
    dXSBOOTARGSAPIVERCHK;
    PERL_UNUSED_VAR(items);
    graft_import();
    for (const graft_function *f = graft_functions; f < graft_functions + graft_function_count; f++)
        if (!graft_steps(f)) CvXSUBANY(newXS(f->name, body_of(f), __FILE__)).any_ptr = (void *)f;
    newXS(GRAFT_PACKAGE "::Iterator::next", step_iterator, __FILE__);
    newXS(GRAFT_PACKAGE "::mode", mode, __FILE__);
    newXS(GRAFT_PACKAGE "::set_mode", set_mode, __FILE__);
    newXS(GRAFT_PACKAGE "::live_handles", live_handles, __FILE__);
    newXS(GRAFT_PACKAGE "::wrap", wrap, __FILE__);
    newXS(GRAFT_PACKAGE "::start", start, __FILE__);
    newXS(GRAFT_PACKAGE "::run_signal_handlers", run_signal_handlers, __FILE__);
    newCONSTSUB(gv_stashpv(GRAFT_PACKAGE, GV_ADD), "fingerprint", newSVpv(graft_fingerprint, 0));
    Perl_xs_boot_epilog(aTHX_ ax);
}
