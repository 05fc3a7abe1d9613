// A floating-point loop with no allocation. Usage: compute [STEPS]
#include <stdlib.h>

int main(int argc, char **argv) {
    double x = 0.5;
    for (long steps = argc > 1 ? atol(argv[1]) : 200000000; steps > 0; steps--)
        x = 3.9 * x * (1 - x);
    return x > 1;
}
