// See modules.h.
#include "stacks/modules.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "base/loader.h"
#include "base/memory.h"
#include "stacks/python.h"
#include "state/definitions.h"

struct module {
    struct module *next; // never changes, so the list can be read without the lock
    struct span span;    // empty once unloaded
    uint64_t name_hash;
    uint32_t owner;
};

PER_SESSION struct table rules_by_address;
PER_SESSION uint32_t module_generation;
static PER_SESSION struct module *modules;

// Under the definitions' lock. Threads may have little stack.
static char path[PATH_MAX], maps[2 * PATH_MAX];

static uint64_t hash_name(const char *name) { return hash_bytes(0, name, strlen(name)); }

static bool take_path_from_line(const char *line, uintptr_t address) {
    const char *field = line, *name = strchr(line, '/');
    uintptr_t start = parse_number(&field, 16);
    field++;
    if (!name || !span_holds((struct span){start, parse_number(&field, 16)}, address) || strlen(name) >= sizeof path)
        return false;
    strcpy(path, name);
    return true;
}

// The loader keeps a relative name as it was given, and the directory may have changed since.
static bool find_path_in_maps(uintptr_t address) {
    long file = SYSCALL(openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC), read_bytes;
    if (file < 0)
        return false;
    bool found = false;
    for (size_t held = 0; !found && (read_bytes = SYSCALL(read, file, maps + held, sizeof maps - held)) > 0;) {
        char *line = maps, *end = maps + held + read_bytes;
        for (char *newline; !found && (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = 0;
            found = take_path_from_line(line, address);
        }
        memmove(maps, line, held = end - line);
    }
    SYSCALL(close, file);
    return found;
}

static const char *path_of(const struct loaded_module *loaded) {
    if (*loaded->name == '/')
        return loaded->name;
    // Without AT_BASE, the loader was run as a command and is itself /proc/self/exe.
    if (!*loaded->name && getauxval(AT_BASE)) {
        long length = SYSCALL(readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof path - 1);
        path[length < 0 ? 0 : length] = 0;
        return path;
    }
    return find_path_in_maps(loaded->span.start) ? path : loaded->name;
}

static void copy_build_id(const struct loaded_module *loaded, struct hs_module_record *record) {
    struct build_id id = loader_build_id(loaded);
    if (id.size_bytes && id.size_bytes <= sizeof record->build_id)
        memcpy(record->build_id, id.bytes, record->build_id_bytes = id.size_bytes);
}

static uint32_t define_module(const struct loaded_module *loaded) {
    const char *file = path_of(loaded);
    struct hs_module_record record = {.first_address = loaded->span.start - loaded->bias};
    struct stat status;
    if (!SYSCALL(newfstatat, AT_FDCWD, file, &status, 0)) {
        record.size_bytes = status.st_size;
        record.mtime_ns = status.st_mtim.tv_sec * 1000000000ULL + status.st_mtim.tv_nsec;
    }
    copy_build_id(loaded, &record);
    char *payload = definition_begin(HS_DEFINE_MODULE, sizeof record + strlen(file));
    if (!payload)
        return 0;
    memcpy(mempcpy(payload, &record, sizeof record), file, strlen(file));
    return definition_commit_owner();
}

static uint32_t owner_of(const struct loaded_module *loaded) {
    struct module *module = NULL;
    for (struct module *known = modules; known; known = known->next) {
        if (known->span.start == loaded->span.start)
            return known->owner;
        module = known->span.start ? module : known;
    }
    if (!module) {
        if (!(module = memory_take(sizeof *module)))
            return 0;
        module->next = modules;
        PUBLISH(modules, module);
    }
    module->owner = define_module(loaded);
    module->name_hash = hash_name(loaded->name);
    module->span.end = loaded->span.end;
    PUBLISH(module->span.start, loaded->span.start);
    return module->owner;
}

union rule learn_rule(uintptr_t return_address) {
    const union rule unknown = {.kind = RULE_OUTERMOST, .frame = HS_FRAME_UNKNOWN};
    uintptr_t address = return_address - 1;
    struct loaded_module loaded;
    // Generated code is not remembered, as nothing says when it goes away.
    if (!loader_find(address, &loaded))
        return unknown;
    python_notice_module(&loaded);
    allocators_notice_module(&loaded);
    const ElfW(Phdr) *index = loader_segment(&loaded, PT_GNU_EH_FRAME);
    union rule rule = cfi_rule(index ? (const uint8_t *)(loaded.bias + index->p_vaddr) : NULL, address);
    if (rule.kind == RULE_GUESSED && loaded.bias && loaded.bias == getauxval(AT_BASE))
        rule.kind = RULE_OUTERMOST; // the loader's entry point has no table
    if (!lock_take(&definitions_lock))
        return unknown;
    bool is_own = span_holds(loaded.span, (uintptr_t)learn_rule);
    rule.frame = is_own ? HS_FRAME_HIDDEN : define_frame(owner_of(&loaded), address - loaded.span.start);
    table_set(&rules_by_address, return_address, rule.word);
    lock_release(&definitions_lock);
    return rule;
}

bool is_in_code(uintptr_t address) {
    struct loaded_module loaded;
    if (table_find(&rules_by_address, address))
        return true;
    if (!loader_find(address, &loaded))
        return false;
    for (const ElfW(Phdr) *segment = loaded.segments; segment < loaded.segments + loaded.segment_count; segment++)
        if (segment->p_type == PT_LOAD && address - loaded.bias - segment->p_vaddr < segment->p_memsz)
            return segment->p_flags & PF_X;
    return false;
}

uint32_t frame_of_address(uintptr_t address) {
    struct loaded_module loaded;
    if (!loader_find(address, &loaded) || !lock_take(&definitions_lock))
        return 0;
    uint32_t frame = define_frame(owner_of(&loaded), address - loaded.span.start);
    lock_release(&definitions_lock);
    return frame;
}

void forget_unloaded_modules(void) {
    for (struct module *module = ACQUIRE(modules); module; module = module->next) {
        uintptr_t start = ACQUIRE(module->span.start);
        struct loaded_module loaded;
        if (!start ||
            (loader_find(start, &loaded) && loaded.span.start == start && hash_name(loaded.name) == module->name_hash))
            continue;
        if (!lock_take(&definitions_lock))
            return;
        table_forget_range(&rules_by_address, start, module->span.end + 1);
        STORE(module->span.start, 0);
        PUBLISH(module_generation, module_generation + 1);
        lock_release(&definitions_lock);
    }
}
