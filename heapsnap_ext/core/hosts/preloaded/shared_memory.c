// The hooks for System V's shared memory; see hooks/mmap.h.
#include <sys/shm.h>

#include "base/table.h"
#include "hooks/mmap.h"
#include "hooks/next.h"

static PER_SESSION struct table segment_sizes; // by address, as shmdt is not told; under the mappings' lock

EXPORTED void *shmat(int segment, const void *wanted, int flags) {
    void *address = NEXT(shmat)(segment, wanted, flags);
    struct shmid_ds status;
    if (address == (void *)-1 || !address || SYSCALL(shmctl, segment, IPC_STAT, &status))
        return address;
    record_mapping(span_of(address, status.shm_segsz), HS_SHARED_OBJECT, CALLER);
    if (enter_core()) {
        if (mappings_lock()) {
            table_set(&segment_sizes, (uintptr_t)address, status.shm_segsz);
            mappings_unlock();
        }
        leave_core();
    }
    return address;
}

EXPORTED int shmdt(const void *address) {
    __typeof__(&shmdt) next = NEXT(shmdt);
    struct thread *thread = enter_before_release(span_of(address, 1));
    int result = next(address);
    if (thread) {
        if (!result)
            mappings_remove(thread, span_of(address, table_remove(&segment_sizes, (uintptr_t)address)));
        leave_after_release();
    }
    return result;
}
