/* A call from Python: its arguments, the talk if there is one, and its result or exception. */
#include "glue.h"

static inline void exchange(graft_host *host, graft_call *c) {
    (void)host;
    WITHOUT_GIL(graft_exchange(c));
}

/* Raises what put_value found, unless the user's own code raised something. */
static void complain(calling *g, const char *what, const char *name) {
    if (!PyErr_Occurred())
        PyErr_Format(g->complaint, "%s: %s %s%s: %s", g->function->name, what, name, g->call.place, g->call.problem);
}

static void keep_exception(calling *g) {
    for (int i = 0; i < 3; i++) Py_CLEAR(g->raised[i]);
    PyErr_Fetch(&g->raised[0], &g->raised[1], &g->raised[2]);
    PyErr_NormalizeException(&g->raised[0], &g->raised[1], &g->raised[2]);
    spell(PyObject_Repr(g->raised[1]), g->call.problem, sizeof g->call.problem);
}

bool put_results(calling *g, const graft_function *f, PyObject *result) {
    if (f->result_count == 1) return put_value(g, f->results[0].type, result);
    if (f->result_count && (!PyTuple_Check(result) || PyTuple_Size(result) != f->result_count))
        return expected(g, "a tuple with each of Go's results", result);
    for (uint32_t i = 0; i < f->result_count; i++)
        if (!put_value(g, f->results[i].type, PyTuple_GetItem(result, i))) return graft_within(&g->call, "[%u]", i);
    return true;
}

/* Takes a tuple that ends with a list, and returns one that ends with its items. */
static PyObject *spread(PyObject *arguments) {
    Py_ssize_t last = PyTuple_Size(arguments) - 1;
    PyObject *fixed = PyTuple_GetSlice(arguments, 0, last), *rest = fixed ? PySequence_Tuple(PyTuple_GetItem(arguments, last)) : NULL;
    PyObject *all = rest ? PySequence_Concat(fixed, rest) : NULL;
    Py_XDECREF(fixed);
    Py_XDECREF(rest);
    Py_DECREF(arguments);
    return all;
}

static bool call_back(graft_host *host, graft_call *c, uint32_t parameter) {
    calling *g = (calling *)host;
    const graft_field *p = &g->function->parameters[parameter];
    const graft_function *f = p->type->function;
    Py_CLEAR(g->kept);
    PyObject *arguments = get_fields(c, f->parameters, f->parameter_count), *result = NULL;
    if (arguments && f->variadic) arguments = spread(arguments);
    if (arguments) {
        graft_answer(c);
        result = PyObject_CallObject(g->arguments[parameter], arguments);
        Py_DECREF(arguments);
    }
    bool done = result && keep(g, result) && put_results(g, f, result);
    if (!done) {
        complain(g, "the result of", p->name);
        keep_exception(g);
    }
    Py_XDECREF(result);
    return done;
}

static enum graft_news look_up(graft_host *host) {
    calling *g = (calling *)host;
    int cancelled = PyErr_CheckSignals();
    if (!cancelled && g->cancel) {
        PyObject *set = PyObject_CallMethod(g->cancel, "is_set", NULL);
        cancelled = set ? PyObject_IsTrue(set) : -1;
        Py_XDECREF(set);
    }
    if (cancelled >= 0) return cancelled ? GRAFT_CANCELLED : GRAFT_NO_NEWS;
    keep_exception(g);
    return GRAFT_INTERRUPTED;
}

static PyObject *get_matches(graft_call *c) {
    PyObject *matches = PyDict_New();
    size_t cursor = 0;
    for (const graft_error_class *e; matches && (e = graft_get_match(c, &cursor));) {
        PyObject *match = Py_BuildValue("ON", field_names[e->type->index], get_fields(c, e->type->fields, e->type->field_count));
        if (!match || PyDict_SetItemString(matches, e->name, match)) Py_CLEAR(matches);
        Py_XDECREF(match);
    }
    return matches;
}

void raise_failure(const graft_function *f, graft_call *c) {
    PyObject *text = get_text(c), *error = NULL, *detail = NULL;
    if (!text) return;
    if (c->frame.status == GRAFT_REFUSED) {
        uint32_t at = graft_get32(c);
        PyErr_Format(PyExc_TypeError, "%s: argument %s: %U", f->name, at < f->parameter_count ? f->parameters[at].name : "?", text);
    } else if (c->frame.status == GRAFT_BROKEN) {
        error = PyObject_CallMethod(support, "BindingError", "N", PyUnicode_FromFormat("%s: %U", f->name, text));
    } else if ((detail = get_text(c)) && c->frame.status == GRAFT_PANICKED) {
        error = PyObject_CallMethod(support, "GoPanic", "OO", text, detail);
    } else if (detail) {
        error = PyObject_CallMethod(support, "go_error", "OON", text, detail, get_matches(c));
    }
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(detail);
    Py_DECREF(text);
}

static bool take_changes(calling *g) {
    for (uint32_t i = 0; i < g->function->parameter_count; i++) {
        const graft_field *p = &g->function->parameters[i];
        if (!p->changeable || !graft_get8(&g->call)) continue;
        PyObject *done = PyObject_CallMethod(support, "update", "ON", g->arguments[i], get_value(&g->call, p->type));
        if (!done) return false;
        Py_DECREF(done);
    }
    return true;
}

/* Returns NULL with no exception at the end of an iterator. */
static PyObject *get_result(calling *g) {
    const graft_function *f = g->function;
    graft_call *c = &g->call;
    if (f->talks && graft_steps(f) && !graft_get8(c)) return NULL;
    PyObject *result = f->result_count == 0   ? Py_NewRef(Py_None)
                       : f->result_count == 1 ? get_value(c, f->results[0].type)
                                              : get_fields(c, f->results, f->result_count);
    Py_CLEAR(g->kept); /* a bytearray cannot be written while it has a view */
    if (result && f->changes && !take_changes(g)) Py_CLEAR(result);
    if (!result) graft_discard(c);
    return result;
}

static bool is_mutable(const graft_type *t, PyObject *value) {
    if (t->kind == GRAFT_POINTER) t = t->item;
    if (t->kind == GRAFT_STRUCT) return value != Py_None;
    if (Py_TYPE(value) == &PyMemoryView_Type) {
        PyObject *read_only = PyObject_GetAttrString(value, "readonly");
        bool writable = read_only == Py_False;
        Py_XDECREF(read_only);
        PyErr_Clear(); /* one that has been released is refused when it is read */
        return writable;
    }
    return PyList_Check(value) || PyDict_Check(value) || PyByteArray_Check(value);
}

static bool put_arguments(calling *g, PyObject *timeout, graft_trial *trial) {
    const graft_function *f = g->function;
    if (f->context) {
        PyObject *seconds = PyObject_CallMethod(support, "seconds", "sOO", f->name, timeout ? timeout : Py_None, g->cancel ? g->cancel : Py_None);
        if (!seconds) return false;
        graft_put_timeout(&g->call, PyFloat_AsDouble(seconds));
        Py_DECREF(seconds);
    }
    for (uint32_t i = 0; i < f->parameter_count; i++) {
        const graft_field *p = &f->parameters[i];
        if (p->changeable) graft_put8(&g->call, is_mutable(p->type, g->arguments[i]));
        if (put_value(g, p->type, g->arguments[i])) continue;
        char text[200];
        if (trial && trial->stage != GRAFT_AT_DONE && PyErr_Occurred() && swallow(text, sizeof text)) graft_problem(&g->call, "%s", text);
        if (PyErr_Occurred() || !trial || !graft_trial_unfit(trial, "argument %s%s: %s", p->name, g->call.place, g->call.problem))
            complain(g, "argument", p->name);
        return false;
    }
    return true;
}

static bool attend(calling *g) {
    g->host = (graft_host){exchange, call_back, look_up};
    g->raised[0] = g->raised[1] = g->raised[2] = NULL;
    if (graft_attend(&g->call, &g->host)) return true;
    PyErr_Restore(g->raised[0], g->raised[1], g->raised[2]);
    return false;
}

void begin_calling(calling *g, const graft_function *f, enum graft_fit fit) {
    g->function = f;
    g->kept = NULL;
    g->fit = fit;
    graft_begin(&g->call, f->index);
}

void end_calling(calling *g) {
    graft_end(&g->call);
    Py_XDECREF(g->kept);
}

PyObject *call_go(const graft_function *f, PyObject *const *arguments, PyObject *timeout, PyObject *cancel, graft_trial *trial) {
    calling g;
    PyObject *result = NULL;
    begin_calling(&g, f, trial ? FIT_LOOSELY : FIT_USUALLY);
    g.arguments = arguments;
    g.cancel = cancel == Py_None ? NULL : cancel;
    if (put_arguments(&g, timeout, trial) && (!trial || graft_trial_sends(trial, &g.call))) {
        exchange(NULL, &g.call);
        if ((!f->talks || attend(&g)) && (!trial || (graft_trial_answered(trial, &g.call) && !(trial->compared && PyErr_Occurred())))) {
            if (g.call.frame.status == GRAFT_DONE) result = get_result(&g);
            else raise_failure(f, &g.call);
        }
    }
    end_calling(&g);
    return result;
}
