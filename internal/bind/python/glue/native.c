/* The extension module: functions with Python's rules for arguments, and the base classes of handles. */
#include "glue.h"

#include <dlfcn.h>
#include <structmember.h>

PyObject **classes, **field_names;
Py_ssize_t **field_offsets;
PyObject *support, *handle_class, *iterator_class;

/* places has room for the parameters, the timeout and the cancellation, in that order. */
static bool place_keyword(const graft_function *f, PyObject **places, PyObject *name, PyObject *value) {
    for (uint32_t i = 0; i < f->parameter_count + 2 * f->context; i++) {
        const char *own = i < f->parameter_count ? f->parameters[i].name : i == f->parameter_count ? "timeout" : "cancel";
        if ((f->variadic && i == f->parameter_count - 1) || PyUnicode_CompareWithASCIIString(name, own)) continue;
        if (places[i]) return PyErr_Format(PyExc_TypeError, "%s() got multiple values for argument '%U'", f->name, name);
        return (places[i] = value);
    }
    return PyErr_Format(PyExc_TypeError, "%s() got an unexpected keyword argument '%U'", f->name, name);
}

PyObject *call_with_keywords(const graft_function *f, PyObject *const *given, Py_ssize_t count, PyObject *keywords, graft_trial *trial) {
    Py_ssize_t fixed = f->parameter_count - f->variadic;
    PyObject *places[f->parameter_count + 2];
    if (count > fixed && !f->variadic)
        return PyErr_Format(PyExc_TypeError, "%s() takes %zd positional arguments but %zd were given", f->name, fixed, count);
    for (Py_ssize_t i = 0; i < f->parameter_count + 2; i++) places[i] = i < count && i < fixed ? given[i] : NULL;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(keywords); i++)
        if (!place_keyword(f, places, PyTuple_GetItem(keywords, i), given[count + i])) return NULL;
    for (Py_ssize_t i = 0; i < fixed; i++)
        if (!places[i]) return PyErr_Format(PyExc_TypeError, "%s() missing required argument '%s'", f->name, f->parameters[i].name);
    if (f->variadic && !(places[fixed] = count > fixed ? PyTuple_New(count - fixed) : Py_NewRef(Py_None))) return NULL;
    for (Py_ssize_t i = fixed; i < count; i++) PyTuple_SetItem(places[fixed], i - fixed, Py_NewRef(given[i]));
    PyObject *result = call_go(f, places, places[f->parameter_count], places[f->parameter_count + 1], trial);
    if (f->variadic) Py_DECREF(places[fixed]);
    return result;
}

PyObject *call_from_python(PyObject *self, PyObject *const *given, Py_ssize_t count, PyObject *keywords) {
    const graft_function *f = function_of(self);
    if (keywords || f->variadic || count != f->parameter_count) return call_with_keywords(f, given, count, keywords, NULL);
    return call_go(f, given, NULL, NULL, NULL);
}

static PyObject *function(PyObject *self, PyObject *arguments) {
    static PyModuleDef holder = {PyModuleDef_HEAD_INIT, .m_name = "go", .m_size = sizeof(struct bound)};
    unsigned index;
    PyObject *module_name;
    (void)self;
    if (!PyArg_ParseTuple(arguments, "IU", &index, &module_name)) return NULL;
    if (index >= graft_function_count) return PyErr_Format(PyExc_IndexError, "there is no function %u", index);
    PyObject *module = PyModule_Create(&holder);
    if (!module) return NULL;
    const graft_function *f = &graft_functions[index];
    struct bound *b = PyModule_GetState(module);
    *b = (struct bound){f, {strrchr(f->name, '.') + 1, (PyCFunction)(void (*)(void))(f->numeric ? call_with_numbers : call_from_python), METH_FASTCALL | METH_KEYWORDS, f->doc}};
    PyObject *made = PyCFunction_NewEx(&b->definition, module, module_name);
    Py_DECREF(module);
    return made;
}

/* Returns NULL unless the class has a slot for each field. */
static Py_ssize_t *find_slots(const graft_type *t, PyTypeObject *class) {
    Py_ssize_t *offsets = PyMem_Calloc(t->field_count + 1, sizeof *offsets);
    uint32_t found = 0;
    for (const PyMemberDef *m = PyType_GetSlot(class, Py_tp_members); offsets && m && m->name; m++)
        for (uint32_t i = 0; i < t->field_count; i++)
            if (m->type == T_OBJECT_EX && !strcmp(m->name, t->fields[i].name)) offsets[i] = m->offset, found++;
    if (found == t->field_count) return offsets;
    PyMem_Free(offsets);
    return NULL;
}

static PyObject *register_class(PyObject *self, PyObject *arguments) {
    unsigned index;
    PyObject *class;
    (void)self;
    if (!PyArg_ParseTuple(arguments, "IO!", &index, &PyType_Type, &class)) return NULL;
    if (index >= graft_type_count || (graft_types[index].kind == GRAFT_HANDLE && !PyType_IsSubtype((PyTypeObject *)class, (PyTypeObject *)handle_class)))
        return PyErr_Format(PyExc_TypeError, "%R cannot be type %u", class, index);
    /* What a reload replaces is never freed, since another thread may be in the middle of a value. */
    classes[index] = Py_NewRef(class);
    if (graft_types[index].kind == GRAFT_STRUCT) field_offsets[index] = find_slots(&graft_types[index], (PyTypeObject *)class);
    Py_RETURN_NONE;
}

static PyObject *start(PyObject *self, PyObject *module) {
    (void)self;
    support = Py_NewRef(module);
    return PyUnicode_FromString(graft_fingerprint);
}

static PyObject *mode(PyObject *self, PyObject *nothing) {
    (void)self, (void)nothing;
    return PyUnicode_FromString(graft_mode());
}

static PyObject *set_mode(PyObject *self, PyObject *name) {
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL), *problem = text ? graft_set_mode(text) : NULL;
    (void)self;
    if (problem) PyErr_SetString(PyExc_ValueError, problem);
    return text && !problem ? Py_NewRef(Py_None) : NULL;
}

static PyObject *live_handles(PyObject *self, PyObject *nothing) {
    (void)self, (void)nothing;
    return PyLong_FromLongLong(graft_live_handles());
}

static PyObject *release(PyObject *self, PyObject *nothing) {
    uint64_t id = ((handle *)self)->id;
    (void)nothing;
    ((handle *)self)->id = 0;
    if (id) {
        Py_BEGIN_ALLOW_THREADS
        graft_release(id);
        Py_END_ALLOW_THREADS
    }
    Py_RETURN_NONE;
}

static void deallocate(PyObject *self) {
    PyTypeObject *class = Py_TYPE(self);
    Py_DECREF(release(self, NULL));
    ((freefunc)PyType_GetSlot(class, Py_tp_free))(self);
    Py_DECREF(class);
}

static PyObject *step(PyObject *self) {
    if (!((handle *)self)->id) return NULL;
    PyObject *item = call_go(((handle *)self)->type->function, &self, NULL, NULL, NULL);
    if (!item && !PyErr_Occurred()) Py_DECREF(release(self, NULL));
    return item;
}

static bool make_classes(void) {
    static PyMethodDef methods[] = {{"close", release, METH_NOARGS, "Stop Go's sequence now."}, {0}};
    static PyType_Slot handle_slots[] = {{Py_tp_dealloc, deallocate}, {Py_tp_doc, "An object that lives in Go."}, {0}};
    static PyType_Slot iterator_slots[] = {{Py_tp_iter, PyObject_SelfIter}, {Py_tp_iternext, step}, {Py_tp_methods, methods}, {0}};
    enum { FLAGS = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION };
    static PyType_Spec handle_spec = {GRAFT_PACKAGE ".Handle", sizeof(handle), 0, FLAGS | Py_TPFLAGS_BASETYPE, handle_slots};
    static PyType_Spec iterator_spec = {GRAFT_PACKAGE ".Iterator", sizeof(handle), 0, FLAGS, iterator_slots};
    return (handle_class = PyType_FromSpec(&handle_spec)) && (iterator_class = PyType_FromSpecWithBases(&iterator_spec, handle_class));
}

static bool make_names(void) {
    classes = PyMem_Calloc(graft_type_count, sizeof *classes);
    field_names = PyMem_Calloc(graft_type_count, sizeof *field_names);
    field_offsets = PyMem_Calloc(graft_type_count, sizeof *field_offsets);
    if (!classes || !field_names || !field_offsets) return PyErr_NoMemory();
    for (const graft_type *t = graft_types; t < graft_types + graft_type_count; t++) {
        if (!(field_names[t->index] = PyTuple_New(t->field_count))) return false;
        for (uint32_t i = 0; i < t->field_count; i++) {
            PyObject *name = PyUnicode_InternFromString(t->fields[i].name);
            if (!name || PyTuple_SetItem(field_names[t->index], i, name)) return false;
        }
    }
    return true;
}

struct threads threads;

static void find_threads(void) {
    void *(*first)(void) = dlsym(RTLD_DEFAULT, "PyInterpreterState_Main");
    threads.newest_interpreter = dlsym(RTLD_DEFAULT, "PyInterpreterState_Head");
    threads.newest = dlsym(RTLD_DEFAULT, "PyInterpreterState_ThreadHead");
    threads.next = dlsym(RTLD_DEFAULT, "PyThreadState_Next");
    if (first && threads.newest_interpreter && threads.newest && threads.next) threads.interpreter = first();
}

PyMODINIT_FUNC PyInit_native(void) {
    static PyMethodDef functions[] = {
        {"function", function, METH_VARARGS, NULL},
        {"register", register_class, METH_VARARGS, NULL},
        {"cutover", new_cutover, METH_VARARGS, NULL},
        {"start", start, METH_O, NULL},
        {"mode", mode, METH_NOARGS, "Return where Go runs: inprocess, sidecar or private sidecar."},
        {"set_mode", set_mode, METH_O, "Choose inprocess or sidecar, before the first call."},
        {"live_handles", live_handles, METH_NOARGS, "Return the number of Go objects that this process holds."},
        {0},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = GRAFT_PACKAGE ".native", .m_size = -1, .m_methods = functions};
    graft_import();
    find_threads();
    PyObject *module = make_classes() && make_names() ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddObjectRef(module, "Handle", handle_class)) Py_CLEAR(module);
    return module;
}
