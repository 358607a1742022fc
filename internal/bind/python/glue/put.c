/* Python's values, written for Go. */
#include "glue.h"

bool keep(calling *g, PyObject *value) {
    if (!g->kept) g->kept = PyList_New(0);
    return g->kept && !PyList_Append(g->kept, value);
}

const char *spell(PyObject *text, char *room, size_t size) {
    const char *bytes = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    snprintf(room, size, "%s", bytes ? bytes : "?");
    Py_XDECREF(text);
    PyErr_Clear();
    return room;
}

bool expected(calling *g, const char *what, PyObject *value) {
    char name[64];
    g->complaint = PyExc_TypeError;
    spell(PyObject_GetAttrString((PyObject *)Py_TYPE(value), "__name__"), name, sizeof name);
    return graft_problem(&g->call, "expected %s, not %s", what, value == Py_None ? "None" : name);
}

static bool unless(calling *g, bool fits, PyObject *complaint) {
    if (!fits) g->complaint = complaint;
    return fits;
}

/* Places are only for the binding's own complaints, not for an exception that the user's code raised. */
static bool within_key(calling *g, PyObject *key) {
    char text[48];
    return !PyErr_Occurred() && graft_within(&g->call, "[%s]", spell(PyObject_Repr(key), text, sizeof text));
}

static bool put_integer(calling *g, const graft_type *t, PyObject *value) {
    if (!PyLong_Check(value)) {
        if (!PyIndex_Check(value)) return expected(g, "int", value);
        PyObject *number = PyNumber_Index(value);
        bool done = number && put_integer(g, t, number);
        Py_XDECREF(number);
        return done;
    }
    int overflow;
    long long small = PyLong_AsLongLongAndOverflow(value, &overflow);
    uint64_t magnitude = overflow ? PyLong_AsUnsignedLongLong(value) : small < 0 ? -(uint64_t)small : (uint64_t)small;
    if (overflow && PyErr_Occurred()) {
        char text[48];
        PyErr_Clear();
        graft_problem(&g->call, "%s is out of range for %sint%d", spell(PyObject_Str(value), text, sizeof text),
                      t->kind == GRAFT_INT ? "" : "u", t->bits);
        return unless(g, false, PyExc_OverflowError);
    }
    return unless(g, graft_put_integer(&g->call, t, !overflow && small < 0, magnitude), PyExc_OverflowError);
}

static bool put_float(calling *g, const graft_type *t, PyObject *value) {
    if (g->fit == FIT_EXACTLY && !PyFloat_Check(value) && !PyLong_Check(value)) return expected(g, "float", value);
    double v = PyFloat_AsDouble(value);
    if (v != -1 || !PyErr_Occurred()) return unless(g, graft_put_real(&g->call, t, v), PyExc_OverflowError);
    bool large = PyErr_ExceptionMatches(PyExc_OverflowError);
    if (!large && !PyErr_ExceptionMatches(PyExc_TypeError)) return false;
    PyErr_Clear();
    return large ? unless(g, graft_problem(&g->call, "out of range for a float"), PyExc_OverflowError) : expected(g, "float", value);
}

static bool put_span(calling *g, PyObject *owner, const char *data, Py_ssize_t length) {
    graft_put_bytes(&g->call, data, (size_t)length);
    return length < GRAFT_MIN_BLOB || keep(g, owner);
}

static bool put_text(calling *g, PyObject *value) {
    if (!PyUnicode_CheckExact(value) && !PyUnicode_Check(value)) return expected(g, "str", value);
    Py_ssize_t length;
    const char *data = PyUnicode_AsUTF8AndSize(value, &length);
    if (data) return put_span(g, value, data, length);
    PyErr_Clear();
    PyObject *bytes = PyUnicode_AsEncodedString(value, "utf-8", "surrogateescape");
    if (!bytes) {
        PyErr_Clear();
        return unless(g, graft_problem(&g->call, "it has a surrogate that stands for no byte"), PyExc_ValueError);
    }
    bool done = put_span(g, bytes, PyBytes_AsString(bytes), PyBytes_Size(bytes));
    Py_DECREF(bytes);
    return done;
}

static bool is_bytes(PyObject *value) { return PyBytes_Check(value) || PyByteArray_Check(value) || Py_TYPE(value) == &PyMemoryView_Type; }

static bool put_bytes(calling *g, const graft_type *t, PyObject *value) {
    if (!is_bytes(value)) return expected(g, "bytes", value);
    bool array = PyByteArray_Check(value);
    /* A view of a bytearray keeps other threads from resizing it. */
    PyObject *owner = array ? PyMemoryView_FromObject(value) : PyBytes_Check(value) ? Py_NewRef(value) : PyBytes_FromObject(value);
    if (!owner) return false;
    Py_ssize_t length = array ? PyByteArray_Size(value) : PyBytes_Size(owner);
    bool done = unless(g, graft_check_length(&g->call, t, (size_t)length), PyExc_ValueError) &&
                put_span(g, owner, array ? PyByteArray_AsString(value) : PyBytes_AsString(owner), length);
    Py_DECREF(owner);
    return done;
}

/* The stable ABI has no datetime, so a function of the support module turns one into integers, or into None. */
static bool put_converted(calling *g, const char *converter, const char *what, PyObject *value) {
    PyObject *parts = PyObject_CallMethod(support, converter, "(O)", value);
    bool done = parts && (parts != Py_None || expected(g, what, value));
    for (Py_ssize_t i = 0; done && i < PyTuple_Size(parts); i++) done = put_integer(g, &graft_any_types[GRAFT_ANY_INT], PyTuple_GetItem(parts, i));
    Py_XDECREF(parts);
    return done;
}

/* Whether legacy's result is of the class that Go's would be given. */
static bool shaped_alike(calling *g, PyObject *gos, bool is_struct, PyObject *value) {
    char name[64];
    PyObject *class = PyDict_GetItem(g->shapes, gos);
    if (!class && is_struct) class = PyDict_GetItem(g->shapes, (PyObject *)&PyBaseObject_Type);
    if (!class) class = gos;
    if (PyObject_TypeCheck(value, (PyTypeObject *)class)) return true;
    expected(g, spell(PyObject_GetAttrString(class, "__name__"), name, sizeof name), value);
    strncat(g->call.problem, "; see `shape`", 16);
    return false;
}

static bool put_list(calling *g, const graft_type *t, PyObject *value) {
    if (g->fit == FIT_EXACTLY && !shaped_alike(g, (PyObject *)&PyList_Type, false, value)) return false;
    if (g->fit != FIT_USUALLY && !PyList_Check(value) && !PyTuple_Check(value) && (PyIter_Check(value) || !PyObject_HasAttrString(value, "__len__")))
        return expected(g, "a list, which reading does not use up", value);
    bool iterable = PyList_Check(value) || PyTuple_Check(value) ||
                    (!PyUnicode_Check(value) && !is_bytes(value) && !PyDict_Check(value) && PyObject_HasAttrString(value, "__iter__"));
    if (!iterable) return expected(g, "a list", value);
    PyObject *items = PySequence_Tuple(value);
    if (!items) return false;
    Py_ssize_t count = PyTuple_Size(items);
    bool done = unless(g, graft_check_length(&g->call, t, (size_t)count), PyExc_ValueError);
    graft_put_count(&g->call, (size_t)count);
    for (Py_ssize_t i = 0; done && i < count; i++) done = put_value(g, t->item, PyTuple_GetItem(items, i)) || graft_within(&g->call, "[%zd]", i);
    Py_DECREF(items);
    return done;
}

static bool put_entry(calling *g, const graft_type *t, PyObject *key, PyObject *item) {
    return (put_value(g, t->key, key) && put_value(g, t->item, item)) || within_key(g, key);
}

enum { FEW_ENTRIES = 16 };

/* The entries are taken first, since writing one may run code that changes the dict. */
static __attribute__((noinline)) bool put_small_dict(calling *g, const graft_type *t, PyObject *dict) {
    PyObject *keys[FEW_ENTRIES], *items[FEW_ENTRIES];
    size_t count = 0;
    bool done = true;
    for (Py_ssize_t at = 0; count < FEW_ENTRIES && PyDict_Next(dict, &at, &keys[count], &items[count]); count++) {
        Py_INCREF(keys[count]);
        Py_INCREF(items[count]);
    }
    graft_put_count(&g->call, count);
    for (size_t i = 0; i < count; i++) {
        done = done && put_entry(g, t, keys[i], items[i]);
        Py_DECREF(keys[i]);
        Py_DECREF(items[i]);
    }
    return done;
}

static bool put_map(calling *g, const graft_type *t, PyObject *value) {
    if (PyDict_CheckExact(value) && PyDict_Size(value) <= FEW_ENTRIES) return put_small_dict(g, t, value);
    if (!PyDict_Check(value) && !PyObject_HasAttrString(value, "items")) return expected(g, "a dict", value);
    PyObject *items = PyMapping_Items(value);
    if (!items) return false;
    Py_ssize_t count = PyList_Size(items);
    bool done = true;
    graft_put_count(&g->call, (size_t)count);
    for (Py_ssize_t i = 0; done && i < count; i++) {
        PyObject *pair = PyList_GetItem(items, i), *key = pair ? PyTuple_GetItem(pair, 0) : NULL, *item = key ? PyTuple_GetItem(pair, 1) : NULL;
        done = item && put_entry(g, t, key, item);
    }
    Py_DECREF(items);
    return done;
}

static bool no_unknown_key(calling *g, const graft_type *t, PyObject *dict) {
    PyObject *key;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, NULL);) {
        if (PyUnicode_Check(key) && PySequence_Contains(field_names[t->index], key) > 0) continue;
        char text[48];
        graft_problem(&g->call, "%s has no field %s", t->name, spell(PyObject_Repr(key), text, sizeof text));
        return unless(g, false, PyExc_TypeError);
    }
    return true;
}

static bool put_struct(calling *g, const graft_type *t, PyObject *value) {
    bool dict = PyDict_Check(value);
    if (g->fit == FIT_EXACTLY && !shaped_alike(g, classes[t->index], true, value)) return false;
    if (g->fit == FIT_USUALLY && !dict && !(classes[t->index] && PyObject_TypeCheck(value, (PyTypeObject *)classes[t->index]))) return expected(g, t->name, value);
    if (!t->field_count) graft_put8(&g->call, 0);
    Py_ssize_t found = 0;
    const Py_ssize_t *offsets = (PyObject *)Py_TYPE(value) == classes[t->index] ? field_offsets[t->index] : NULL;
    for (uint32_t i = 0; i < t->field_count; i++) {
        PyObject *field = offsets ? *slot_of(value, offsets[i]) : NULL, *name = field ? NULL : PyTuple_GetItem(field_names[t->index], i);
        if (field) Py_INCREF(field);
        else field = dict ? Py_XNewRef(PyDict_GetItemWithError(value, name)) : PyObject_GetAttr(value, name);
        if (!field && PyErr_Occurred()) return false;
        if (!field && g->fit == FIT_EXACTLY) return graft_problem(&g->call, "it has no '%s'", t->fields[i].name);
        if (!field) graft_put_zero(&g->call, t->fields[i].type);
        bool done = !field || put_value(g, t->fields[i].type, field);
        found += field != NULL;
        Py_XDECREF(field);
        if (!done) return graft_within(&g->call, ".%s", t->fields[i].name);
    }
    return !dict || g->fit == FIT_LOOSELY || found == PyDict_Size(value) || no_unknown_key(g, t, value);
}

static bool put_any(calling *g, PyObject *value) {
    int overflow = 0;
    if (PyLong_Check(value)) PyLong_AsLongLongAndOverflow(value, &overflow);
    uint8_t tag = PyBool_Check(value)                           ? GRAFT_ANY_BOOL
                  : PyLong_Check(value)                         ? (overflow > 0 ? GRAFT_ANY_UINT : GRAFT_ANY_INT)
                  : PyFloat_Check(value)                        ? GRAFT_ANY_FLOAT
                  : PyUnicode_Check(value)                      ? GRAFT_ANY_STRING
                  : is_bytes(value)                             ? GRAFT_ANY_BYTES
                  : PyList_Check(value) || PyTuple_Check(value) ? GRAFT_ANY_LIST
                  : PyDict_Check(value)                         ? GRAFT_ANY_MAP
                                                                : GRAFT_ANY_NIL;
    if (tag == GRAFT_ANY_NIL) return expected(g, "None, bool, int, float, str, bytes, list or dict", value);
    graft_put8(&g->call, tag);
    return put_value(g, &graft_any_types[tag], value);
}

static bool put_container(calling *g, const graft_type *t, PyObject *value) {
    if (!graft_descend(&g->call)) return unless(g, false, PyExc_ValueError);
    bool done = t->kind == GRAFT_LIST ? put_list(g, t, value) : t->kind == GRAFT_MAP ? put_map(g, t, value) : put_struct(g, t, value);
    g->call.depth--;
    return done;
}

static bool put_fault(calling *g, PyObject *value) {
    if (!PyUnicode_Check(value) && !PyExceptionInstance_Check(value)) return expected(g, "an exception or its text", value);
    PyObject *text = PyObject_Str(value);
    graft_put8(&g->call, true);
    bool done = text && put_text(g, text);
    Py_XDECREF(text);
    return done;
}

bool put_value(calling *g, const graft_type *t, PyObject *value) {
    graft_call *c = &g->call;
    if (value == Py_None && graft_may_be_nil(t)) {
        graft_put_zero(c, t);
        return true;
    }
    switch (t->kind) {
    case GRAFT_BOOL:
        graft_put8(c, value == Py_True);
        return PyBool_Check(value) || expected(g, "bool", value);
    case GRAFT_INT: case GRAFT_UINT: return put_integer(g, t, value);
    case GRAFT_FLOAT: return put_float(g, t, value);
    case GRAFT_DURATION: return put_converted(g, "from_duration", "timedelta", value);
    case GRAFT_TIME: return put_converted(g, "from_time", "datetime", value);
    case GRAFT_STRING: return put_text(g, value);
    case GRAFT_BYTES: return put_bytes(g, t, value);
    case GRAFT_LIST: case GRAFT_MAP: case GRAFT_STRUCT: return put_container(g, t, value);
    case GRAFT_ANY: return put_any(g, value);
    case GRAFT_FAULT: return put_fault(g, value);
    case GRAFT_POINTER:
        graft_put8(c, true);
        return put_value(g, t->item, value);
    case GRAFT_CALLBACK:
        graft_put8(c, true);
        return PyCallable_Check(value) || expected(g, "a callable", value);
    default: /* Go checks its type */
        if (!PyObject_TypeCheck(value, (PyTypeObject *)handle_class)) return expected(g, t->item->name, value);
        graft_put64(c, ((handle *)value)->id);
        return !c->depth || keep(g, value);
    }
}
