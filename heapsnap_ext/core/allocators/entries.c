// See entries.h.
#include "allocators/entries.h"

#include <string.h>
#include <sys/mman.h>

#include "allocators/jumps.h"
#include "allocators/processor.h"
#include "heap/blocks.h"
#include "hooks/allocator.h"

#define FIXED_NOREPLACE 0x100000 // Linux 4.17; older ones take the address as a hint

enum { PLACEMENT_STEP_BYTES = 1 << 20 };

static bool is_in_reach(intptr_t distance) {
    return (uintptr_t)(distance < 0 ? -distance : distance) >> REACH_BITS == 0;
}

static bool reaches_all(uintptr_t start, size_t size_bytes, struct span code) {
    return is_in_reach(start - code.end) && is_in_reach(start + size_bytes - code.start);
}

// Not above the executable, where the break needs its room.
static struct entry *map_near(const struct loaded_module *module, struct span code, size_t size_bytes) {
    for (int side = 0; side < (*module->name ? 2 : 1); side++) {
        uintptr_t wanted = (side ? module->span.end + page_bytes() : module->span.start - size_bytes) & -page_bytes();
        for (; reaches_all(wanted, size_bytes, code); wanted += side ? PLACEMENT_STEP_BYTES : -PLACEMENT_STEP_BYTES) {
            long got = SYSCALL(mmap, wanted, size_bytes, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | FIXED_NOREPLACE, -1, 0);
            if (!call_failed(got) && reaches_all(got, size_bytes, code))
                return (struct entry *)got;
            if (!call_failed(got))
                SYSCALL(munmap, got, size_bytes);
        }
    }
    return NULL;
}

static void apply_fixups(struct entry *entry, uintptr_t bias) {
    uintptr_t shift = bias - (uintptr_t)entry;
    for (const struct fixup *fixup = entry->fixups; fixup < entry->fixups + COUNT_OF(entry->fixups); fixup++) {
        uint64_t value = 0;
        size_t size_bytes = fixup->kind == FIXUP_ABSOLUTE_64 ? 8 : fixup->kind == FIXUP_NONE ? 0 : 4;
        memcpy(&value, entry->code + fixup->at, size_bytes);
        if (fixup->kind == FIXUP_RELATIVE_26)
            value = jump_code(0, value * 4 + shift);
        else
            value += fixup->kind == FIXUP_ABSOLUTE_64 ? bias : shift;
        memcpy(entry->code + fixup->at, &value, size_bytes);
    }
}

// The entry that a site already jumps to: the process may have both of heapsnap's cores.
static const struct entry *entry_behind(uintptr_t site) {
    uintptr_t target = jump_target(site);
    const struct entry *entry = (const void *)(target - offsetof(struct entry, code));
    bool is_possible = target && (uintptr_t)entry % 64 == 0 && is_readable((uintptr_t)entry);
    return is_possible && entry->magic == ENTRY_MAGIC && entry->site == site ? entry : NULL;
}

static const char *prepare(struct entry *entry, const struct loaded_module *module, struct span code,
                           enum domain domain) {
    entry->site += module->bias;
    entry->visitor += entry->visitor ? module->bias : 0;
    if (!span_holds(code, entry->site) || !span_holds(code, entry->site + entry->replaced_bytes - 1))
        return "its functions lie in several segments";
    const struct entry *older = entry_behind(entry->site);
    if (!older && memcmp((void *)entry->site, entry->replaced, entry->replaced_bytes))
        return "its code differs from the file's, as under a debugger";
    if (entry->traits & KEEPS_REGISTERS && !can_keep_registers())
        return "this processor's registers cannot be saved";
    memcpy(entry->replaced, (void *)entry->site, entry->replaced_bytes);
    apply_fixups(entry, module->bias);
    entry->magic = ENTRY_MAGIC;
    entry->hook = entry_hook;
    entry->self = entry;
    entry->original = older ? older->code + older->hook_at : entry->code + entry->original_at;
    entry->domain = domain;
    return NULL;
}

// The segment that holds the address, if it is only code.
static struct span code_around(const struct loaded_module *module, uintptr_t address) {
    for (const ElfW(Phdr) *segment = module->segments; segment < module->segments + module->segment_count; segment++) {
        struct span span = {module->bias + segment->p_vaddr, module->bias + segment->p_vaddr + segment->p_memsz};
        if (segment->p_type == PT_LOAD && segment->p_flags == (PF_R | PF_X) && span_holds(span, address))
            return span;
    }
    return (struct span){0};
}

const char *entries_install(const struct loaded_module *module, const struct plan *plan, struct entries *entries) {
    bool is_malloc = module->span.start == allocator.span.start && !allocator.is_overridden;
    static const struct entry *wanted[MOST_ENTRIES]; // under the modules' lock; the thread may have little stack
    size_t count = 0;
    for (const struct entry *each = plan->entries; each < plan->entries + plan->entry_count; each++)
        if (!(is_malloc && each->traits & IS_STANDARD))
            wanted[count++] = each;
    if (!count)
        return NULL;
    struct span code = code_around(module, module->bias + wanted[0]->site);
    const struct entry *older = code.end ? entry_behind(module->bias + wanted[0]->site) : NULL;
    if (older && older->hook == entry_hook)
        return NULL;
    size_t size_bytes = whole_pages(count * sizeof(struct entry));
    struct entry *first = CAN_PATCH && code.end ? map_near(module, code, size_bytes) : NULL;
    if (!first)
        return "there is no room near its code";
    const char *refusal = NULL;
    for (size_t index = 0; index < count && !refusal; index++) {
        first[index] = *wanted[index];
        // The process's malloc and its own entry points free each other's blocks.
        refusal = prepare(&first[index], module, code, is_malloc ? DOMAIN_MALLOC : DOMAIN_BUILT_IN);
    }
    __builtin___clear_cache((char *)first, (char *)(first + count));
    if (!refusal && SYSCALL(mprotect, first, size_bytes, PROT_READ | PROT_EXEC))
        refusal = "the system forbids new code";
    if (refusal || (refusal = jumps_write(first, count))) {
        entries_release((struct entries){first, count});
        return refusal;
    }
    for (const struct entry *entry = first; is_malloc && entry < first + count; entry++)
        allocator_use_instead(entry->site - entry->site_at, entry->original);
    if (is_malloc)
        allocator_mark_calls_as_inside();
    *entries = (struct entries){first, count};
    return NULL;
}

bool entries_are_installed(struct entries entries) { return entry_behind(entries.first->site); }

void entries_release(struct entries entries) {
    SYSCALL(munmap, entries.first, whole_pages(entries.count * sizeof(struct entry)));
}
