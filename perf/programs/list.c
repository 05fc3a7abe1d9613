// Builds a linked list of small blocks, all live at once, and frees it. Usage: list BLOCKS
#include <stdlib.h>

struct node {
    struct node *next;
};

int main(int argc, char **argv) {
    struct node *volatile head = NULL;
    for (long i = argc > 1 ? atol(argv[1]) : 2000000; i > 0; i--) {
        struct node *node = malloc(16 + i % 3 * 16);
        node->next = head;
        head = node;
    }
    while (head) {
        struct node *next = head->next;
        free(head);
        head = next;
    }
    return 0;
}
