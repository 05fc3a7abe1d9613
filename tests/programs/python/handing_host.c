// Starts Python and hands its thread state to a worker, while the main thread goes on allocating in C.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#define CALL(name) ((void *(*)(void *))dlsym(library, #name))

static void *library, *volatile kept;
static char *source;
static _Atomic int is_done;

static void *run_python(void *state) {
    CALL(PyEval_RestoreThread)(state);
    CALL(PyRun_SimpleString)(source);
    CALL(PyEval_SaveThread)(NULL);
    is_done = 1;
    return NULL;
}

__attribute__((noipa)) static void churn(void) { free(kept = malloc(1003)); }

int main(int count, char **arguments) {
    library = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL), source = arguments[2];
    CALL(Py_Initialize)(NULL);
    pthread_t worker;
    pthread_create(&worker, NULL, run_python, CALL(PyEval_SaveThread)(NULL));
    while (!is_done)
        churn();
    pthread_join(worker, NULL);
}
