// See search.h.
//
// A term is a letter that stands for an allocator, a relation, and a text. A function reveals the allocator if its
// name is the text (=), ends with it (*) or contains it (~). One whose name ends with the text of a ! rules it out.
#include "allocators/search.h"

#include <gnu/libc-version.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/patching.h"
#include "state/session.h"

enum { MOST_TERMS = 128 };

const char *query_part(enum query_part part) {
    const char *string = session.config.allocator_query;
    while (part--)
        string += strlen(string) + 1;
    return string;
}

bool search_is_worthwhile(const struct loaded_module *module) {
    static const char *const SOURCES_OF_MEMORY[] = {"mmap", "mmap64", "sbrk", NULL};
    if (!*module->name)
        return true;
    bool is_system = span_holds(module->span, (uintptr_t)gnu_get_libc_version()) ||
                     module->span.start == getauxval(AT_SYSINFO_EHDR) || module->bias == getauxval(AT_BASE) ||
                     span_holds(module->span, (uintptr_t)search_is_worthwhile) || is_cxx_runtime(module);
    // A library that does not ask the system for memory has it from an allocator that is seen.
    return !is_system && (*query_part(QUERY_NAMED_ALLOCATORS) || patching_names_any(module, SOURCES_OF_MEMORY));
}

static bool is_within(size_t offset, size_t size_bytes, size_t file_bytes) {
    return offset <= file_bytes && size_bytes <= file_bytes - offset;
}

struct symbols search_symbols(const char *file, size_t file_bytes) {
    const ElfW(Ehdr) *header = (const void *)file;
    if (file_bytes < sizeof *header || header->e_shoff % 8 ||
        !is_within(header->e_shoff, header->e_shnum * sizeof(ElfW(Shdr)), file_bytes))
        return (struct symbols){0};
    const ElfW(Shdr) *sections = (const void *)(file + header->e_shoff), *table = NULL;
    for (const ElfW(Shdr) *section = sections; section < sections + header->e_shnum; section++)
        if (section->sh_type == SHT_SYMTAB || (section->sh_type == SHT_DYNSYM && !table))
            table = section;
    if (!table || table->sh_link >= header->e_shnum || table->sh_offset % 8)
        return (struct symbols){0};
    const ElfW(Shdr) *names = &sections[table->sh_link];
    if (!is_within(table->sh_offset, table->sh_size, file_bytes) ||
        !is_within(names->sh_offset, names->sh_size, file_bytes))
        return (struct symbols){0};
    return (struct symbols){(const void *)(file + table->sh_offset), table->sh_size / sizeof(ElfW(Sym)), names->sh_size,
                            file + names->sh_offset};
}

struct term {
    const char *text;
    uint16_t length;
    char allocator, relation;
};

static bool matches(const struct term *term, const char *name, size_t length) {
    if (term->relation == '~')
        return memmem(name, length, term->text, term->length);
    return (term->relation == '=' ? length == term->length : length >= term->length) &&
           name[length - 1] == term->text[term->length - 1] &&
           !memcmp(name + length - term->length, term->text, term->length);
}

bool search_finds_allocator(struct symbols symbols) {
    static struct term terms[MOST_TERMS]; // under the modules' lock
    size_t term_count = 0;
    for (const char *at = query_part(QUERY_TERMS); *at && term_count < MOST_TERMS; at += strlen(at) + 1)
        terms[term_count++] = (struct term){at + 2, strlen(at + 2), at[0] - 'a', at[1]};
    bool may_end_in[256] = {0}; // most names are passed over by their last letter
    for (const struct term *term = terms; term < terms + term_count; term++)
        if (term->relation == '~')
            memset(may_end_in, true, sizeof may_end_in);
        else
            may_end_in[(uint8_t)term->text[term->length - 1]] = true;
    uint32_t revealed = 0, ruled_out = 0;
    for (const ElfW(Sym) *symbol = symbols.first; symbol < symbols.first + symbols.count; symbol++) {
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || !symbol->st_shndx || symbol->st_name >= symbols.name_bytes)
            continue;
        const char *name = symbols.names + symbol->st_name;
        size_t length = strnlen(name, symbols.name_bytes - symbol->st_name);
        if (!length || !may_end_in[(uint8_t)name[length - 1]])
            continue;
        for (const struct term *term = terms; term < terms + term_count; term++)
            if (matches(term, name, length))
                *(term->relation == '!' ? &ruled_out : &revealed) |= 1U << term->allocator;
    }
    return revealed & ~ruled_out;
}
