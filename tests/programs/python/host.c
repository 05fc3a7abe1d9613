// Starts and ends a Python for each source it is given, then goes on. It may be linked with the library already.
#include <dlfcn.h>
#include <stdlib.h>

#define CALL(name) ((int (*)(void))dlsym(library, #name))()

void *volatile kept;

__attribute__((noipa)) static void after_python(void) { kept = malloc(301000), kept = NULL; }

int main(int count, char **arguments) {
    void *library = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    for (int index = 2; index < count; index++) {
        CALL(Py_Initialize);
        if (((int (*)(const char *))dlsym(library, "PyRun_SimpleString"))(arguments[index]) || CALL(Py_FinalizeEx))
            return 1;
    }
    if (!getenv("ENDS_WITH_PYTHON"))
        after_python();
}
