// Allocates under the kinds of frame that unwinders get wrong.
#include <algorithm>
#include <alloca.h>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <map>
#include <regex>
#include <string>
#include <thread>

void *volatile sink;
volatile int work;
#define FRAME __attribute__((noipa)) void

FRAME leaf(size_t size) { sink = malloc(size), work = 1; }
FRAME variable(size_t size) { sink = alloca(size), leaf(size), work = 2; }

FRAME realigned(size_t size) {
    alignas(256) char aligned[300];
    sink = aligned, sink = alloca(size), variable(size), work = 3;
}

FRAME huge(size_t size) {
    char room[2 << 20];
    sink = room, realigned(size), work = 4;
}

FRAME recursive(int levels, unsigned path) {
    if (!levels)
        return path % 2 ? variable(path % 999) : realigned(path % 777);
    if (path >> levels % 16 & 1)
        sink = alloca(path % 64), recursive(levels - 1, path), work = 5;
    else
        recursive(levels - 1, path), work = 6;
}

FRAME handler(int) { realigned(55), work = 7; }

FRAME throwing() {
    struct Guard {
        ~Guard() { variable(66); }
    } guard;
    throw std::runtime_error(std::string(100, '!'));
}

int main() {
    huge(11);
    for (unsigned path = 1; path < 600; path++)
        recursive(path % 23 + (path % 50 ? 0 : 200), path * 2654435761u >> 12);
    std::signal(SIGUSR1, handler);
    std::raise(SIGUSR1);
    std::thread(std::function<void()>([] { recursive(9, 77); })).join();
    try {
        throwing();
    } catch (const std::exception &) {
        leaf(88);
    }
    int numbers[] = {5, 3, 8, 1, 9, 2};
    std::qsort(numbers, 6, sizeof(int), [](const void *a, const void *b) { return leaf(99), *(int *)a - *(int *)b; });
    return !std::regex_match("heap-42", std::regex("([a-z]+|[0-9])*-(\\d+)"));
}
