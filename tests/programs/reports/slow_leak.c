// A slow leak beside a large constant buffer, a one-off step and scratch memory that comes and goes.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *volatile sink;

static void *filled(size_t size) { return sink = memset(malloc(size), 1, size); }

int main(void) {
    filled(64 << 20); // buffer
    for (int request = 0; request < 400; request++) {
        void *scratch = filled(20000);
        filled(5000); // leak
        if (request == 200)
            filled(16 << 20); // step
        free(scratch);
        usleep(500);
    }
}
