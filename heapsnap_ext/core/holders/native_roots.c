// See native_roots.h.
#include "holders/native_roots.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/memory.h"
#include "holders/claims.h"
#include "holders/python_types.h"
#include "holders/regions.h"
#include "hooks/allocator.h"
#include "state/session.h"

enum { MOST_MODULES = 1 << 14, MOST_SPANS = 1 << 18, MOST_STATIC_TLS_BYTES = 64 << 20, DESCRIPTOR_BYTES = 2304 };
enum { RUNS = 64, RUN_SHARE = 32, MOST_RUN_GAP_BYTES = 4096 };
// glibc's heaps for further threads, and CPython's pools, are aligned to their sizes.
enum { THREAD_HEAP_BYTES = 64 << 20, POOL_BYTES = 16 << 10, POOL_CLASSES = 32 };
#define MOST_REGION_BYTES (64ULL << 30) // a sanitizer's shadow is larger, and would take minutes to look through

static struct module {
    struct loaded_module loaded;
    uintptr_t own_locals; // this thread's copy of its thread-local variables, or 0
} *modules;

static struct thread_memory {
    struct span stack;    // with the thread-local variables and the descriptor
    uintptr_t descriptor; // its pthread_t
    bool has_ended;       // the C library keeps the stack for a later thread
} *threads;

static struct span *done; // what has been followed under a name, or is known to keep nothing
static size_t module_count, thread_count, done_count;
static uintptr_t own_descriptor, locals_bytes; // the thread-local variables lie just below the descriptor

void native_roots_leave_out(struct span span) {
    size_t index = done_count;
    if (done_count == MOST_SPANS)
        return;
    for (done_count++; index && done[index - 1].start > span.start; index--)
        done[index] = done[index - 1];
    done[index] = span;
}

static void add_module(void *link) {
    struct module *module = &modules[module_count];
    if (!loader_find((uintptr_t)((struct link_map *)link)->l_ld, &module->loaded))
        return;
    module_count++;
    if (loader_segment(&module->loaded, PT_TLS))
        dlinfo(link, RTLD_DI_TLS_DATA, &module->own_locals);
    // A library that came with dlopen may have its variables in a block instead.
    uintptr_t distance = own_descriptor - module->own_locals;
    if (distance > MOST_STATIC_TLS_BYTES || node_at(module->own_locals) != node_at(own_descriptor) ||
        region_at(module->own_locals) != region_at(own_descriptor))
        module->own_locals = 0;
    else if (distance > locals_bytes)
        locals_bytes = distance;
}

// Not by dl_iterate_phdr, whose lock another thread may have held. The last roots cover any module that is missed.
static void find_modules(void *unused) {
    for (struct link_map *link = _r_debug.r_map; link && module_count < MOST_MODULES; link = link->l_next)
        frozen_try(add_module, link);
}

// On x86-64 a descriptor stands at the top of its thread's stack, and its first and third words point to itself.
static uintptr_t find_descriptor(struct span span) {
    uintptr_t lowest = span.end - span.start > 2 * page_bytes() ? span.end - 2 * page_bytes() : span.start;
    for (uintptr_t address = span.end - 64; address >= lowest; address -= 64)
        if (((uintptr_t *)address)[0] == address && ((uintptr_t *)address)[2] == address)
            return address;
    return 0;
}

// The kernel zeroes a thread's id in its descriptor when it ends. The copy still has its maker's, which shows where.
static bool has_ended(uintptr_t descriptor) {
    for (size_t offset = 0; offset < DESCRIPTOR_BYTES; offset += 4)
        if (offset >= 64 && FIELD(int32_t, own_descriptor, offset) == workspace->tid)
            return FIELD(int32_t, descriptor, offset) <= 0;
    return false;
}

static void find_threads(void *unused) {
    bool has_own = false;
    for (const struct region_of_memory *region = workspace->regions; region < workspace->regions + region_count;
         region++) {
        uintptr_t descriptor = region->follows_guard && region->may_hold_pointers ? find_descriptor(region->span) : 0;
        if (descriptor || region->is_main_stack)
            threads[thread_count++] =
                (struct thread_memory){region->span, descriptor, descriptor && has_ended(descriptor)};
        has_own |= descriptor == own_descriptor;
    }
    if (!has_own && own_descriptor != workspace->main_descriptor)
        threads[thread_count++].descriptor = own_descriptor;
    if (workspace->main_descriptor)
        threads[thread_count++].descriptor = workspace->main_descriptor;
    // A thread that is in the middle of a realloc has taken the block out of the map.
    for (const struct thread_memory *thread = threads; thread < threads + thread_count; thread++) {
        const struct this_thread *state = (void *)(thread->descriptor - (own_descriptor - (uintptr_t)&this_thread));
        if (thread->descriptor && thread->descriptor != own_descriptor && !thread->has_ended)
            workspace->misses_blocks |= state->inside || state->busy;
    }
}

static size_t leave_out_core(void *start, size_t size_bytes) {
    native_roots_leave_out((struct span){(uintptr_t)start, (uintptr_t)start + size_bytes});
    return 0;
}

void native_roots_find(void) {
    modules = frozen_allocate(MOST_MODULES, sizeof *modules);
    threads = frozen_allocate(region_count + 2, sizeof *threads);
    done = frozen_allocate(MOST_SPANS, sizeof *done);
    own_descriptor = pthread_self();
    frozen_try(find_modules, NULL);
    frozen_try(find_threads, NULL);
    memory_sum(leave_out_core);
    for (size_t index = 0; index < workspace->arena_count && !workspace->misses_blocks; index++)
        native_roots_leave_out(workspace->arenas[index]);
}

// The words of an array, which the copy knows only as many words that point to blocks of one stack or of one size.
struct run {
    uint64_t likeness;
    uint32_t path, count, left;
    uintptr_t last_offset;
};

static struct run *extend_run(struct run runs[RUNS], uint64_t likeness, uintptr_t offset) {
    struct run *run = &runs[likeness * 0x9e3779b97f4a7c15 >> 32 & (RUNS - 1)];
    if (run->likeness != likeness || offset - run->last_offset > MOST_RUN_GAP_BYTES)
        *run = (struct run){.likeness = likeness};
    run->count++, run->last_offset = offset;
    return run;
}

// Each word gets a path, by which the collector finds its variable's name. In a long array, ever more share one.
static uint32_t path_of_word(struct run runs[2][RUNS], uint32_t library, struct step step, const struct node *node) {
    struct run *run = extend_run(runs[0], node->stack, step.name),
               *by_size = extend_run(runs[1], node->size_bytes, step.name);
    run = run->count > RUN_SHARE ? run : by_size;
    if (!run->left) {
        run->path = path_after(library, step, 0);
        run->left = run->count / RUN_SHARE + 1;
    }
    run->left--;
    return run->path;
}

struct variables {
    const struct loaded_module *module;
    enum hs_step kind;
    uintptr_t origin; // that offsets count from
    struct run runs[2][RUNS];
};

// malloc's own lists point to the headers of free chunks, whose first word is also the last of the block before.
static bool is_next_chunk(const struct node *node, uintptr_t word) {
    return word != node->address && word + 8 >= (uintptr_t)node->address + node->size_bytes;
}

static void follow_variables(struct span part, void *argument) {
    struct variables *variables = argument;
    struct span module = variables->module->span;
    bool is_malloc = allocator.is_glibc && module.start == allocator.span.start;
    for (const uintptr_t *word = (uintptr_t *)((part.start + 7) & -8); (uintptr_t)(word + 1) <= part.end; word++) {
        struct node *node = span_holds(nodes.span, *word) ? node_for_word(*word) : NULL;
        if (!node || (node->path && !claims.notes_sharing) || (is_malloc && is_next_chunk(node, *word)) ||
            node_at((uintptr_t)word))
            continue;
        struct step step = {variables->kind, (uintptr_t)word - variables->origin};
        uint32_t library = root_path(HS_STEP_LIBRARY, module.start);
        paths[library].is_librarys = *variables->module->name != 0;
        claim(node, root_source(path_of_word(variables->runs, library, step, node)));
    }
}

static void claim_span(const struct loaded_module *module, enum hs_step kind, struct span span, uintptr_t origin) {
    if (python_types && span_holds(module->span, python.span.start) && (python.is_program || *module->name))
        follow_root(span, root_path(HS_STEP_INTERPRETER, 0));
    else
        visit_written_parts(span, follow_variables, &(struct variables){.module = module, kind, origin});
}

static void claim_module(void *argument) {
    const struct module *module = argument;
    const struct loaded_module *loaded = &module->loaded;
    bool is_core = span_holds(loaded->span, (uintptr_t)claim_module);
    for (const ElfW(Phdr) *segment = loaded->segments; segment < loaded->segments + loaded->segment_count; segment++) {
        struct span span = {loaded->bias + segment->p_vaddr, loaded->bias + segment->p_vaddr + segment->p_memsz};
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) {
            native_roots_leave_out(span);
            if (!is_core)
                claim_span(loaded, HS_STEP_VARIABLE, span, loaded->span.start);
        }
        for (size_t index = 0; segment->p_type == PT_TLS && module->own_locals && !is_core && index < thread_count;
             index++) {
            uintptr_t start = threads[index].descriptor - (own_descriptor - module->own_locals);
            if (threads[index].descriptor && !threads[index].has_ended)
                claim_span(loaded, HS_STEP_THREAD_LOCAL, (struct span){start, start + segment->p_memsz}, start);
        }
    }
}

void native_roots_claim_variables(bool of_executable) {
    for (size_t index = 0; index < module_count; index++, frozen_progress++)
        if (!*modules[index].loaded.name == of_executable)
            claims.has_gaps |= !frozen_try(claim_module, &modules[index]);
}

// Where another thread's stack ends is not known, so all of it counts, and with it what its registers once held.
static void claim_thread(void *argument) {
    const struct thread_memory *thread = argument;
    struct span stack = {thread->stack.start,
                         thread->descriptor ? thread->descriptor - locals_bytes : thread->stack.end};
    if (thread->descriptor)
        follow_root((struct span){thread->descriptor, thread->stack.end ?: thread->descriptor + DESCRIPTOR_BYTES},
                    root_path(HS_STEP_THREAD_DATA, 0));
    if (!thread->stack.end)
        return;
    native_roots_leave_out(thread->stack);
    if (span_holds(stack, workspace->stack_pointer))
        stack.start = workspace->stack_pointer;
    if (!thread->has_ended)
        follow_root(stack, root_path(HS_STEP_THREAD, 0));
}

void native_roots_claim_threads(void) {
    for (size_t index = 0; index < thread_count; index++)
        claims.has_gaps |= !frozen_try(claim_thread, &threads[index]);
    // This thread's stack may itself be a block.
    struct source source = root_source(root_path(HS_STEP_THREAD, 0));
    follow_words((struct span){(uintptr_t)&workspace->stack_pointer, (uintptr_t)(&workspace->stack_pointer + 1)},
                 source);
    follow_words(
        (struct span){(uintptr_t)workspace->registers, (uintptr_t)(workspace->registers + workspace->register_count)},
        source);
}

// glibc's `heap_info`: the arena, which follows the header of a first heap; the previous heap; and two sizes.
static size_t thread_heap_bytes(uintptr_t address) {
    const uintptr_t *words = (uintptr_t *)address;
    bool is_heap = allocator.is_glibc && address % THREAD_HEAP_BYTES == 0 && words[0] % THREAD_HEAP_BYTES - 1 < 64 &&
                   words[1] % THREAD_HEAP_BYTES == 0 && words[2] && words[2] <= words[3] &&
                   words[3] <= THREAD_HEAP_BYTES;
    return is_heap ? words[3] : 0;
}

// CPython's `pool_header` has the class of its blocks, and the last offset at which one fits.
static size_t pool_bytes(uintptr_t address) {
    enum { SIZE_CLASS = 36, LAST_OFFSET = 44 };
    bool is_pool =
        python_types && address % POOL_BYTES == 0 && FIELD(uint32_t, address, SIZE_CLASS) < POOL_CLASSES &&
        FIELD(uint32_t, address, LAST_OFFSET) == POOL_BYTES - 16 * (FIELD(uint32_t, address, SIZE_CLASS) + 1);
    return is_pool ? POOL_BYTES : 0;
}

// Any other allocator may be known only by its pages that have a live block.
static void follow_outside_allocators(struct span part, void *skipped_until) {
    uintptr_t *end = skipped_until, page = page_bytes();
    for (uintptr_t start = part.start > *end ? part.start : *end; start < part.end; start = *end) {
        size_t arena_bytes = start % page ? 0 : thread_heap_bytes(start) ?: pool_bytes(start);
        *end = arena_bytes ? start + arena_bytes : (start + page) & -page;
        struct span span = {start, *end < part.end ? *end : part.end};
        const struct node *block = arena_bytes ? NULL : node_from(start);
        if (block && block->address <= start && span_of_node(block).end > *end)
            *end = span_of_node(block).end;
        else if (!arena_bytes && (!block || block->address >= span.end))
            follow_words(span, root_source(root_path(HS_STEP_OTHER_MEMORY, 0)));
    }
}

static void claim_unnamed(void *argument) {
    struct span span = *(struct span *)argument;
    uintptr_t skipped_until = 0;
    if (workspace->misses_blocks)
        follow_root(span, root_path(HS_STEP_OLDER_MEMORY, 0));
    else if (!region_at(span.start)->is_malloc_heap || !allocator.is_glibc)
        visit_written_parts(span, follow_outside_allocators, &skipped_until);
}

void native_roots_claim_rest(void) {
    const struct span *next = done;
    for (const struct region_of_memory *region = workspace->regions; region < workspace->regions + region_count;
         region++) {
        bool is_vast = region->span.end - region->span.start > MOST_REGION_BYTES + workspace->result.heap_bytes;
        claims.has_gaps |= region->may_hold_pointers && is_vast;
        for (uintptr_t start = region->span.start; region->may_hold_pointers && !is_vast && start < region->span.end;) {
            while (next < done + done_count && next->end <= start)
                next++;
            bool is_last = next == done + done_count || next->start >= region->span.end;
            struct span span = {start, is_last ? region->span.end : next->start};
            if (span.start < span.end)
                claims.has_gaps |= !frozen_try(claim_unnamed, &span);
            start = is_last ? region->span.end : next->end;
        }
    }
}
