// Walks a thread's Python frames, reusing the outer part of its previous walk, and mixes native frames in.
//
// Only the thread itself changes its frames, so this needs no GIL. A stack that was seen lately is known by a hash of
// its frames' instruction pointers. Only other stacks have their instructions turned into lines.
#include "base/memory.h"
#include "cpython/code.h"
#include "cpython/lending.h"
#include "cpython/thread_objects.h"
#include "cpython/thread_states.h"
#include "cpython/tracemalloc/exclusion.h"
#include "heap/capture.h"

// A frame may have a shim, and an import takes several levels that are one frame.
enum { LEVELS_PER_FRAME = 2, SPARE_LEVELS = 128, HINT_BITS = 8, SEEN_BITS = 16, SEEN_WAYS = 8, MOST_OUTER_SHIMS = 2 };

struct python_level {
    const char *frame;
    uintptr_t instruction; // points into the code object, so it tells the function too
    uint64_t hash;         // of the instructions up to this level
    // These two are set only up to the walker's `numbered_count`.
    uint32_t number;      // as a frame; HS_FRAME_HIDDEN for a shim or a frame that has not started
    uint16_t path_length; // with this level's frame

    uint16_t module_level; // of the innermost module body that is being imported, up to this level; or 0
};

struct python_walker {
    struct path path, mixed_path;
    uint32_t level_count, reusable_count, numbered_count, needed_count, generation;
    uint32_t stack; // that the levels stand for, if they alone do
    bool is_cut;
    struct thread_object thread_object;
    const char **fresh;             // innermost first
    uint16_t hints[1 << HINT_BITS]; // the level that a frame's address had
    struct python_level levels[];   // outermost first, from 1; level 0 has only the address of the frame outside them
};

// A word is `hash << HS_STACK_BITS | stack`, and any thread may replace it.
static PER_SESSION uint64_t *seen_stacks;

__attribute__((noinline)) static struct python_walker *make_walker(struct thread *thread) {
    uint64_t *none = NULL, *seen = ACQUIRE(seen_stacks) ?: memory_map(sizeof *seen << SEEN_BITS);
    if (!seen)
        return NULL;
    __atomic_compare_exchange_n(&seen_stacks, &none, seen, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    uint32_t needed_count = LEVELS_PER_FRAME * session.config.depth + SPARE_LEVELS;
    size_t capacity = KEPT_SHARE * needed_count + 1;
    size_t mixed_capacity = capacity + KEPT_SHARE * thread->native.needed_count;
    size_t level_bytes = capacity * (sizeof(struct python_level) + sizeof(char *));
    struct python_walker *walker =
        memory_map(sizeof *walker + level_bytes + path_bytes(capacity) + path_bytes(mixed_capacity));
    if (walker) {
        walker->needed_count = needed_count;
        walker->fresh = (const char **)(walker->levels + capacity);
        path_init(&walker->path, walker->fresh + capacity, capacity);
        path_init(&walker->mixed_path, (char *)(walker->fresh + capacity) + path_bytes(capacity), mixed_capacity);
    }
    return thread->python = walker;
}

HOT uintptr_t instruction_of(const char *frame) { return FIELD(uintptr_t, frame, FRAME_INSTRUCTION); }
HOT bool is_shim(const char *frame) { return FIELD(uint8_t, frame, python.layout.frame_owner) >= FIRST_SHIM_OWNER; }
HOT size_t hint_index(const char *frame) { return (uintptr_t)frame * 0x9e3779b97f4a7c15 >> (64 - HINT_BITS); }

HOT const char *code_of(const char *frame) {
    return (const char *)(FIELD(uintptr_t, frame, python.layout.frame_code) & ~(uintptr_t)REFERENCE_TAG_BITS);
}

HOT uintptr_t first_instruction(const char *frame, const char *code) {
    if (LIKELY(!python.layout.is_free_threaded))
        return (uintptr_t)code + python.layout.code_instructions;
    const uintptr_t *copies = &FIELD(uintptr_t, ACQUIRE(FIELD(char *, code, CODE_COPIES)), COPIES_ENTRIES);
    return copies[FIELD(int32_t, frame, FRAME_COPY_INDEX)];
}

HOT uint32_t number_of(const char *frame) {
    const struct layout *layout = &python.layout;
    if (is_shim(frame))
        return HS_FRAME_HIDDEN;
    const char *code = code_of(frame);
    intptr_t index = (intptr_t)(instruction_of(frame) - first_instruction(frame, code)) / 2;
    bool has_started = index >= FIELD(int32_t, code, layout->code_first_traceable);
    // Asked even for a hidden frame, so that the death of its code changes `code_generation`.
    uint32_t number = frame_of_instruction(code, index < 0 ? 0 : index);
    return has_started || FIELD(uint8_t, frame, layout->frame_owner) == OWNED_BY_GENERATOR ? number : HS_FRAME_HIDDEN;
}

// One frame stands for a run of the import machinery's, or of the interpreter's.
HOT void push_collapsing(struct path *path, uint32_t number) {
    bool collapses = number == HS_FRAME_IMPORT || number == HS_FRAME_INTERPRETER;
    if (number != HS_FRAME_HIDDEN && !(collapses && path->length && path->frames[path->length - 1] == number))
        path_push(path, number);
}

// The body of a module that is being imported. Before the import machinery runs the same code again, it allocates,
// and that walk drops this level. So while the level holds, the many frames outside it need no comparing.
HOT bool is_module_body(const struct path *callers, const char *frame, uint32_t number) {
    return callers->length && callers->frames[callers->length - 1] == HS_FRAME_IMPORT && number >= HS_FIRST_FRAME &&
           !(OBJECT_FIELD(uint32_t, code_of(frame), CODE_FLAGS) & OPTIMIZED_CODE);
}

// Returns 0, or the innermost level that has changed. Each frame is known to be alive once the one inside it holds,
// but the loads do not wait for each other.
HOT uint32_t find_change(const struct python_level *levels, uint32_t level, size_t previous_offset) {
    uint32_t last = levels[level].module_level ? levels[level].module_level - 1 : 0;
    while (level != last && instruction_of(levels[level].frame) == levels[level].instruction &&
           FIELD(char *, levels[level].frame, previous_offset) == levels[level - 1].frame)
        level--;
    return level == last ? 0 : level;
}

// NULL if the walk did not get there.
static const char *outermost_frame(const struct python_walker *walker) {
    for (uint32_t level = 1; !walker->is_cut && level <= walker->level_count; level++)
        if (!is_shim(walker->levels[level].frame))
            return walker->levels[level].frame;
    return NULL;
}

HOT uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

HOT void walk(struct python_walker *walker, const char *frame) {
    if (UNLIKELY(walker->generation != LOAD(code_generation))) {
        walker->generation = ACQUIRE(code_generation);
        walker->reusable_count = 0;
    }
    size_t previous_offset = python.layout.frame_previous;
    uint32_t kept = 0, fresh_count = 0, changed = walker->reusable_count + 1;
    for (; frame && fresh_count < WALKED_SHARE * walker->needed_count; frame = FIELD(char *, frame, previous_offset)) {
        uint32_t level = walker->hints[hint_index(frame)];
        if (level < changed && walker->levels[level].frame == frame &&
            is_reusable_length(level + fresh_count, walker->needed_count, walker->is_cut) &&
            !(changed = find_change(walker->levels, level, previous_offset))) {
            kept = level;
            break;
        }
        walker->fresh[fresh_count++] = frame;
    }
    if (!kept) {
        walker->is_cut = frame;
        walker->levels[0].frame = frame;
        walker->levels[0].hash = mix(~(uint64_t)walker->generation, (uint64_t)walker->is_cut << 32);
    }
    walker->numbered_count = kept < walker->numbered_count ? kept : walker->numbered_count;
    walker->level_count = walker->reusable_count = kept + fresh_count;
    uint64_t hash = walker->levels[kept].hash;
    for (uint32_t level = kept + 1, module_level = walker->levels[kept].module_level; fresh_count; level++) {
        struct python_level *entry = &walker->levels[level];
        entry->frame = frame = walker->fresh[--fresh_count];
        entry->instruction = instruction_of(frame);
        uint64_t owner = FIELD(uint8_t, frame, python.layout.frame_owner);
        entry->hash = hash = mix(hash, entry->instruction | owner << 56);
        entry->module_level = module_level;
        walker->hints[hint_index(frame)] = level;
    }
    if (UNLIKELY(kept <= MOST_OUTER_SHIMS)) {
        const char *outermost = outermost_frame(walker);
        thread_object_find(&walker->thread_object, outermost, outermost ? code_of(outermost) : NULL);
    }
}

// Brings the path up to date with the levels.
static void number_levels(struct python_walker *walker) {
    struct python_level *levels = walker->levels;
    walker->path.length = levels[walker->numbered_count].path_length;
    if (!walker->numbered_count && walker->is_cut)
        path_push(&walker->path, HS_FRAME_CUT);
    for (uint32_t level = walker->numbered_count + 1; level <= walker->level_count; level++) {
        uint32_t number = levels[level].number = number_of(levels[level].frame);
        bool is_module = is_module_body(&walker->path, levels[level].frame, number);
        levels[level].module_level = is_module ? level : levels[level - 1].module_level;
        push_collapsing(&walker->path, number);
        levels[level].path_length = walker->path.length;
    }
    walker->numbered_count = walker->level_count;
}

// Most of the cost is the cache miss. So the stacks of one call, which come one after another, share a cache line.
HOT uint64_t *seen_line(const struct python_level *innermost) {
    size_t line = (innermost[-1].hash >> 40) + (innermost->instruction >> 8);
    return &seen_stacks[line * SEEN_WAYS % (1 << SEEN_BITS)];
}

HOT uint32_t find_seen_stack(const struct python_level *innermost) {
    const uint64_t *line = seen_line(innermost);
    for (size_t way = 0; way < SEEN_WAYS; way++) {
        uint64_t stack = LOAD(line[(innermost->hash + way) % SEEN_WAYS]) ^ innermost->hash << HS_STACK_BITS;
        if (stack < 1 << HS_STACK_BITS)
            return stack;
    }
    return HS_STACK_NONE;
}

// In a full line it replaces any one, by its own number.
static void add_seen_stack(const struct python_level *innermost, uint32_t stack) {
    uint64_t *line = seen_line(innermost);
    size_t way = 0;
    while (way < SEEN_WAYS && LOAD(line[(innermost->hash + way) % SEEN_WAYS]))
        way++;
    way = way < SEEN_WAYS ? innermost->hash + way : stack;
    STORE(line[way % SEEN_WAYS], innermost->hash << HS_STACK_BITS | stack);
}

// Puts in `fresh[level - 1]` an address within the C frame of the evaluation loop that runs each level.
static void find_anchors(struct python_walker *walker, const void *thread_state) {
    const char *anchor = (const char *)UINTPTR_MAX;
    if (python.layout.minor > 11) {
        for (uint32_t level = 1; level <= walker->level_count; level++)
            walker->fresh[level - 1] = anchor =
                is_shim(walker->levels[level].frame) ? walker->levels[level].frame : anchor;
        return;
    }
    anchor = FIELD(char *, thread_state, python.layout.thread_cframe);
    for (uint32_t level = walker->level_count; level; level--) {
        walker->fresh[level - 1] = anchor;
        if (FIELD(bool, walker->levels[level].frame, FRAME_IS_ENTRY) && FIELD(char *, anchor, CFRAME_PREVIOUS))
            anchor = FIELD(char *, anchor, CFRAME_PREVIOUS);
    }
}

// The interpreter's own frames are hidden among Python frames, and are one frame where there are none.
__attribute__((noinline)) static uint32_t capture_mixed(struct thread *thread, const void *thread_state,
                                                        const struct caller *caller) {
    struct python_walker *walker = thread->python;
    struct path *path = &walker->mixed_path;
    uint32_t count = walker->path.length ? walker->level_count : 0, level = 1;
    if (count)
        find_anchors(walker, thread_state);
    native_walk(&thread->native, caller);
    path->length = 0;
    if (!count)
        borrow_frames(path);
    if (count ? walker->is_cut : thread->native.is_cut)
        path_push(path, HS_FRAME_CUT);
    for (uint32_t index = 0; index < thread->native.level_count; index++) {
        const struct native_level *native = &thread->native.levels[index];
        for (; level <= count && (walker->levels[level].number == HS_FRAME_HIDDEN ||
                                  (uintptr_t)walker->fresh[level - 1] >= native->sp); level++)
            push_collapsing(path, walker->levels[level].number);
        // The evaluation loops of the frames that were cut off.
        if (count && walker->is_cut && level == 1)
            continue;
        bool is_interpreter = span_holds(python.span, native->pc);
        push_collapsing(path, !is_interpreter ? native->rule.frame : count ? HS_FRAME_HIDDEN : HS_FRAME_INTERPRETER);
    }
    for (; level <= count; level++)
        push_collapsing(path, walker->levels[level].number);
    return stack_of_path(path);
}

__attribute__((noinline)) static uint32_t capture_afresh(struct thread *thread, const struct caller *caller,
                                                         const void *thread_state, const char *frame) {
    struct python_walker *walker = thread->python;
    if (UNLIKELY(!walker) && !(walker = make_walker(thread)))
        return capture_native_stack(thread, caller);
    walk(walker, frame);
    const struct python_level *innermost = &walker->levels[walker->level_count];
    if (LIKELY(walker->level_count) && LIKELY(walker->stack = find_seen_stack(innermost)))
        return walker->stack;
    walker->stack = HS_STACK_NONE;
    number_levels(walker);
    if (LIKELY(walker->path.length && !session.config.native)) {
        walker->stack = stack_of_path(&walker->path);
        if (walker->level_count)
            add_seen_stack(innermost, walker->stack);
        return walker->stack;
    }
    if (python.uses_tracemalloc && exclusion_is_table_block(caller))
        return HS_STACK_IGNORED;
    // Starting the interpreter takes tens of thousands of blocks, and nothing of the program's is on the stack.
    if (!walker->path.length && python.is_program && thread->tid == process_page.pid &&
        span_holds(python.span, caller->pc)) {
        walker->mixed_path.length = 0;
        path_push(&walker->mixed_path, HS_FRAME_INTERPRETER);
        return stack_of_path(&walker->mixed_path);
    }
    return capture_mixed(thread, thread_state, caller);
}

uint32_t python_capture_stack(struct thread *thread, const struct caller *caller) {
    if (python_has_ended())
        return HS_STACK_NONE;
    struct running_state running = find_running_state(thread, caller);
    const char *frame = running.state ? python_top_frame(running.state) : NULL;
    if (UNLIKELY(!frame))
        return borrow_stack(thread, caller) ?: capture_afresh(thread, caller, running.state, frame);
    struct python_walker *walker = thread->python;
    // One instruction often makes many objects.
    bool is_unchanged = LIKELY(walker) && walker->stack && walker->levels[walker->level_count].frame == frame &&
                        walker->generation == ACQUIRE(code_generation) &&
                        !find_change(walker->levels, walker->level_count, python.layout.frame_previous);
    if (is_unchanged)
        return lend_stack(thread, walker->stack, &walker->path, caller);
    uint32_t stack = capture_afresh(thread, caller, running.state, frame);
    if (UNLIKELY(!(walker = thread->python)))
        return stack;
    if (walker->thread_object.frame && running.is_attached)
        thread_object_pass_name(&walker->thread_object, thread);
    return lend_stack(thread, stack, &walker->path, caller);
}
