/* What the function that `cutover` returns is built on. A Cutover is true while legacy alone answers, which that function
 * tests for itself, and its `move` does all the rest. */
#include "glue.h"

typedef struct {
    PyObject_HEAD
    graft_cut *cut;
    PyObject *plan; /* a Plan of cutover.py, which keeps the rest alive */
    PyObject *legacy, *key, *arguments, *shapes, *raises;
    PyObject *go; /* its `self` */
    bool shaped;
} cutover;

typedef struct {
    graft_trial trial;
    const cutover *over;
    PyObject *const *given;
    Py_ssize_t count;
    PyObject *keywords;
} cutting;

static PyObject *call_as_given(const cutting *k, PyObject *function) {
    if (!k->keywords && k->count == 1) return PyObject_CallFunctionObjArgs(function, k->given[0], NULL);
    PyObject *positional = PyTuple_New(k->count), *named = k->keywords ? PyDict_New() : NULL, *result = NULL;
    bool ready = positional && (named || !k->keywords);
    for (Py_ssize_t i = 0; ready && i < k->count; i++) PyTuple_SetItem(positional, i, Py_NewRef(k->given[i]));
    for (Py_ssize_t i = 0; ready && named && i < PyTuple_Size(k->keywords); i++)
        ready = !PyDict_SetItem(named, PyTuple_GetItem(k->keywords, i), k->given[k->count + i]);
    if (ready) result = PyObject_Call(function, positional, named);
    Py_XDECREF(positional);
    Py_XDECREF(named);
    return result;
}

bool swallow(char *room, size_t size) {
    PyObject *type, *value, *traceback;
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    spell(PyObject_Repr(value), room, size);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return true;
}

/* The exception stays set. */
static void note_exception(cutting *k) {
    PyObject *raised[3];
    const char *type = "";
    graft_span message = {"", 0};
    Py_ssize_t length = 0;
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    PyErr_NormalizeException(&raised[0], &raised[1], &raised[2]);
    PyObject *described = k->trial.compared ? PyObject_CallMethod(k->over->plan, "describe", "(O)", raised[1]) : NULL;
    if (described) PyArg_ParseTuple(described, "sy#", &type, &message.data, &length);
    message.length = (size_t)length;
    graft_trial_legacy_raised(&k->trial, type, message, PyBytes_AsString(k->over->raises));
    Py_XDECREF(described);
    PyErr_Restore(raised[0], raised[1], raised[2]);
}

static bool note_result(cutting *k, PyObject *result) {
    const graft_function *f = k->trial.cut->function;
    if (!k->trial.compared) {
        graft_trial_legacy_returned(&k->trial, NULL, true);
        return true;
    }
    calling g;
    char text[200];
    begin_calling(&g, f, FIT_EXACTLY);
    g.shapes = k->over->shapes;
    bool fits = f->result_count ? put_results(&g, f, result) : result == Py_None || expected(&g, "None", result);
    bool going_on = !PyErr_Occurred() || (swallow(text, sizeof text) && !graft_problem(&g.call, "%s", text));
    graft_trial_legacy_returned(&k->trial, &g.call, fits);
    end_calling(&g);
    return going_on;
}

/* Returns false if what is being raised is no answer, as KeyboardInterrupt is not. */
static bool run_legacy(cutting *k, PyObject **result) {
    graft_trial_before_legacy(&k->trial);
    *result = call_as_given(k, k->over->legacy);
    graft_trial_after_legacy(&k->trial);
    if (*result && note_result(k, *result)) return true;
    Py_CLEAR(*result);
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return false;
    note_exception(k);
    return true;
}

/* An exception that is no answer stays set, and call_go gives it to the caller. */
static void sample(graft_trial *trial) {
    PyObject *result;
    if (run_legacy((cutting *)trial, &result)) PyErr_Clear();
    Py_XDECREF(result);
}

static PyObject *ask_legacy(cutting *k) {
    PyObject *result;
    const char *differences = NULL;
    if (!run_legacy(k, &result)) return NULL;
    if (k->trial.stage == GRAFT_CHECKING) {
        WITHOUT_GIL(differences = graft_trial_report(&k->trial));
    } else {
        graft_trial_report(&k->trial);
    }
    if (!differences) return result;
    Py_XDECREF(result);
    PyErr_Clear();
    return PyErr_Format(PyExc_AssertionError, "%s", differences);
}

/* Returns NULL with no exception if legacy is to answer. */
static PyObject *call_go_with(cutting *k, PyObject *const *given, Py_ssize_t count) {
    const graft_function *f = k->trial.cut->function;
    if (count == f->parameter_count && !f->variadic) return call_go(f, given, NULL, NULL, &k->trial);
    if (f->variadic ? count >= f->parameter_count - 1 : count == f->parameter_count) return call_with_keywords(f, given, count, NULL, &k->trial);
    if (graft_trial_unfit(&k->trial, "%zd arguments, where Go has %u; see `arguments`", count, f->parameter_count)) return NULL;
    return PyErr_Format(PyExc_TypeError, "%s takes %u arguments, not %zd", f->name, f->parameter_count, count);
}

static PyObject *ask_go(cutting *k) {
    char text[200];
    if (k->over->arguments == Py_None) return call_go_with(k, k->given, k->count + (k->keywords ? PyTuple_Size(k->keywords) : 0));
    PyObject *given = call_as_given(k, k->over->arguments), *result = NULL;
    if (given && (!PyTuple_Check(given) || PyTuple_Size(given) > 1000)) {
        Py_CLEAR(given);
        PyErr_SetString(PyExc_TypeError, "it must return a tuple of up to 1,000");
    }
    if (given) {
        PyObject *items[PyTuple_Size(given) + 1];
        for (Py_ssize_t i = 0; i < PyTuple_Size(given); i++) items[i] = PyTuple_GetItem(given, i);
        result = call_go_with(k, items, PyTuple_Size(given));
        Py_DECREF(given);
    } else if (k->trial.stage != GRAFT_AT_DONE && swallow(text, sizeof text)) {
        graft_trial_unfit(&k->trial, "`arguments` raised %s", text);
    }
    return result;
}

/* Gives Go's answer the shape that callers expect. */
static PyObject *reshape(const cutover *over, PyObject *result) {
    if (result) return over->shaped ? PyObject_CallMethod(over->plan, "reshape", "(N)", result) : result;
    PyObject *raised[3];
    PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
    PyErr_NormalizeException(&raised[0], &raised[1], &raised[2]);
    PyObject *same = PyObject_CallMethod(over->plan, "reraise", "(O)", raised[1]);
    if (same) PyErr_Restore(raised[0], raised[1], raised[2]);
    else for (int i = 0; i < 3; i++) Py_XDECREF(raised[i]);
    Py_XDECREF(same);
    return NULL;
}

/* Returns false if the caller is to get an exception. A key that raises an ordinary one is no key. */
static bool begin(cutting *k, enum graft_stage stage) {
    char text[8];
    const char *data = "";
    Py_ssize_t length = 0;
    PyObject *key = k->over->key == Py_None ? NULL : call_as_given(k, k->over->key);
    if (key && key != Py_None && !PyBytes_Check(key) && !PyUnicode_Check(key)) {
        PyObject *value = key;
        key = PyObject_Str(value);
        Py_DECREF(value);
    }
    if (key && PyBytes_Check(key)) PyBytes_AsStringAndSize(key, (char **)&data, &length);
    else if (key && key != Py_None && !(data = PyUnicode_AsUTF8AndSize(key, &length))) data = "", length = 0;
    graft_trial_begin(&k->trial, k->over->cut, stage, data, (size_t)length, GRAFT_VIEW_ALL);
    Py_XDECREF(key);
    return !PyErr_Occurred() || swallow(text, sizeof text);
}

static PyObject *move(PyObject *self, PyObject *const *given, Py_ssize_t count, PyObject *keywords) {
    cutting k;
    k.over = (cutover *)self;
    k.given = given;
    k.count = count;
    k.keywords = keywords;
    k.trial.sample = sample;
    enum graft_stage stage = graft_stage_of(k.over->cut);
    if (stage == GRAFT_AT_LEGACY) return call_as_given(&k, k.over->legacy);
    if (stage == GRAFT_AT_DONE) {
        bool plain = k.over->cut->function->numeric && !keywords && k.over->arguments == Py_None;
        graft_trial_at_done(&k.trial, k.over->cut);
        return reshape(k.over, plain ? call_with_numbers(k.over->go, given, count, NULL) : ask_go(&k));
    }
    PyObject *result = NULL;
    if (begin(&k, stage)) {
        if (k.trial.go_answers || k.trial.compared) result = ask_go(&k);
        result = result || PyErr_Occurred() ? reshape(k.over, result) : ask_legacy(&k);
    }
    graft_trial_end(&k.trial);
    return result;
}

static int is_on_legacy(PyObject *self) { return graft_stage_of(((cutover *)self)->cut) == GRAFT_AT_LEGACY; }

static int visit_plan(PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((cutover *)self)->plan);
    return 0;
}

static void deallocate(PyObject *self) {
    PyTypeObject *class = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((cutover *)self)->plan);
    Py_XDECREF(((cutover *)self)->go);
    PyObject_GC_Del(self);
    Py_DECREF(class);
}

PyObject *new_cutover(PyObject *self, PyObject *arguments) {
    static PyMethodDef methods[] = {{"move", (PyCFunction)(void (*)(void))move, METH_FASTCALL | METH_KEYWORDS, NULL}, {0}};
    static PyType_Slot slots[] = {{Py_nb_bool, is_on_legacy}, {Py_tp_methods, methods}, {Py_tp_traverse, visit_plan}, {Py_tp_dealloc, deallocate}, {0}};
    static PyType_Spec spec = {GRAFT_PACKAGE ".Cutover", sizeof(cutover), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    static PyObject *class;
    const char *migration, *problem;
    PyObject *go, *plan;
    int writes;
    cutover parts;
    (void)self;
    if (!PyArg_ParseTuple(arguments, "sOpO!", &migration, &go, &writes, &PyTuple_Type, &plan) ||
        !PyArg_ParseTuple(plan, "OOOO!SO", &parts.legacy, &parts.key, &parts.arguments, &PyDict_Type, &parts.shapes, &parts.raises, &parts.plan))
        return NULL;
    void (*body)(void) = PyCFunction_Check(go) ? (void (*)(void))PyCFunction_GetFunction(go) : NULL;
    if (body != (void (*)(void))call_from_python && body != (void (*)(void))call_with_numbers)
        return PyErr_Format(PyExc_TypeError, "cutover: go must be a function of this binding, not %R", go);
    graft_cut *cut = graft_cut_open(migration, function_of(PyCFunction_GetSelf(go)), writes, &problem);
    if (!cut) return PyErr_Format(PyExc_ValueError, "cutover: %s", problem);
    if (!class && !(class = PyType_FromSpec(&spec))) return NULL;
    cutover *made = (cutover *)PyType_GenericAlloc((PyTypeObject *)class, 0);
    if (made)
        *made = (cutover){made->ob_base, cut, Py_NewRef(plan), parts.legacy, parts.key, parts.arguments, parts.shapes, parts.raises,
                          Py_NewRef(PyCFunction_GetSelf(go)), PyDict_Size(parts.shapes) > 0};
    return (PyObject *)made;
}
