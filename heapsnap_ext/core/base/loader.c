// See loader.h.
#include "base/loader.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>

// glibc's `struct dl_find_object`, which headers before 2.35 lack. The padding covers every processor's tail.
struct found_object {
    uint64_t flags;
    void *map_start, *map_end;
    struct link_map *link_map;
    uint64_t padding[12];
};

// Unlike dl_iterate_phdr it takes no lock, which a forked child could find held for ever.
static int (*find_object)(void *address, struct found_object *found);

void loader_init(void) { find_object = dlsym(RTLD_DEFAULT, "_dl_find_object"); }

// Fills the span, and says whether it holds the address.
static bool measure(struct loaded_module *module, uintptr_t address) {
    module->span = (struct span){UINTPTR_MAX, 0};
    for (const ElfW(Phdr) *segment = module->segments; segment < module->segments + module->segment_count; segment++) {
        uintptr_t start = module->bias + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type != PT_LOAD)
            continue;
        module->span.start = start < module->span.start ? start : module->span.start;
        module->span.end = end > module->span.end ? end : module->span.end;
    }
    return module->span.end && span_holds(module->span, address);
}

struct search {
    uintptr_t address;
    struct loaded_module *module;
};

struct loaded_module loader_describe(const struct dl_phdr_info *info) {
    struct loaded_module module = {.bias = info->dlpi_addr,
                                   .name = info->dlpi_name,
                                   .segments = info->dlpi_phdr,
                                   .segment_count = info->dlpi_phnum};
    measure(&module, 0);
    return module;
}

static int try_module(struct dl_phdr_info *info, size_t info_bytes, void *argument) {
    struct search *search = argument;
    *search->module = loader_describe(info);
    return search->module->span.end && span_holds(search->module->span, search->address);
}

bool loader_find(uintptr_t address, struct loaded_module *module) {
    if (find_object) {
        struct found_object found;
        if (find_object((void *)address, &found))
            return false;
        const ElfW(Ehdr) *header = found.map_start;
        *module = (struct loaded_module){.bias = found.link_map->l_addr, .name = found.link_map->l_name};
        if (!*module->name) {
            module->segments = (const ElfW(Phdr) *)getauxval(AT_PHDR);
            module->segment_count = getauxval(AT_PHNUM);
        } else if (!memcmp(header->e_ident, ELFMAG, SELFMAG) &&
                   header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) <= page_bytes()) {
            module->segments = (const ElfW(Phdr) *)((const char *)header + header->e_phoff);
            module->segment_count = header->e_phnum;
        }
        if (module->segments && measure(module, address))
            return true;
    }
    return dl_iterate_phdr(try_module, &(struct search){address, module});
}

struct span loader_span(const void *address) {
    struct loaded_module module;
    return address && loader_find((uintptr_t)address, &module) ? module.span : (struct span){0};
}

const ElfW(Phdr) *loader_segment(const struct loaded_module *module, uint32_t type) {
    for (size_t index = 0; index < module->segment_count; index++)
        if (module->segments[index].p_type == type)
            return &module->segments[index];
    return NULL;
}

struct build_id loader_build_id(const struct loaded_module *module) {
    for (const ElfW(Phdr) *segment = module->segments; segment < module->segments + module->segment_count; segment++) {
        const uint8_t *notes = (const uint8_t *)(module->bias + segment->p_vaddr);
        size_t padding = segment->p_align == 8 ? 7 : 3;
        if (segment->p_type != PT_NOTE || !span_holds(module->span, (uintptr_t)notes))
            continue;
        for (size_t offset = 0; offset + sizeof(ElfW(Nhdr)) < segment->p_memsz;) {
            const ElfW(Nhdr) *note = (const void *)(notes + offset);
            size_t body = (offset + sizeof *note + note->n_namesz + padding) & ~padding;
            offset = (body + note->n_descsz + padding) & ~padding;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && body + note->n_descsz <= segment->p_memsz &&
                !memcmp(note + 1, "GNU", 4))
                return (struct build_id){notes + body, note->n_descsz};
        }
    }
    return (struct build_id){0};
}

bool is_cxx_runtime(const struct loaded_module *module) {
    return strstr(module->name, "/libstdc++.so") || strstr(module->name, "/libc++");
}
