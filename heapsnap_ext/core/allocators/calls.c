// See calls.h.
#include "allocators/calls.h"

#include <string.h>

#include "heap/sampling.h"

// Only its own thread uses it. A longjmp may leave it pointing at a frame that is gone.
static __thread struct {
    struct call *call; // NULL if there is none
    struct caller caller;
} innermost __attribute__((tls_model("initial-exec")));

HOT void set_innermost(struct call *call) {
    if ((innermost.call = call))
        innermost.caller = call->caller;
}

// A call that goes on is further out on the stack than this one, and still has its return address.
READS_ANY_FRAME HOT bool is_innermost_abandoned(const struct call *call) {
    const struct caller *caller = &innermost.caller;
    return innermost.call && (caller->sp <= call->caller.sp || ((uintptr_t *)caller->sp)[-1] != caller->pc);
}

HOT uintptr_t argument(const struct call *call, uint8_t position, uintptr_t otherwise) {
    return position == NO_ARGUMENT ? otherwise : call->registers[position];
}

// An allocator's blocks are told apart by their addresses, as not all of its functions need be given the pool.
static uintptr_t scope_of(const struct entry *entry) { return ~(uintptr_t)entry->allocator; }

static void take_from_pool(const struct call *call) {
    struct thread *thread = enter_core();
    if (!thread)
        return;
    if (call->entry->role == ROLE_CLEARS)
        pools_clear(thread, call->pool);
    else
        pools_remove(thread, scope_of(call->entry), call->block);
    leave_core();
}

static void add_to_pool(const struct call *call, uintptr_t block) {
    struct thread *thread = enter_core();
    if (!thread)
        return;
    pools_add(thread, scope_of(call->entry), call->pool, block, call->size_bytes, &call->caller);
    leave_core();
}

// A pool's own memory stays visible to the hooks, and its blocks are then carved out of that.
__attribute__((noinline)) static bool begin_in_pool(struct call *call) {
    call->pool = argument(call, call->entry->pool, scope_of(call->entry));
    if (call->block || call->entry->role == ROLE_CLEARS)
        take_from_pool(call);
    call->is_counted = !call->outer && !call->was_inside;
    return call->is_counted && call->entry->role >= ROLE_RESIZES;
}

static bool free_visited(const void *heap, const void *area, void *block, size_t size_bytes, void *entry) {
    if (block)
        record_free(((const struct entry *)entry)->domain, block);
    return true;
}

// A heap of mimalloc's can be destroyed with its blocks in it.
__attribute__((noinline)) static void free_whole_heap(const struct call *call) {
    bool (*visit)(uintptr_t heap, bool visits_blocks, __typeof__(free_visited) *, const void *) =
        (void *)call->entry->visitor;
    if (visit && call->registers[call->entry->pool])
        visit(call->registers[call->entry->pool], true, free_visited, call->entry);
}

HOT bool begin_in_heap(struct call *call) {
    const struct entry *entry = call->entry;
    if (UNLIKELY(entry->role == ROLE_CLEARS)) {
        free_whole_heap(call);
        return false;
    }
    if (entry->role >= ROLE_ALLOCATES) {
        if (call->was_inside)
            return false;
        call->is_counted = entry->role == ROLE_COPIES_TEXT || !passes_unsampled(call->size_bytes);
    } else {
        record_before_resize(&call->old, entry->domain, (void *)call->block);
    }
    // Also for a block that is not sampled, or a function that this one calls would give it a second chance.
    this_thread.inside = true;
    return true;
}

bool call_begin(struct call *call) {
    const struct entry *entry = call->entry;
    if (LOAD(process_page.session_id) == SESSION_STOPPED)
        return false;
    call->block = argument(call, entry->block, 0);
    if (entry->role == ROLE_FREES && !(entry->traits & IS_POOL)) {
        if (call->block && !is_unsampled((void *)call->block))
            record_free(entry->domain, (void *)call->block);
        return false;
    }
    if (UNLIKELY(is_innermost_abandoned(call)))
        innermost.call = NULL, this_thread.inside = false;
    call->outer = innermost.call;
    call->was_inside = this_thread.inside;
    call->out = (uintptr_t *)argument(call, entry->out, 0);
    if (__builtin_mul_overflow(argument(call, entry->count, 1), argument(call, entry->size, 0), &call->size_bytes))
        call->size_bytes = SIZE_MAX;
    if (!(entry->traits & IS_POOL ? begin_in_pool(call) : begin_in_heap(call)))
        return false;
    set_innermost(call);
    return true;
}

// `is_freed` says that no block means that the old one is gone.
HOT void finish(struct call *call, uintptr_t block, bool is_freed) {
    const struct entry *entry = call->entry;
    set_innermost(call->outer);
    this_thread.inside = call->was_inside;
    if (UNLIKELY(entry->traits & IS_POOL))
        add_to_pool(call, block);
    else if (entry->role < ROLE_ALLOCATES)
        record_after_resize(&call->old, entry->domain, (void *)block, call->size_bytes, is_freed, &call->caller);
    else if (call->is_counted)
        record_allocation(entry->domain, (void *)block, call->size_bytes, &call->caller);
}

void call_end(struct call *call, uintptr_t result) {
    uint8_t role = call->entry->role;
    if (UNLIKELY(call->out)) {
        result = (int)result ? 0 : *call->out;
    } else if (UNLIKELY(role == ROLE_COPIES_TEXT)) {
        call->size_bytes = result ? strlen((char *)result) + 1 : 0;
    } else if (UNLIKELY(role == ROLE_RESIZES_IN_PLACE)) { // it returns the size that the block now has
        result = result >= call->size_bytes ? call->block : 0;
        call->size_bytes = result ? call->size_bytes : 0; // so a refusal is no failure
    }
    finish(call, result, role == ROLE_RESIZES && !call->size_bytes);
}

// It may not look into the unwinder's context, which belongs to the program's copy of libgcc.
_Unwind_Reason_Code call_unwind(int version, _Unwind_Action actions) {
    if (actions & _UA_CLEANUP_PHASE && innermost.call)
        finish(innermost.call, 0, false);
    return _URC_CONTINUE_UNWIND;
}
