// Times one operation, raising the repetitions until a measurement lasts a second. Usage: micro OPERATION
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>

static void *volatile kept;
static volatile int returns;

// Each allocation follows its own descent, so that its stack has to be walked anew.
__attribute__((noinline)) static void allocate_at_depth(int depth) {
    if (depth > 1)
        allocate_at_depth(depth - 1);
    else
        free(kept = malloc(64));
    returns = depth;
}

template <class Operation> static std::function<void(long)> repeated(Operation operation) {
    return [=](long repetitions) {
        for (long i = 0; i < repetitions; i++)
            operation(i);
    };
}

int main(int argc, char **argv) {
    const std::map<std::string, std::function<void(long)>> operations = {
        {"malloc-free", repeated([](long) { kept = malloc(64), free(kept); })},
        {"realloc", repeated([](long i) { kept = realloc(kept, 64 + i % 64 * 16); })},
        {"new-delete", repeated([](long) { kept = new long, delete static_cast<long *>(kept); })},
        {"unwind-5", repeated([](long) { allocate_at_depth(5); })},
        {"unwind-30", repeated([](long) { allocate_at_depth(30); })},
        {"unwind-100", repeated([](long) { allocate_at_depth(100); })},
    };
    const auto &run = operations.at(argc > 1 ? argv[1] : "malloc-free");
    for (long repetitions = 1000;;) {
        const auto start = std::chrono::steady_clock::now();
        run(repetitions);
        const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        if (seconds >= 1)
            return std::printf("seconds: %g\n", seconds / repetitions) < 0;
        repetitions *= std::min(30.0, 1.2 / seconds);
    }
}
