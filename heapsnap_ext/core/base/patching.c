// See patching.h.
//
// Modules that are loaded get the hook in each slot that the loader filled, or would fill, with the original.
// For those to come, the original's entry in its module's symbol table is pointed at the hook. The loader then binds
// them to it before their constructors run, and dlopen need not be wrapped.
#include "base/patching.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

#define SYMBOL_INDEX(info) (sizeof(void *) == 8 ? (uint64_t)(info) >> 32 : (info) >> 8)

enum { FILTER_SIZE = 2048 };

struct relocations {
    const char *start;
    size_t size_bytes, entry_bytes;
};

struct module {
    const struct dl_phdr_info *info;
    struct span span;
    ElfW(Sym) *symbols;
    const char *names;
    const uint32_t *gnu_hash, *sysv_hash;
    struct relocations data, calls;
};

struct job {
    void (*visit)(struct job *job, const struct module *module);
    const struct redirection *redirections;
    size_t count;
    bool undoing, failed, is_unsettled;
    unsigned long long settled_loads;
    bool may_be_replaced[FILTER_SIZE]; // by address, so that most slots are passed over without comparing names
    uintptr_t open_page;               // made writable; 0 if none is
    int open_protection;
    const char *wanted_name;
    void *found;
};

static bool read_module(const struct dl_phdr_info *info, struct module *module) {
    *module = (struct module){.info = info, .span = {UINTPTR_MAX, 0}};
    const ElfW(Dyn) *entry = NULL;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC)
            entry = (const ElfW(Dyn) *)start;
        if (segment->p_type == PT_LOAD) // they stand in rising order
            module->span = (struct span){module->span.end ? module->span.start : start, start + segment->p_memsz};
    }
    size_t relative_count = 0;
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        // The loader adds the bias to most modules' addresses, but not to all.
        uintptr_t value = entry->d_un.d_val;
        void *address = (void *)(span_holds(module->span, value) ? value : value + info->dlpi_addr);
        switch (entry->d_tag) {
        case DT_SYMTAB: module->symbols = address; break;
        case DT_STRTAB: module->names = address; break;
        case DT_GNU_HASH: module->gnu_hash = address; break;
        case DT_HASH: module->sysv_hash = address; break;
        case DT_REL: case DT_RELA: module->data.start = address; break;
        case DT_RELSZ: case DT_RELASZ: module->data.size_bytes = value; break;
        case DT_RELENT: case DT_RELAENT: module->data.entry_bytes = value; break;
        case DT_RELCOUNT: case DT_RELACOUNT: relative_count = value; break;
        case DT_JMPREL: module->calls.start = address; break;
        case DT_PLTRELSZ: module->calls.size_bytes = value; break;
        case DT_PLTREL: module->calls.entry_bytes = value == DT_RELA ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel)); break;
        }
    }
    // Relative relocations come first. They are the most, and name no symbol.
    module->data.start += relative_count * module->data.entry_bytes;
    module->data.size_bytes -= relative_count * module->data.entry_bytes;
    return module->symbols && module->names;
}

// As the loader left it.
static int protection_of(const struct dl_phdr_info *info, uintptr_t address) {
    int protection = PROT_NONE;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        uintptr_t start = info->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        struct span whole_pages = {start & -page_bytes(), end & -page_bytes()};
        if (segment->p_type == PT_GNU_RELRO && span_holds(whole_pages, address))
            return PROT_READ;
        if (segment->p_type == PT_LOAD && span_holds((struct span){start, end}, address))
            protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return protection;
}

static void close_page(struct job *job) {
    if (job->open_page)
        SYSCALL(mprotect, job->open_page, page_bytes(), job->open_protection);
    job->open_page = 0;
}

static void replace(struct job *job, const struct module *module, uintptr_t *slot, uintptr_t old, uintptr_t new) {
    uintptr_t page = (uintptr_t)slot & -page_bytes();
    int protection = protection_of(module->info, (uintptr_t)slot);
    if (!(protection & PROT_WRITE) && page != job->open_page) {
        close_page(job);
        if (SYSCALL(mprotect, page, page_bytes(), protection | PROT_WRITE)) {
            job->failed = true;
            return;
        }
        job->open_page = page;
        job->open_protection = protection;
    }
    // A slot may be a variable that the program is writing.
    __atomic_compare_exchange_n(slot, &old, new, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
}

static uintptr_t old_target(const struct job *job, const struct redirection *redirection) {
    return (uintptr_t)(job->undoing ? redirection->hook : redirection->original);
}

static uintptr_t new_target(const struct job *job, const struct redirection *redirection) {
    return (uintptr_t)(job->undoing ? redirection->original : redirection->hook);
}

static bool *filter_entry(struct job *job, uintptr_t address) {
    return &job->may_be_replaced[address / 16 % FILTER_SIZE];
}

static void redirect_slots(struct job *job, const struct module *module, const struct relocations *table) {
    for (size_t offset = 0; offset < table->size_bytes; offset += table->entry_bytes) {
        const ElfW(Rel) *relocation = (const void *)(table->start + offset);
        const ElfW(Sym) *symbol = &module->symbols[SYMBOL_INDEX(relocation->r_info)];
        uintptr_t *slot = (uintptr_t *)(module->info->dlpi_addr + relocation->r_offset);
        if (symbol == module->symbols || (uintptr_t)slot % sizeof *slot)
            continue;
        uintptr_t target = LOAD(*slot);
        bool is_unbound = !job->undoing && table == &module->calls && span_holds(module->span, target) &&
                          target != module->info->dlpi_addr + symbol->st_value;
        if (!is_unbound && !*filter_entry(job, target))
            continue;
        const char *name = module->names + symbol->st_name;
        for (const struct redirection *each = job->redirections; each < job->redirections + job->count; each++)
            if ((is_unbound ? each->is_global : target == old_target(job, each)) && *name == *each->name &&
                !strcmp(name, each->name))
                replace(job, module, slot, target, new_target(job, each));
    }
}

static void redirect_references(struct job *job, const struct module *module) {
    if (span_holds(module->span, (uintptr_t)redirect_references))
        return;
    redirect_slots(job, module, &module->data);
    redirect_slots(job, module, &module->calls);
}

// The symbols among which all of this name are.
static struct span symbols_near(const struct module *module, const char *name) {
    if (!module->gnu_hash)
        return (struct span){0, module->sysv_hash ? module->sysv_hash[1] : 0};
    uint32_t hash = 5381, bucket_count = module->gnu_hash[0], first = module->gnu_hash[1];
    while (*name)
        hash = hash * 33 + (unsigned char)*name++;
    const uint32_t *buckets = (const uint32_t *)((const uintptr_t *)(module->gnu_hash + 4) + module->gnu_hash[2]);
    uint32_t start = bucket_count ? buckets[hash % bucket_count] : 0, last = start;
    while (start && !(buckets[bucket_count + last - first] & 1))
        last++;
    return (struct span){start, start ? last + 1 : 0};
}

static bool defines(const struct module *module, const ElfW(Sym) *symbol, const char *name) {
    return symbol->st_shndx != SHN_UNDEF && !strcmp(module->names + symbol->st_name, name);
}

static void *find_function(const struct module *module, const char *name) {
    struct span near = symbols_near(module, name);
    for (const ElfW(Sym) *symbol = module->symbols + near.start; symbol < module->symbols + near.end; symbol++)
        if (defines(module, symbol, name) && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            return (void *)(module->info->dlpi_addr + symbol->st_value);
    return NULL;
}

bool patching_names_any(const struct loaded_module *loaded, const char *const *names) {
    struct dl_phdr_info info = {
        .dlpi_addr = loaded->bias, .dlpi_phdr = loaded->segments, .dlpi_phnum = loaded->segment_count};
    struct module module;
    if (!read_module(&info, &module))
        return false;
    for (const char *const *name = names; *name; name++)
        if (find_function(&module, *name))
            return true;
    // Undefined symbols stand before those that GNU's table hashes.
    const uint32_t *table = module.gnu_hash ? module.gnu_hash : module.sysv_hash;
    for (const ElfW(Sym) *symbol = module.symbols; table && symbol < module.symbols + table[1]; symbol++)
        for (const char *const *name = names; *name && symbol->st_shndx == SHN_UNDEF; name++)
            if (**name == module.names[symbol->st_name] && !strcmp(*name, module.names + symbol->st_name))
                return true;
    return false;
}

static void redirect_definitions(struct job *job, const struct module *module) {
    uintptr_t bias = module->info->dlpi_addr;
    for (const struct redirection *each = job->redirections; each < job->redirections + job->count; each++) {
        if (!span_holds(module->span, (uintptr_t)each->original))
            continue;
        struct span near = symbols_near(module, each->name);
        for (ElfW(Sym) *symbol = module->symbols + near.start; symbol < module->symbols + near.end; symbol++)
            if (bias + symbol->st_value == old_target(job, each) && defines(module, symbol, each->name))
                replace(job, module, (uintptr_t *)&symbol->st_value, symbol->st_value, new_target(job, each) - bias);
    }
}

static int count_loads(struct dl_phdr_info *info, size_t info_bytes, void *job) {
    ((struct job *)job)->settled_loads = info->dlpi_adds;
    return 1;
}

static int visit_module(struct dl_phdr_info *info, size_t info_bytes, void *argument) {
    struct job *job = argument;
    struct module module;
    job->is_unsettled = info->dlpi_adds != job->settled_loads;
    if (!job->is_unsettled && read_module(info, &module)) {
        job->visit(job, &module);
        close_page(job);
    }
    return job->is_unsettled;
}

// A module is listed before it is relocated, and must not be touched until then. dladdr waits for any dlopen.
static void visit_modules(struct job *job, void (*visit)(struct job *, const struct module *)) {
    job->visit = visit;
    do {
        dl_iterate_phdr(count_loads, job);
        dladdr(job, &(Dl_info){0});
        dl_iterate_phdr(visit_module, job);
    } while (job->is_unsettled);
}

static bool redirect(const struct redirection *redirections, size_t count, bool undoing) {
    struct job job = {.redirections = redirections, .count = count, .undoing = undoing};
    for (size_t index = 0; index < count; index++)
        *filter_entry(&job, old_target(&job, &redirections[index])) = true;
    visit_modules(&job, redirect_definitions);
    visit_modules(&job, redirect_references);
    return !job.failed;
}

bool patching_apply(const struct redirection *redirections, size_t count) {
    return redirect(redirections, count, false);
}

bool patching_undo(const struct redirection *redirections, size_t count) { return redirect(redirections, count, true); }

static void find_definition(struct job *job, const struct module *module) {
    job->found = job->found ? job->found : find_function(module, job->wanted_name);
}

void *patching_find_anywhere(const char *name) {
    struct job job = {.wanted_name = name};
    visit_modules(&job, find_definition);
    return job.found;
}

void *patching_find_original(const char *name) {
    void *address = dlsym(RTLD_DEFAULT, name);
    const ElfW(Sym) *symbol = NULL;
    if (!address)
        dlerror();
    // An executable at a fixed address lends its own stub as the function's address, and that would lead to the hook.
    if (!address || !dladdr1(address, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
        symbol->st_shndx != SHN_UNDEF)
        return address;
    return patching_find_anywhere(name);
}
