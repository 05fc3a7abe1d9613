// Known sizes behind wrappers, inlining and overloads. Tests refer to the functions, not to the lines.
#include <cstdlib>

#define APART __attribute__((noinline, noipa))

void *volatile kept;
volatile int turn;

namespace pool {
APART void *take(int size) { return turn++, kept = malloc(size); }
APART void *take(double size) { return turn++, kept = malloc(static_cast<size_t>(size)); }
} // namespace pool

static inline __attribute__((always_inline)) void inlined(size_t size) { kept = malloc(size); }
APART void by_int() { pool::take(1000), turn++; }
APART void by_double() { pool::take(2000.0), turn++; }
APART void by_inlined() { inlined(4000), turn++; }
APART void spike() { free(kept = malloc(1 << 20)), turn++; }
APART void regrow() { kept = realloc(kept, 8000), turn++; }

int main() {
    by_int();
    by_double();
    spike();
    by_inlined();
    regrow();
    by_inlined();
    return 0;
}
