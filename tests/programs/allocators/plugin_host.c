// Loads the plugin that it is given, in the way that it is told, uses it and unloads it, three times.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    for (int round = 0; round < 3; round++) {
        int flags = RTLD_LAZY | (strcmp(argv[1], "deepbind") ? 0 : RTLD_DEEPBIND);
        void *plugin = strcmp(argv[1], "dlmopen") ? dlopen(argv[2], flags) : dlmopen(LM_ID_NEWLM, argv[2], flags);
        if (!plugin)
            return puts(dlerror()), 1;
        void (*keep)(void) = dlsym(plugin, "plugin_keep"), (*give_back)(void) = dlsym(plugin, "plugin_give_back");
        for (int index = 0; index < 10; index++)
            give_back(), keep();
        dlclose(plugin);
    }
}
