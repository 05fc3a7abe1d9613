// The process's first allocation comes from a library's constructor, within bindtextdomain and under its lock.
// build: cc -O2 -g -shared -fPIC -DLIBRARY {src} -o {dir}/libtranslated.so
// build: cc -O2 -g -fno-optimize-sibling-calls {src} -Wl,--no-as-needed {dir}/libtranslated.so -o {out}
// status: 0
// end: 1000 hold < main
#include <dlfcn.h>
#include <libintl.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef LIBRARY
__attribute__((constructor)) static void start(void) {
    bindtextdomain("library", "/nowhere");
    bindtextdomain("another", "/nowhere");
}
#else
void *volatile sink;

__attribute__((noinline)) void hold(void) { sink = malloc(1000); }

int main(void) {
    alarm(5);
    gettext("anything");
    bindtextdomain("program", "/nowhere");
    textdomain("program");
    hold();
    return dlerror() != NULL;
}
#endif
