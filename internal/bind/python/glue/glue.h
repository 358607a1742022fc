/* The Python glue is written against the stable ABI of 3.10, the first that has fast calls and that installs its signal
 * handlers with SA_ONSTACK. */
#ifndef GRAFT_GLUE_H
#define GRAFT_GLUE_H

#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "cutover.h"

#pragma GCC visibility push(hidden)

typedef struct {
    PyObject_HEAD
    uint64_t id;
    const graft_type *type;
} handle;

/* A call, and what has to live as long as its request does. */
typedef struct {
    graft_host host;
    const graft_function *function;
    PyObject *const *arguments;
    PyObject *kept;      /* a list, or NULL */
    PyObject *complaint; /* the class of exception for call.problem */
    PyObject *cancel;
    PyObject *raised[3];
    enum graft_fit fit;
    PyObject *shapes; /* for an exact fit, the class that callers expect in place of each of Go's */
    graft_call call;
} calling;

/* By type: its class, and a tuple of its fields' names. */
extern PyObject **classes, **field_names;
/* By struct type: where each field is in an instance of its class, or NULL. The dataclass's own __init__ and its descriptors
 * would only store and load those slots, at several times the cost. */
extern Py_ssize_t **field_offsets;
static inline PyObject **slot_of(PyObject *instance, Py_ssize_t offset) { return (PyObject **)((char *)instance + offset); }
extern PyObject *support, *handle_class, *iterator_class;

/* Releasing the GIL costs as much as the call into Go, and does nothing while Python has no other thread to take it. The
 * functions that tell are outside the stable ABI, so they are looked up by name, and without them it is always released. */
extern struct threads {
    void *interpreter, *(*newest_interpreter)(void), *(*newest)(void *), *(*next)(void *);
} threads;

static inline bool is_only_thread(void) {
    return threads.interpreter && threads.newest_interpreter() == threads.interpreter && !threads.next(threads.newest(threads.interpreter));
}

#define WITHOUT_GIL(statement)                                              \
    do {                                                                    \
        PyThreadState *own = is_only_thread() ? NULL : PyEval_SaveThread(); \
        statement;                                                          \
        if (own) PyEval_RestoreThread(own);                                 \
    } while (0)

/* A function's `self` is a module of its own. That makes it a plain built-in function, which can be pickled by name. */
struct bound {
    const graft_function *function;
    PyMethodDef definition;
};

static inline const graft_function *function_of(PyObject *self) { return ((struct bound *)PyModule_GetState(self))->function; }

PyObject *call_from_python(PyObject *self, PyObject *const *given, Py_ssize_t count, PyObject *keywords);
PyObject *call_with_numbers(PyObject *self, PyObject *const *given, Py_ssize_t count, PyObject *keywords);
void raise_failure(const graft_function *f, graft_call *c);

void begin_calling(calling *g, const graft_function *f, enum graft_fit fit);
void end_calling(calling *g);
/* arguments has one for each parameter. It returns NULL with no exception at the end of an iterator, and when a trial leaves
 * the call to legacy. */
PyObject *call_go(const graft_function *f, PyObject *const *arguments, PyObject *timeout, PyObject *cancel, graft_trial *trial);
PyObject *call_with_keywords(const graft_function *f, PyObject *const *given, Py_ssize_t count, PyObject *keywords, graft_trial *trial);
bool put_results(calling *g, const graft_function *f, PyObject *result);

PyObject *new_cutover(PyObject *self, PyObject *arguments);
/* Clears an ordinary exception and gives its text. For one such as KeyboardInterrupt it returns false. */
bool swallow(char *room, size_t size);

/* Copies a str, which may be NULL, for a message, and lets go of it. It clears any exception. */
const char *spell(PyObject *text, char *room, size_t size);
bool keep(calling *g, PyObject *value);
/* Returns false with an exception set, or else with g->complaint and the call's problem. */
bool put_value(calling *g, const graft_type *t, PyObject *value);
bool expected(calling *g, const char *what, PyObject *value);
PyObject *get_value(graft_call *c, const graft_type *t);
PyObject *get_fields(graft_call *c, const graft_field *fields, uint32_t count);
PyObject *get_text(graft_call *c);

#pragma GCC visibility pop
#endif
