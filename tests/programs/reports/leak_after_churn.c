// Nearly all of byte time passes in the first moment, and nearly all of wall time in the slow leak after it.
#include <stdlib.h>
#include <unistd.h>

static void *volatile sink;

int main(void) {
    for (int round = 0; round < 20000; round++)
        free(sink = malloc(100000));
    for (int request = 0; request < 300; request++) {
        sink = malloc(20000); // leak
        usleep(4000);
    }
}
