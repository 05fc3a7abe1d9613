// Fills a table through a lambda, whose name has a #, then frees half of it.
#include <cstdlib>

void *blocks[200];

template <typename Fill> __attribute__((noinline)) void each(int first, int step, Fill fill) {
    for (int index = first; index < 200; index += step) fill(index);
}

__attribute__((noinline)) void *row(int size) { return malloc(size); }

int main() {
    each(0, 2, [](int index) { blocks[index] = row(10000); });
    each(1, 2, [](int index) { blocks[index] = row(2000); });
    void *small = malloc(30), *smaller = malloc(20);
    each(0, 2, [](int index) { free(blocks[index]); });
    return !small || !smaller;
}
