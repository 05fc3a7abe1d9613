// Builds the graph that its input describes: sizes, then edges, then what the four roots point to.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NODES = 1000 };

char *volatile root0, *volatile root1, *volatile root2;
__thread char *volatile root3;
static char *volatile all[MOST_NODES];

static long next_number(void) {
    long number;
    if (scanf("%ld", &number) != 1)
        abort();
    return number;
}

__attribute__((noinline)) static void make_nodes(long count) {
    for (long index = 0; index < count; index++)
        all[index] = calloc(1, next_number());
}

__attribute__((noinline)) static void build(void) {
    make_nodes(next_number());
    for (long count = next_number(); count--;) {
        long from = next_number(), word = next_number(), to = next_number(), offset = next_number();
        ((char *volatile *)all[from])[word] = all[to] + offset;
    }
    root0 = all[next_number()], root1 = all[next_number()], root2 = all[next_number()], root3 = all[next_number()];
    for (int index = 0; index < MOST_NODES; index++)
        all[index] = NULL;
}

__attribute__((noinline)) static void wipe_stack(void) {
    char room[1 << 16];
    explicit_bzero(room, sizeof room);
}

int main(void) {
    build();
    wipe_stack();
}
