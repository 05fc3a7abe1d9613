// 2^17 stacks each leak 8 bytes in every one of 48 rounds, so all of them change between any two snapshots.
#include <stdlib.h>

void *volatile sink;
volatile int went_left, went_right;

__attribute__((noipa)) static void descend(int levels) {
    if (!levels) {
        sink = malloc(8);
        return;
    }
    descend(levels - 1), went_left++;
    descend(levels - 1), went_right++;
}

int main(void) {
    for (int round = 0; round < 48; round++)
        descend(17);
}
