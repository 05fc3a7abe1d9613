// Each function uses its blocks in one way.
#include <cstdlib>
#include <string>
#include <vector>

#define HABIT extern "C" __attribute__((noipa)) void
void *volatile sink;

static void work(long steps) {
    for (volatile long step = 0; step < steps; step = step + 1)
        continue;
}

HABIT frees_at_once() { free(sink = malloc(40)); }

HABIT frees_the_one_before() {
    static void *before;
    void *block = sink = malloc(56);
    free(before);
    before = block;
}

HABIT works_with_it(long steps) {
    void *block = sink = malloc(72);
    work(steps);
    free(block);
}

HABIT works_briefly() { works_with_it(5000), sink = nullptr; }
HABIT works_long() { works_with_it(200000), sink = nullptr; }
HABIT never_frees() { sink = malloc(88); }

HABIT pushes_numbers() {
    std::vector<int> numbers;
    for (int number = 0; number < 1024; number++)
        numbers.push_back(number);
    sink = numbers.data();
}

HABIT pushes_strings() {
    static const std::string name(100, 'x');
    std::vector<std::string> names;
    for (int number = 0; number < 16; number++)
        names.push_back(name);
    sink = names.data();
}

HABIT reserves() {
    std::vector<int> numbers;
    numbers.reserve(1024);
    for (int number = 0; number < 1024; number++)
        numbers.push_back(number);
    sink = numbers.data();
}

HABIT reallocates() {
    void *block = nullptr;
    for (size_t size = 100; size <= 1000; size += 100)
        sink = block = realloc(block, size);
    free(sink = realloc(block, 10));
}

int main() {
    for (int round = 0; round < 200; round++) {
        never_frees(), works_briefly(), works_long();
        pushes_numbers(), pushes_strings(), reserves(), reallocates();
        for (int repeat = 0; repeat < 10; repeat++)
            frees_at_once();
        frees_the_one_before();
    }
}
