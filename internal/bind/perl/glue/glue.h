/* The Perl glue. Any of its steps that touches a Perl value may die, so all that a call holds is on Perl's save stack. */
#ifndef GRAFT_GLUE_H
#define GRAFT_GLUE_H

#define PERL_NO_GET_CONTEXT
#include "EXTERN.h"
#include "perl.h"
#include "XSUB.h"

#include "cutover.h"
#include "package.h" /* GRAFT_PACKAGE, the support module's name, and GRAFT_BOOT */

#ifndef G_LIST
#define G_LIST G_ARRAY
#endif

#pragma GCC visibility push(hidden)

typedef struct {
    graft_host host;
    const graft_function *function;
    AV *arguments; /* of a talk, which outlasts Perl's stack */
    AV *kept;      /* what the request refers to: a scalar, and then the address and length of its buffer */
    SV *raised;
    enum graft_fit fit;
    const char *class; /* that a hash which must fit exactly is blessed into, or NULL */
    graft_call call;
} calling;

/* A call of a sub that is being cut over. */
typedef struct {
    graft_trial trial;
    SV **settings, *raises;
    I32 ax, count, context;
    bool in_legacy;
} cutting;

/* It does an ENTER, and the matching LEAVE ends the call. */
void begin_calling(pTHX_ calling *g, const graft_function *f, enum graft_fit fit);
/* Takes count arguments from ST(0) on, and leaves the results there. With k it may return false instead, for legacy to answer. */
bool call_function(pTHX_ const graft_function *f, I32 ax, I32 count, cutting *k);

/* What a handle's scalar points to. The clones that a new thread makes share it. */
typedef struct {
    uint64_t id;
    const graft_type *type;
    atomic_int holders;
} cell;

/* Returns NULL unless value refers to a handle of this binding's. */
cell *cell_of(pTHX_ SV *value);

/* Whether value is an object that overloads its conversion to a string or a number. */
bool stands_for_scalar(pTHX_ SV *value);

/* Returns false with the cause in the call's problem. */
bool put_value(pTHX_ calling *g, const graft_type *t, SV *value);
bool put_items(pTHX_ calling *g, const graft_type *t, I32 first, I32 end);
/* A tied or overloaded argument runs Perl code, which may have changed an earlier one that is passed by address. */
bool still_as_put(pTHX_ calling *g);

/* These return a new scalar, and never die. */
SV *get_value(pTHX_ graft_call *c, const graft_type *t);
SV *get_text(pTHX_ graft_call *c);
SV *get_hash(pTHX_ graft_call *c, const graft_type *t);

/* Ends the call, and dies as its reply says. raises is a cut-over's, or NULL. */
void raise_failure(pTHX_ const graft_function *f, graft_call *c, SV *raises) __attribute__((noreturn));

/* Does all that an XSUB does for a numeric function, or else nothing. */
bool try_numbers(pTHX_ const graft_function *f, SV *raises);

bool defer_signal(int number, void (*handler)(void));

#ifdef MULTIPLICITY
#define IS_MAIN_INTERPRETER (aTHX == PL_curinterp)
#else
#define IS_MAIN_INTERPRETER true
#endif

#define WHILE_IN_GO(statement)                             \
    do {                                                   \
        bool signalled = IS_MAIN_INTERPRETER;              \
        if (signalled) graft_process_1.defer = defer_signal; \
        statement;                                         \
        if (signalled) graft_process_1.defer = NULL;       \
    } while (0)

XS(call_go);
XS(call_new);
XS(call_with_numbers);
XS(construct);
XS(wrap);
XS(step_iterator);

#pragma GCC visibility pop
#endif
