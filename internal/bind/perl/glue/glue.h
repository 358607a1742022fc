/* The Perl glue. Any of its steps that touches a Perl value may die, so all that a call holds is on Perl's save stack. */
#ifndef GRAFT_GLUE_H
#define GRAFT_GLUE_H

#define PERL_NO_GET_CONTEXT
#include "EXTERN.h"
#include "perl.h"
#include "XSUB.h"

#include "core.h"
#include "package.h" /* GRAFT_PACKAGE, the support module's name, and GRAFT_BOOT */

#pragma GCC visibility push(hidden)

typedef struct {
    graft_host host;
    const graft_function *function;
    AV *arguments; /* of a talk, which outlasts Perl's stack */
    AV *kept;      /* what the request refers to: a scalar, and then the address and length of its buffer */
    SV *raised;
    graft_call call;
} calling;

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

/* Ends the call, and dies as its reply says. */
void raise_failure(pTHX_ const graft_function *f, graft_call *c) __attribute__((noreturn));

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
XS(step_iterator);

#pragma GCC visibility pop
#endif
