// Ends with many live blocks: a hash table of chained entries, each with a key. Usage: heap_graph BLOCKS
#include <stdlib.h>

struct entry {
    struct entry *next;
    char *key;
};

struct entry **table;

int main(int argc, char **argv) {
    unsigned long count = (argc > 1 ? atol(argv[1]) : 1000000) / 2;
    table = calloc(count, sizeof *table);
    for (unsigned long i = 0; i < count; i++) {
        struct entry *entry = malloc(sizeof *entry + i % 3 * 16),
                     **bucket = &table[(i * 0x9e3779b97f4a7c15 >> 32) % count];
        *entry = (struct entry){*bucket, calloc(1, 20 + i % 40)};
        *bucket = entry;
    }
}
