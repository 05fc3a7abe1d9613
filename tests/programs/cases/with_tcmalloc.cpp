// Runs on tcmalloc, whose operator new never calls malloc, in threads and in a forked child.
// build: c++ -std=c++17 -O2 -g -fno-optimize-sibling-calls -pthread {src} -o {out} -l:libtcmalloc_minimal.so.4
// status: 0
// end: 32000 tiny_blocks
// end: 5000000 large_block
// end: 900 in_child
#include <cstdlib>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

void *volatile sink;

__attribute__((noinline)) void tiny_blocks() {
    for (int index = 0; index < 1000; index++) {
        long *volatile passing = new long;
        sink = new long;
        delete passing;
    }
}

__attribute__((noinline)) void large_block() { sink = realloc(calloc(10, 10), 5000000); }
__attribute__((noinline)) void in_child() { sink = new char[900]; }

int main() {
    std::vector<std::thread> threads;
    for (int index = 0; index < 4; index++)
        threads.emplace_back(tiny_blocks);
    if (!fork())
        in_child(), _exit(0);
    for (auto &thread : threads)
        thread.join();
    large_block();
    int status;
    return wait(&status) < 0 || status;
}
