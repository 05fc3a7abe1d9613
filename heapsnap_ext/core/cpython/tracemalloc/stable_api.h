// The functions of CPython's C API that --tracer=tracemalloc calls. They are the same in every build from 3.9 on.
#pragma once

#include <sys/types.h>

#include "base/system.h"

// PyMethodDef.
struct python_method {
    const char *name;
    void *function;
    int flags;
    const char *doc;
};

enum { TAKES_ARGUMENTS = 1, TAKES_KEYWORDS = 2, TAKES_NOTHING = 4, FILE_INPUT = 257 };

// clang-format off
#define EACH_STABLE_FUNCTION(DO)                                                                                       \
    DO(int, Py_IsInitialized, void)                                                                                    \
    DO(int, Py_AddPendingCall, int (*)(void *), void *)                                                                \
    DO(int, PySys_AddAuditHook, int (*)(const char *, void *, void *), void *)                                         \
    DO(int, PyGILState_Ensure, void)                                                                                   \
    DO(void, PyGILState_Release, int)                                                                                  \
    DO(void *, PyEval_SaveThread, void)                                                                                \
    DO(void, PyEval_RestoreThread, void *)                                                                             \
    DO(void, PyErr_Clear, void)                                                                                        \
    DO(void, Py_DecRef, void *)                                                                                        \
    DO(void *, Py_BuildValue, const char *, ...)                                                                       \
    DO(void *, PyRun_StringFlags, const char *, int, void *, void *, void *)                                           \
    DO(void *, PyCFunction_NewEx, struct python_method *, void *, void *)                                              \
    DO(void *, PyObject_Call, void *, void *, void *)                                                                  \
    DO(void *, PyObject_CallFunction, void *, const char *, ...)                                                       \
    DO(int, PyObject_IsTrue, void *)                                                                                   \
    DO(void *, PyDict_GetItemString, void *, const char *)                                                             \
    DO(ssize_t, PyList_Size, void *)                                                                                   \
    DO(void *, PyList_GetItem, void *, ssize_t)                                                                        \
    DO(ssize_t, PyTuple_Size, void *)                                                                                  \
    DO(void *, PyTuple_GetItem, void *, ssize_t)                                                                       \
    DO(unsigned long long, PyLong_AsUnsignedLongLongMask, void *)                                                      \
    DO(void *, PyUnicode_AsEncodedString, void *, const char *, const char *)                                          \
    DO(int, PyBytes_AsStringAndSize, void *, char **, ssize_t *)                                                       \
    DO(int, PyTraceMalloc_Track, unsigned, uintptr_t, size_t)                                                          \
    DO(int, PyTraceMalloc_Untrack, unsigned, uintptr_t)
// clang-format on

#define DECLARE_STABLE_FUNCTION(result, name, ...) result (*name)(__VA_ARGS__);
extern struct stable_api {
    EACH_STABLE_FUNCTION(DECLARE_STABLE_FUNCTION)
} api;

HOT uint64_t number_at(void *tuple, ssize_t index) {
    return api.PyLong_AsUnsignedLongLongMask(api.PyTuple_GetItem(tuple, index));
}
