// See unwind.h.
#include "stacks/unwind.h"

#include <errno.h>
#include <string.h>
#include <unwind.h>

#include "stacks/modules.h"

enum { WORD = sizeof(uintptr_t), CHECKS_PER_LEVEL = 3, PAGE_BITS = 12, MOST_GUESSED_FRAME_BYTES = 1 << 20 };

size_t native_walker_bytes(uint32_t needed_count) {
    size_t capacity = KEPT_SHARE * needed_count;
    return (capacity + WALKED_SHARE * needed_count) * sizeof(struct native_level) +
           CHECKS_PER_LEVEL * capacity * sizeof(struct stack_check) + path_bytes(capacity + 1);
}

void native_walker_init(struct native_walker *walker, void *memory, uint32_t needed_count) {
    size_t capacity = KEPT_SHARE * needed_count;
    *walker = (struct native_walker){.levels = memory, .needed_count = needed_count};
    walker->fresh = walker->levels + capacity;
    walker->checks = (struct stack_check *)(walker->fresh + WALKED_SHARE * needed_count);
    path_init(&walker->path, walker->checks + CHECKS_PER_LEVEL * capacity, capacity + 1);
}

void native_walker_forget(struct native_walker *walker) {
    walker->reusable_count = 0;
    memset(walker->readable_pages, 0, sizeof walker->readable_pages);
}

// Wrong CFI must not crash the program, and a coroutine's stack has no known bounds, so the kernel is asked.
HOT bool can_read(struct native_walker *walker, uintptr_t address) {
    uintptr_t page = address >> PAGE_BITS, *known = &walker->readable_pages[(page ^ page >> 6) % READABLE_PAGES];
    if (UNLIKELY(address % WORD))
        return false;
    if (LIKELY(*known == ~page))
        return true;
    if (!is_readable(address))
        return false;
    *known = ~page;
    return true;
}

// Code that has no frame pointer may hold anything in that register.
READS_ANY_FRAME static bool is_frame_pointer(struct native_walker *walker, uintptr_t fp, uintptr_t sp) {
    return ARCH_FP_LEADS_TO_SP && fp - sp < MOST_GUESSED_FRAME_BYTES && can_read(walker, fp + WORD) &&
           ((uintptr_t *)fp)[1] && is_in_code(((uintptr_t *)fp)[1]);
}

// Moves the registers to the caller. False where the stack ends.
READS_ANY_FRAME HOT bool step(struct native_walker *walker, union rule rule, struct caller *at) {
    uintptr_t sp = (rule.kind == RULE_FROM_SP ? at->sp : at->fp) + rule.frame_words * WORD, fp = at->fp;
    if (UNLIKELY(rule.kind == RULE_GUESSED)) {
        if (!is_frame_pointer(walker, fp, at->sp))
            return false;
    } else if (UNLIKELY(rule.kind > RULE_FROM_FP)) {
        uintptr_t stored = fp - rule.frame_words * WORD;
        if (rule.kind != RULE_REALIGNED || !can_read(walker, stored) || !can_read(walker, fp))
            return false;
        sp = *(uintptr_t *)stored;
        fp = *(uintptr_t *)fp;
    }
    uintptr_t return_slot = sp - rule.return_words * WORD, fp_slot = return_slot - rule.fp_words * WORD;
    if (UNLIKELY(sp <= at->sp || !can_read(walker, return_slot)))
        return false;
    if (UNLIKELY((fp_slot ^ return_slot) >> PAGE_BITS) && !can_read(walker, fp_slot))
        return false;
    uintptr_t saved_fp = *(uintptr_t *)fp_slot;
    *at = (struct caller){arch_code_address(*(uintptr_t *)return_slot), sp, rule.fp_words ? saved_fp : fp};
    return at->pc;
}

// Innermost first, as a word is known to be in the stack only while those inside it hold.
// Returns 0, or one more than the index of the check that failed. The loads do not depend on each other.
READS_ANY_FRAME HOT uint32_t run_checks(const struct stack_check *checks, uint32_t count) {
    const struct stack_check *check = checks + count;
    for (; check > checks + 1; check -= 2) {
        if (UNLIKELY(*check[-1].address != check[-1].value))
            return check - checks;
        if (UNLIKELY(*check[-2].address != check[-2].value))
            return check - checks - 1;
    }
    return check > checks && *checks->address != checks->value;
}

READS_ANY_FRAME HOT void add_check(struct native_walker *walker, struct native_level *level, uintptr_t address) {
    walker->checks[level->check_count++] = (struct stack_check){(uintptr_t *)address, *(uintptr_t *)address};
}

// Notes what led from this level to its caller.
READS_ANY_FRAME HOT void link_to_caller(struct native_walker *walker, struct native_level *level) {
    const struct native_level *caller = level - 1;
    union rule rule = level->rule;
    uintptr_t return_slot = caller->sp - rule.return_words * WORD;
    level->check_count = caller->check_count;
    level->needs_fp = rule.kind != RULE_FROM_SP || (caller->needs_fp && !rule.fp_words);
    add_check(walker, level, return_slot);
    if (caller->needs_fp && rule.fp_words)
        add_check(walker, level, return_slot - rule.fp_words * WORD);
    if (UNLIKELY(rule.kind == RULE_REALIGNED)) {
        add_check(walker, level, level->fp - rule.frame_words * WORD);
        add_check(walker, level, level->fp);
    }
}

// Puts the fresh levels inside the `kept` outer ones.
READS_ANY_FRAME HOT void finish(struct native_walker *walker, uint32_t kept, uint32_t fresh_count, bool is_reusable) {
    struct native_level *level = walker->levels + kept;
    struct path path = walker->path;
    path.length = kept ? level[-1].path_length : 0;
    bool is_lost = !kept && fresh_count && walker->fresh[fresh_count - 1].rule.kind == RULE_GUESSED;
    if (UNLIKELY(is_lost || (!kept && walker->is_cut)))
        path_push(&path, HS_FRAME_CUT);
    for (const struct native_level *fresh = walker->fresh + fresh_count; fresh-- != walker->fresh; level++) {
        *level = (struct native_level){.pc = fresh->pc, .sp = fresh->sp, .fp = fresh->fp, .rule = fresh->rule};
        if (is_reusable && level != walker->levels)
            link_to_caller(walker, level);
        if (LIKELY(fresh->rule.frame != HS_FRAME_HIDDEN))
            path_push(&path, fresh->rule.frame);
        level->path_length = path.length;
    }
    walker->levels->needs_fp |= is_lost;
    walker->path.length = path.length;
    walker->path.unchanged = path.unchanged;
    walker->level_count = kept + fresh_count;
    walker->reusable_count = is_reusable ? walker->level_count : 0;
}

struct libgcc_walk {
    struct native_walker *walker;
    uintptr_t first_pc;
    uint32_t count;
};

static _Unwind_Reason_Code add_libgcc_level(struct _Unwind_Context *context, void *argument) {
    struct libgcc_walk *walk = argument;
    int was_interrupted;
    uintptr_t pc = _Unwind_GetIPInfo(context, &was_interrupted);
    if (!pc || (!walk->count && pc != walk->first_pc))
        return _URC_NO_REASON;
    if ((walk->walker->is_cut = walk->count == walk->walker->needed_count))
        return _URC_END_OF_STACK;
    pc += was_interrupted; // rules are for the address after an instruction
    union rule rule = rule_for(pc);
    walk->walker->fresh[walk->count++] = (struct native_level){.pc = pc, .sp = _Unwind_GetCFA(context), .rule = rule};
    return rule.frame == HS_FRAME_UNKNOWN ? _URC_END_OF_STACK : _URC_NO_REASON;
}

// This is the core's own static copy of libgcc, which has no registered frames and so takes no lock.
__attribute__((noinline)) static void walk_with_libgcc(struct native_walker *walker, uintptr_t first_pc) {
    int saved_errno = errno;
    struct libgcc_walk walk = {walker, first_pc, 0};
    walker->is_cut = false;
    _Unwind_Backtrace(add_libgcc_level, &walk);
    finish(walker, 0, walk.count, false);
    errno = saved_errno;
}

READS_ANY_FRAME void native_walk(struct native_walker *walker, const struct caller *caller) {
    if (!ARCH_HAS_UNWINDER)
        return walk_with_libgcc(walker, caller->pc);
    if (UNLIKELY(walker->generation != LOAD(module_generation))) {
        walker->generation = ACQUIRE(module_generation);
        walker->reusable_count = 0;
    }
    struct caller at = *caller;
    uint32_t kept = walker->reusable_count, fresh_count = 0, failed_check = UINT32_MAX;
    for (;;) {
        while (kept && walker->levels[kept - 1].sp < at.sp)
            kept--;
        const struct native_level *old = walker->levels + kept - 1;
        union rule rule;
        if (kept && old->pc == at.pc) {
            if (old->sp == at.sp && old->check_count < failed_check && (!old->needs_fp || old->fp == at.fp) &&
                is_reusable_length(kept + fresh_count, walker->needed_count, walker->is_cut) &&
                !(failed_check = run_checks(walker->checks, old->check_count)))
                return finish(walker, kept, fresh_count, true);
            rule = old->rule;
        } else {
            rule = rule_for(at.pc);
        }
        if (UNLIKELY(fresh_count == WALKED_SHARE * walker->needed_count)) {
            walker->is_cut = true;
            return finish(walker, 0, fresh_count, true);
        }
        struct native_level *fresh = &walker->fresh[fresh_count++];
        fresh->pc = at.pc, fresh->sp = at.sp, fresh->fp = at.fp, fresh->rule = rule;
        if (UNLIKELY(!step(walker, rule, &at))) {
            if (rule.kind == RULE_COMPLEX)
                return walk_with_libgcc(walker, caller->pc);
            walker->is_cut = false;
            return finish(walker, 0, fresh_count, true);
        }
    }
}
