// The hooks for system and popen. They take no environment, so another stands in for the process's while they run.
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hooks/next.h"
#include "hosts/preloaded/endings.h"
#include "hosts/preloaded/environment.h"

// Never unmapped: another thread may be reading the stand-in, or a cancelled one may have left it in place.
static struct lock room_lock;
static char *room;
static size_t room_bytes;

struct loan {
    char **own, **lent;
    uintptr_t checksum;
};

static uintptr_t checksum_of(char **environment) {
    uintptr_t sum = 0;
    while (*environment)
        sum = sum * 31 + (uintptr_t)*environment++;
    return sum;
}

static struct loan lend_environment(void) {
    struct loan loan = {.own = environ};
    struct inheritance plan = plan_inheritance(_PATH_BSHELL, loan.own);
    if (!plan.room_bytes || !lock_try(&room_lock))
        return loan;
    if (plan.room_bytes > room_bytes) {
        long pages = SYSCALL(mmap, NULL, 2 * plan.room_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        room = call_failed(pages) ? NULL : (char *)pages;
        room_bytes = room ? 2 * plan.room_bytes : 0;
    }
    if (room) {
        loan.checksum = checksum_of(loan.lent = environment_for_child(plan, room));
        environ = loan.lent;
    } else {
        lock_release(&room_lock);
    }
    return loan;
}

// If another thread has set a variable meanwhile, the stand-in has become the program's to keep.
static void end_loan(struct loan loan) {
    if (!loan.lent)
        return;
    if (environ == loan.lent && checksum_of(loan.lent) == loan.checksum)
        environ = loan.own;
    else
        room_bytes = 0;
    lock_release(&room_lock);
}

EXPORTED int system(const char *command) {
    struct loan loan = lend_environment();
    int status = NEXT(system)(command);
    end_loan(loan);
    note_child(0, command ? status : 0);
    return status;
}

EXPORTED FILE *popen(const char *command, const char *mode) {
    struct loan loan = lend_environment();
    FILE *stream = NEXT(popen)(command, mode);
    end_loan(loan);
    return stream;
}

EXPORTED int pclose(FILE *stream) {
    int status = NEXT(pclose)(stream);
    note_child(0, status);
    return status;
}
