// What happens around a call of a patched function.
//
// The hook may be called with any lock of the program's held and little stack. It may not allocate or change errno.
#pragma once

#include <unwind.h>

#include "allocators/plan.h"
#include "heap/record.h"

// It lies in the hook's frame. The assembly fills in the fields up to `entry`, and puts the registers back from them.
struct call {
    uintptr_t registers[18]; // those that a function may change, the arguments first
    struct caller caller;
    const struct entry *entry;

    struct call *outer;
    uintptr_t block, pool, *out;
    size_t size_bytes;
    bool was_inside, is_counted;
    struct old_block old;
};

// The assembly's view.
#define CALL_BYTES "320"
#define CALL_CALLER "144"
#define CALL_ENTRY "168"
#define ENTRY_ORIGINAL "24"
#define ENTRY_TRAITS "46"
_Static_assert(sizeof(struct call) <= 320 && offsetof(struct call, caller) == 144 &&
                   offsetof(struct call, entry) == 168 && offsetof(struct entry, original) == 24 &&
                   offsetof(struct entry, traits) == 46,
               "the assembly's offsets");

// False if nothing is left to do afterwards, so that the hook can jump to the function.
bool call_begin(struct call *call);
void call_end(struct call *call, uintptr_t result);
// The hook's personality routine: an exception that passes through it ends the call as a failure.
_Unwind_Reason_Code call_unwind(int version, _Unwind_Action actions);
