// A C program loads a C++ library, and with it libstdc++; the library allocates, throws and is unloaded.
// build: c++ -x c++ -O2 -g -fno-optimize-sibling-calls -shared -fPIC {src} -o {dir}/plugin.so
// build: cc -O2 -g -fno-optimize-sibling-calls {src} -o {out} -ldl
// status: 0
// end: 12000..12100 plugin_work < main
#ifdef __cplusplus
#include <new>
#include <string>

char *volatile sink;

extern "C" int plugin_work(void) {
    std::string text(5000, 'x');
    sink = new char[6000];
    try {
        sink = new char[(size_t)1 << (text.size() / 100 + 10)];
    } catch (const std::bad_alloc &) {
        return 0;
    }
    return 1;
}
#else
#include <dlfcn.h>

int main(void) {
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen("./plugin.so", RTLD_LAZY | RTLD_LOCAL);
        if (!plugin || ((int (*)(void))dlsym(plugin, "plugin_work"))() || dlclose(plugin))
            return 1;
    }
    return 0;
}
#endif
