// Starts its arguments with an empty environment through SPAWN, and prints the error, if any.
#define _GNU_SOURCE
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

int main(int count, char **words) {
    int child, error = SPAWN(&child, words[1], NULL, NULL, words + 1, (char *[]){NULL});
    if (error)
        puts(strerror(error));
    wait(NULL);
    return 0;
}
