// What the layers below cpython/ know of an interpreter in the process. cpython/ defines all of it.
#pragma once

#include "base/arch/arch.h"
#include "base/loader.h"

extern struct python_status {
    // Any thread that is in the core writes it. Beside tracemalloc, it stays PYTHON_DORMANT.
    enum { PYTHON_ABSENT, PYTHON_DORMANT, PYTHON_RUNNING } state;
    int (*is_finalizing)(void); // set before the interpreter runs Python code
} python_status;

// These need the caller to be in the core.
struct thread;
// Finds an interpreter that came with dlopen. The caller holds no lock.
void python_notice_module(const struct loaded_module *module);
uint32_t python_capture_stack(struct thread *thread, const struct caller *caller);
bool python_finish(void);

// Whether the profile has just ended, because the interpreter is about to clear its modules.
HOT bool python_has_ended(void) {
    return LOAD(python_status.state) == PYTHON_RUNNING && UNLIKELY(python_status.is_finalizing()) && python_finish();
}
