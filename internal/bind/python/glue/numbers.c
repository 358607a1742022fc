/* A call from Python of a function that takes and returns only numbers. */
#include "glue.h"
#include "numbers.h"

static inline bool take_number(const graft_type *t, PyObject *value, graft_number *n) {
    int overflow;
    if (t->kind == GRAFT_BOOL) return (n->natural = value == Py_True) || value == Py_False;
    if (t->kind == GRAFT_FLOAT) return t->bits == 64 && PyFloat_CheckExact(value) && (n->real = PyFloat_AsDouble(value), true);
    return PyLong_CheckExact(value) && (n->integer = PyLong_AsLongLongAndOverflow(value, &overflow), !overflow) && graft_fits(t, n->integer);
}

static PyObject *give_number(const graft_type *t, graft_number n) {
    return t->kind == GRAFT_INT     ? PyLong_FromLongLong(n.integer)
           : t->kind == GRAFT_UINT  ? PyLong_FromUnsignedLongLong(n.natural)
           : t->kind == GRAFT_FLOAT ? PyFloat_FromDouble(n.real)
                                    : PyBool_FromLong((long)n.natural);
}

static __attribute__((noinline)) PyObject *give_results(const graft_function *f, const graft_numbers *n) {
    if (!n->done) {
        graft_call c;
        graft_fetch_failure(&c, n);
        raise_failure(f, &c);
        graft_end(&c);
        return NULL;
    }
    PyObject *results = PyTuple_New(f->result_count);
    for (uint32_t i = 0; results && i < f->result_count; i++) {
        PyObject *result = give_number(f->results[i].type, n->values[i]);
        if (!result || PyTuple_SetItem(results, i, result)) Py_CLEAR(results);
    }
    return results;
}

PyObject *call_with_numbers(PyObject *self, PyObject *const *given, Py_ssize_t count, PyObject *keywords) {
    const graft_function *f = function_of(self);
    graft_entry enter = graft_numbers_entry();
    graft_numbers n;
    bool plain = enter && !keywords && count == f->parameter_count;
    for (uint32_t i = 0; plain && i < f->parameter_count; i++) plain = take_number(f->parameters[i].type, given[i], &n.values[i]);
    if (!plain) return call_from_python(self, given, count, keywords);
    WITHOUT_GIL(graft_enter_numbers(enter, f->index, &n));
    if (GRAFT_RARELY(!n.done) || f->result_count > 1) return give_results(f, &n);
    if (f->result_count) return give_number(f->results[0].type, n.values[0]);
    Py_INCREF(Py_None);
    return Py_None;
}
