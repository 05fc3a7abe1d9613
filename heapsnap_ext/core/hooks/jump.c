// The hooks for longjmp and its kin, by which a signal handler may leave another hook. They run in that handler, so
// they may not allocate or look a symbol up.
#undef _FORTIFY_SOURCE // it would give all of them one name
#include "hooks/jump.h"

#include <setjmp.h>
#include <unwind.h>

#include "base/loader.h"
#include "heap/interruption.h"
#include "hooks/next.h"

// The C library scrambles the stack pointer with a secret, which a buffer with a known pointer gives away.
__attribute__((noinline)) static uintptr_t target_sp(jmp_buf target) {
    jmp_buf own;
    _setjmp(own);
    return arch_scrambled_sp((uintptr_t *)target) ^ arch_scrambled_sp((uintptr_t *)own) ^ arch_sp();
}

struct search {
    struct span core;
    uintptr_t target_sp, inner_sp;
    bool is_past_this_hook, passes_other_hook, is_found;
};

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument) {
    struct search *search = argument;
    int was_interrupted;
    bool is_core = span_holds(search->core, _Unwind_GetIPInfo(context, &was_interrupted));
    uintptr_t sp = _Unwind_GetCFA(context);
    // A handler may have a stack of its own, so nothing is known of the addresses between it and the frame that it
    // interrupted.
    search->is_found = search->target_sp && !was_interrupted &&
                       span_holds((struct span){search->inner_sp, sp}, search->target_sp);
    if (search->is_found)
        return _URC_END_OF_STACK;
    search->passes_other_hook |= is_core && search->is_past_this_hook;
    search->is_past_this_hook |= !is_core;
    search->inner_sp = sp;
    return _URC_NO_REASON;
}

// A jump may stay within the handler, which then returns to the hook. One to another stack may come back, or never.
__attribute__((noinline)) static void before_jump_from_handler(jmp_buf target) {
    int saved_errno = errno;
    struct search search = {.core = loader_span(visit_frame), .target_sp = target_sp(target), .inner_sp = arch_sp()};
    _Unwind_Backtrace(visit_frame, &search);
    if (!search.is_found)
        session_stop(HS_STOP_STUCK);
    else if (search.passes_other_hook)
        mend_after_interruption();
    errno = saved_errno;
}

void notice_abandoned_hook(void) {
    if (LIKELY(!this_thread.busy && !this_thread.inside))
        return;
    struct search search = {.core = loader_span(visit_frame)};
    _Unwind_Backtrace(visit_frame, &search);
    if (!search.passes_other_hook)
        session_stop(HS_STOP_STUCK);
}

#define JUMP(name)                                                                                                     \
    static void *next_##name;                                                                                          \
    __attribute__((constructor)) static void find_##name(void) { find_next_once(&next_##name, #name); }                \
    EXPORTED void name(jmp_buf target, int value) {                                                                    \
        if (UNLIKELY(this_thread.busy || this_thread.inside))                                                          \
            before_jump_from_handler(target);                                                                          \
        ((__typeof__(&name))find_next_once(&next_##name, #name))(target, value);                                       \
        __builtin_unreachable();                                                                                       \
    }

JUMP(longjmp)
JUMP(_longjmp)
JUMP(siglongjmp)
JUMP(__longjmp_chk)
