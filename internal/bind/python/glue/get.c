/* Go's values, read for Python. Each function returns a new reference, or NULL with an exception set. */
#include "glue.h"

static PyObject *decode(graft_span text) { return PyUnicode_DecodeUTF8(text.data, (Py_ssize_t)text.length, "surrogateescape"); }

/* Keys and names come again in result after result. Handing out the same str spares making it, hashing it and freeing it. The
 * GIL guards these. */
static struct remembered {
    PyObject *object;
    uint8_t length;
    char bytes[23];
} short_texts[256];

PyObject *get_text(graft_call *c) {
    graft_span text = graft_get_bytes(c);
    if (text.length < 2 || text.length > sizeof short_texts->bytes) return decode(text);
    const uint8_t *b = (const uint8_t *)text.data;
    uint32_t sample = b[0] | b[text.length / 2] << 8 | b[text.length - 1] << 16 | (uint32_t)text.length << 24;
    struct remembered *r = &short_texts[sample * 0x9e3779b1u >> 24];
    if (r->length != text.length || memcmp(r->bytes, text.data, text.length)) {
        PyObject *object = decode(text);
        if (!object) return NULL;
        Py_XDECREF(r->object);
        r->object = object;
        memcpy(r->bytes, text.data, r->length = (uint8_t)text.length);
    }
    Py_INCREF(r->object);
    return r->object;
}

PyObject *get_fields(graft_call *c, const graft_field *fields, uint32_t count) {
    PyObject *values = PyTuple_New(count);
    for (uint32_t i = 0; values && i < count; i++) {
        PyObject *value = get_value(c, fields[i].type);
        if (!value || PyTuple_SetItem(values, i, value)) Py_CLEAR(values);
    }
    return values;
}

static PyObject *get_list(graft_call *c, const graft_type *item) {
    uint32_t count = graft_get_count(c);
    PyObject *list = PyList_New(count);
    for (uint32_t i = 0; list && i < count; i++) {
        PyObject *value = get_value(c, item);
        if (!value || PyList_SetItem(list, i, value)) Py_CLEAR(list);
    }
    return list;
}

static PyObject *get_map(graft_call *c, const graft_type *key_type, const graft_type *item) {
    PyObject *dict = PyDict_New();
    for (uint32_t left = graft_get_count(c); dict && left > 0; left--) {
        PyObject *key = get_value(c, key_type), *value = key ? get_value(c, item) : NULL;
        if (!value || PyDict_SetItem(dict, key, value)) Py_CLEAR(dict);
        Py_XDECREF(key);
        Py_XDECREF(value);
    }
    return dict;
}

static PyObject *class_of(const graft_type *t) {
    PyObject *class = t->kind == GRAFT_ITERATOR ? iterator_class : classes[t->index];
    return class ? class : PyErr_Format(PyExc_ImportError, "the module of %s has not been imported", t->name);
}

static PyObject *get_slots(graft_call *c, const graft_type *t, const Py_ssize_t *offsets) {
    PyObject *value = PyType_GenericAlloc((PyTypeObject *)classes[t->index], 0);
    for (uint32_t i = 0; value && i < t->field_count; i++)
        if (!(*slot_of(value, offsets[i]) = get_value(c, t->fields[i].type))) Py_CLEAR(value);
    return value;
}

static PyObject *get_struct(graft_call *c, const graft_type *t) {
    if (!t->field_count) graft_get8(c);
    if (field_offsets[t->index]) return get_slots(c, t, field_offsets[t->index]);
    PyObject *class = class_of(t), *fields = class ? get_fields(c, t->fields, t->field_count) : NULL;
    PyObject *value = fields ? PyObject_CallObject(class, fields) : NULL;
    Py_XDECREF(fields);
    return value;
}

static PyObject *get_handle(graft_call *c, const graft_type *t) {
    uint64_t id = graft_get64(c);
    if (!id) Py_RETURN_NONE;
    PyObject *class = class_of(t);
    handle *h = class ? (handle *)PyType_GenericAlloc((PyTypeObject *)class, 0) : NULL;
    if (h) h->id = id, h->type = t;
    return (PyObject *)h;
}

static PyObject *get_time(graft_call *c) {
    long long parts[3];
    graft_get(c, parts, sizeof parts);
    return PyObject_CallMethod(support, "to_time", "LLL", parts[0], parts[1], parts[2]);
}

PyObject *get_value(graft_call *c, const graft_type *t) {
    graft_span bytes;
    switch (t->kind) {
    case GRAFT_BOOL: return PyBool_FromLong(graft_get8(c));
    case GRAFT_INT: return PyLong_FromLongLong((long long)graft_get64(c));
    case GRAFT_UINT: return PyLong_FromUnsignedLongLong(graft_get64(c));
    case GRAFT_FLOAT: return PyFloat_FromDouble(graft_get_float(c));
    case GRAFT_DURATION: return PyObject_CallMethod(support, "to_duration", "L", (long long)graft_get64(c));
    case GRAFT_TIME: return get_time(c);
    case GRAFT_STRING: return get_text(c);
    case GRAFT_BYTES:
        bytes = graft_get_bytes(c);
        return PyBytes_FromStringAndSize(bytes.data, (Py_ssize_t)bytes.length);
    case GRAFT_LIST: return get_list(c, t->item);
    case GRAFT_MAP: return get_map(c, t->key, t->item);
    case GRAFT_POINTER: return graft_get8(c) ? get_value(c, t->item) : Py_NewRef(Py_None);
    case GRAFT_FAULT: return graft_get8(c) ? get_text(c) : Py_NewRef(Py_None);
    case GRAFT_STRUCT: return get_struct(c, t);
    case GRAFT_HANDLE: return get_handle(c, t->item);
    case GRAFT_ITERATOR: return get_handle(c, t);
    default: return (t = graft_get_any(c)) ? get_value(c, t) : Py_NewRef(Py_None);
    }
}
