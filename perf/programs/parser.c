// Parses expressions nested up to 1,000 brackets deep by recursive descent. Usage: parser EXPRESSIONS
#include <stdlib.h>

struct node {
    char symbol;
    struct node *left, *right;
};

static const char *next;
static struct node *sum(void);

__attribute__((noinline)) static struct node *make(char symbol, struct node *left, struct node *right) {
    struct node *node = malloc(sizeof *node);
    *node = (struct node){symbol, left, right};
    return node;
}

__attribute__((noinline)) static struct node *atom(void) {
    if (*next++ != '(')
        return make(next[-1], NULL, NULL);
    struct node *inside = sum();
    next++;
    return inside;
}

__attribute__((noinline)) static struct node *product(void) {
    struct node *node = atom();
    while (*next == '*')
        next++, node = make('*', node, atom());
    return node;
}

__attribute__((noinline)) static struct node *sum(void) {
    struct node *node = product();
    while (*next == '+')
        next++, node = make('+', node, product());
    return node;
}

static void release(struct node *node) {
    if (node)
        release(node->left), release(node->right), free(node);
}

int main(int argc, char **argv) {
    static char text[5000];
    for (long i = argc > 1 ? atol(argv[1]) : 300; i > 0; i--) {
        int depth = 1 + rand() % 1000;
        char *end = text;
        for (int level = 0; level < depth; level++)
            *end++ = 'x', *end++ = rand() % 2 ? '+' : '*', *end++ = '(';
        *end++ = 'y';
        for (int level = 0; level < depth; level++)
            *end++ = ')';
        *end = 0;
        next = text;
        release(sum());
    }
    return 0;
}
