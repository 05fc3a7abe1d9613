// Clears its environment and closes its descriptors, then starts itself in every way there is.
// build: cc -O2 -g -fno-optimize-sibling-calls -pthread {src} -o {out}
// status: 0
// end: 255000 in_child < main
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void *volatile sink;

__attribute__((noinline)) void in_child(int bit) { sink = malloc(1000 << bit); }

int main(int count, char **words) {
    if (count > 1)
        return in_child(atoi(words[1])), 0;
    char command[4200], *self = words[0], *nothing[] = {NULL}, *other[] = {"LD_PRELOAD=libm.so.6", NULL};
    clearenv();
    for (int file = 0; file < 1024; file++)
        close(file);
    snprintf(command, sizeof command, "'%s' 0", self);
    if (system(command))
        return 1;
    snprintf(command, sizeof command, "'%s' 1", self);
    if (pclose(popen(command, "r")) || environ)
        return 2;
    posix_spawnp(NULL, self, NULL, NULL, (char *[]){self, "2", NULL}, other);
    if (!fork())
        execle(self, self, "3", NULL, nothing);
    if (!fork())
        fexecve(open(self, O_RDONLY), (char *[]){self, "4", NULL}, nothing);
    if (!fork())
        syscall(SYS_execve, self, (char *[]){self, "5", NULL}, NULL);
    if (!vfork())
        execvp("env", (char *[]){"env", "-i", self, "6", NULL});
    if (!fork())
        execlp("sh", "sh", "-c", "unset LD_PRELOAD; \"$0\" 7", self, NULL);
    int status, ended = 0;
    while (wait(&status) > 0)
        ended += !status;
    return ended == 6 ? 0 : 3;
}
