// A Python type whose tp_traverse crashes or never returns, if it is called in any process but the first.
#include <Python.h>

typedef struct {
    PyObject_HEAD PyObject *kept;
    int hangs, pid;
} Awkward;

static int traverse(Awkward *self, visitproc visit, void *arg) {
    if (getpid() != self->pid)
        self->hangs ? (void)({ for (;;) pause(); }) : abort();
    Py_VISIT(self->kept);
    return 0;
}

static int init(Awkward *self, PyObject *arguments, PyObject *keywords) {
    self->pid = getpid();
    return PyArg_ParseTuple(arguments, "Op", &self->kept, &self->hangs) ? Py_INCREF(self->kept), 0 : -1;
}

static PyTypeObject type = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "Awkward",
                            .tp_basicsize = sizeof(Awkward),
                            .tp_flags = Py_TPFLAGS_HAVE_GC,
                            .tp_new = PyType_GenericNew,
                            .tp_init = (initproc)init,
                            .tp_traverse = (traverseproc)traverse};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "awkward_type"};

PyMODINIT_FUNC PyInit_awkward_type(void) {
    PyObject *module = PyModule_Create(&definition);
    return module && !PyModule_AddType(module, &type) ? module : NULL;
}
