// The hook for mlockall, which fails if the address space, with the core's tables in it, is larger than a limit.
#include <sys/mman.h>
#include <sys/resource.h>

#include "heap/shortage.h"
#include "hooks/next.h"

EXPORTED int mlockall(int flags) {
    int result = NEXT(mlockall)(flags);
    struct rlimit limit;
    bool is_over_limit = result && errno == ENOMEM && !SYSCALL(prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
    return is_over_limit && gives_up_tables_to_fit(limit.rlim_cur) ? NEXT(mlockall)(flags) : result;
}
