// Does what its arguments say, in order. Each is a step's name, perhaps with `=VALUE`.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define STEP __attribute__((noinline, noclone))

void *volatile sink;
static volatile unsigned turns, churned;

STEP void hold(size_t size) { sink = malloc(size), sink && memset(sink, 1, size); }
STEP void reserve(size_t size) { sink = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

// One block of 100 bytes from each of 2^levels stacks.
STEP void branch(int levels) {
    if (!levels) {
        sink = malloc(100);
        return;
    }
    branch(levels - 1), turns++;
    branch(levels - 1), turns--;
}

// At any instant a thread holds blocks of 1,000 bytes from `first`, and as many of 24 from `second`, or one fewer.
STEP void *first(void *old, size_t size) { return realloc(old, size); }
STEP void *second(void) { return malloc(24); }

static void *churn(void *unused) {
    void *pairs[3000][2];
    for (unsigned round = 1;; round++) {
        int count = round * 7919 % 3000;
        for (int index = 0; index < count; index++)
            pairs[index][0] = first(first(NULL, 1000), 1000), pairs[index][1] = second();
        while (count--)
            free(pairs[count][1]), free(pairs[count][0]);
        churned = 1;
    }
    return NULL;
}

// For ever, replaces one of many blocks of 100 bytes with one from a random stack of 2^levels.
STEP void *descend(int levels, unsigned path) {
    void *block = !levels ? malloc(100) : path & 1 ? descend(levels - 1, path / 2) : NULL;
    return turns++, block ? block : descend(levels - 1, path / 2);
}

static void *roam(void *levels) {
    static void *blocks[1 << 14];
    for (unsigned turn = 0;; turn = (turn + 1) % (1 << 14))
        free(blocks[turn]), blocks[turn] = descend((long)levels, rand());
    return NULL;
}

static void name_signal(int number) { dprintf(1, "signal %d\n", number); }

static void await_line(void) {
    for (char letter = 0; letter != '\n' && read(0, &letter, 1) == 1;)
        continue;
}

static void filter_system_call(int number, unsigned action) {
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1),
                                  BPF_STMT(BPF_RET, action), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps});
}

// The child goes on with the steps.
static void fork_and_wait(void) {
    int status;
    if (fork())
        wait(&status), exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

static int act(char **words);
static char **handlers_steps;
static void act_in_handler(int number) { exit(act(handlers_steps)); }
static void *act_and_exit(void *words) { exit(act(words)); }

int main(int count, char **words) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    return act(words);
}

static int act(char **words) {
    for (char *step; (step = *++words);) {
        char *value = strchrnul(step, '=');
        value += !!*value;
        long number = atol(value);
#define IS(name) (strcspn(step, "=") == strlen(name) && !strncmp(step, name, strlen(name)))
        if (IS("hold"))
            hold(number);
        else if (IS("free"))
            free(sink);
        else if (IS("reserve"))
            reserve(number);
        else if (IS("touch"))
            memset(sink, 1, number);
        else if (IS("unmap"))
            munmap(sink, number);
        else if (IS("branch"))
            branch(number);
        else if (IS("churn"))
            for (pthread_t thread; number--;)
                pthread_create(&thread, NULL, churn, NULL);
        else if (IS("churned"))
            while (!churned)
                usleep(100);
        else if (IS("fill"))
            for (int file = creat(value, 0600); write(file, (char[4096]){0}, 4096) > 0;)
                continue;
        else if (IS("roam"))
            pthread_create(&(pthread_t){0}, NULL, roam, (void *)number);
        else if (IS("spin"))
            while (clock() < number * (CLOCKS_PER_SEC / 1000))
                for (int turn = 0; turn < 100000; turn++)
                    turns++;
        else if (IS("nap"))
            usleep(number);
        else if (IS("pid"))
            dprintf(1, "%d\n", getpid());
        else if (IS("await"))
            await_line();
        else if (IS("catch"))
            signal(number, name_signal);
        else if (IS("close"))
            close(number);
        else if (IS("forbid"))
            filter_system_call(number, SECCOMP_RET_KILL_PROCESS);
        else if (IS("refuse"))
            filter_system_call(number, SECCOMP_RET_ERRNO | ENOSYS);
        else if (IS("guard"))
            prctl(PR_SET_DUMPABLE, 0);
        else if (IS("handler"))
            handlers_steps = words, signal(SIGUSR2, act_in_handler), kill(getpid(), SIGUSR2);
        else if (IS("thread"))
            pthread_create(&(pthread_t){0}, NULL, act_and_exit, words), pthread_exit(NULL);
        else if (IS("fork"))
            fork_and_wait();
        else if (IS("daemon"))
            number = daemon(1, 1);
        else if (IS("system"))
            number = system(value);
        else if ((IS("user") && setuid(number)) || (IS("chroot") && chroot(value)))
            return 90;
        else if (IS("kill"))
            raise(number);
        else if (IS("exit"))
            return number;
        else if (IS("exec"))
            return execvp(words[1], words + 1), 91;
    }
    return 0;
}
