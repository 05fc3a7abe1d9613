// Counts the words of a generated text. It holds the whole text at once, and it leaks each line that it reads.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINES = 200000, BUCKETS = 65536 };

struct word {
    struct word *next;
    char *text;
    long count;
};

static struct word *table[BUCKETS];

static char *make_text(void) {
    char *text = malloc(LINES * 40), *end = text;
    for (int line = 0; line < LINES; line++)
        end += sprintf(end, "item%d colour%d size%d\n", rand() % 50000, rand() % 200, rand() % 20);
    return text;
}

static char *read_line(char **position) {
    size_t length = strcspn(*position, "\n");
    char *line = strndup(*position, length);
    *position += length + 1;
    return line;
}

static void count_word(const char *text) {
    unsigned hash = 0;
    for (const char *letter = text; *letter; letter++)
        hash = hash * 31 + *letter;
    struct word **slot = &table[hash % BUCKETS];
    while (*slot && strcmp((*slot)->text, text) != 0)
        slot = &(*slot)->next;
    if (!*slot) {
        *slot = calloc(1, sizeof **slot);
        (*slot)->text = strdup(text);
    }
    (*slot)->count++;
}

static long drain_table(void) {
    long total = 0;
    for (int bucket = 0; bucket < BUCKETS; bucket++) {
        for (struct word *word = table[bucket], *next; word; word = next) {
            next = word->next;
            total += word->count;
            free(word->text);
            free(word);
        }
    }
    return total;
}

int main(void) {
    char *text = make_text();
    for (char *position = text; *position;) {
        char *line = read_line(&position);
        for (char *word = strtok(line, " "); word; word = strtok(NULL, " "))
            count_word(word);
    }
    free(text);
    printf("%ld words\n", drain_table());
    return 0;
}
