// See programs.h. It runs in vfork children and signal handlers, so it may not allocate or use much stack.
#include "hosts/preloaded/programs.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>

#include "base/system.h"

enum { HEAD_BYTES = 256, MOST_INTERPRETERS = 4, AT_ONCE = 16 };

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden"))); // the linker's name for our own header

static bool names_sanitizer(const char *text) {
    static const char *const runtimes[] = {"libasan.so", "libtsan.so", "liblsan.so", "libhwasan.so", "libclang_rt."};
    for (size_t index = 0; text && index < COUNT_OF(runtimes); index++)
        if (strstr(text, runtimes[index]))
            return true;
    return false;
}

static size_t read_at(long file, uint64_t offset, void *buffer, size_t room) {
    long size_bytes = SYSCALL(pread64, file, buffer, room, offset);
    return size_bytes < 0 ? 0 : size_bytes;
}

static const char *read_text_at(long file, uint64_t offset, char text[HEAD_BYTES]) {
    text[read_at(file, offset, text, HEAD_BYTES - 1)] = 0;
    return text;
}

// The first segment of the type that, unless `address` is 0, holds it. Its type is PT_NULL if there is none.
static ElfW(Phdr) find_segment(long file, const ElfW(Ehdr) *header, uint32_t type, uint64_t address) {
    ElfW(Phdr) segments[AT_ONCE];
    for (size_t first = 0; first < header->e_phnum; first += AT_ONCE) {
        size_t size_bytes = read_at(file, header->e_phoff + first * sizeof *segments, segments, sizeof segments);
        for (size_t index = 0; index < size_bytes / sizeof *segments && first + index < header->e_phnum; index++)
            if (segments[index].p_type == type &&
                (!address || address - segments[index].p_vaddr < segments[index].p_filesz))
                return segments[index];
    }
    return (ElfW(Phdr)){0};
}

// A sanitizer's runtime insists on being the first library, so no other needs a look.
static const char *first_needed_library(long file, const ElfW(Ehdr) *header, char text[HEAD_BYTES]) {
    ElfW(Phdr) dynamic = find_segment(file, header, PT_DYNAMIC, 0);
    ElfW(Dyn) entries[2 * AT_ONCE];
    uint64_t strings = 0, name = 0;
    for (uint64_t done = 0, size_bytes = 1; done < dynamic.p_filesz && size_bytes && !(strings && name);) {
        done += size_bytes = read_at(file, dynamic.p_offset + done, entries, sizeof entries);
        for (const ElfW(Dyn) *entry = entries; entry < entries + size_bytes / sizeof *entry && entry->d_tag; entry++) {
            strings = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : strings;
            name = entry->d_tag == DT_NEEDED && !name ? entry->d_un.d_val : name;
        }
    }
    ElfW(Phdr) home = strings && name ? find_segment(file, header, PT_LOAD, strings) : (ElfW(Phdr)){0};
    return home.p_type ? read_text_at(file, home.p_offset + strings - home.p_vaddr + name, text) : NULL;
}

static enum obstacle obstacle_of_elf(long file, const char *path, const ElfW(Ehdr) *header) {
    if (memcmp(header->e_ident, __ehdr_start.e_ident, EI_DATA + 1) || header->e_machine != __ehdr_start.e_machine)
        return OBSTACLE_PROCESSOR;
    char text[HEAD_BYTES];
    ElfW(Phdr) interpreter = find_segment(file, header, PT_INTERP, 0);
    const char *loader = interpreter.p_type ? read_text_at(file, interpreter.p_offset, text) : path;
    if (strstr(loader, "ld-musl") || strstr(loader, "-uClibc"))
        return OBSTACLE_C_LIBRARY;
    if (!interpreter.p_type)
        return strstr(path, "/ld-") || strstr(path, "/ld.so") ? OBSTACLE_NONE : OBSTACLE_STATIC;
    return names_sanitizer(first_needed_library(file, header, text)) ? OBSTACLE_SANITIZER : OBSTACLE_NONE;
}

static enum obstacle obstacle_of_privileges(const char *path, const struct stat *status) {
    if (status->st_mode & S_ISUID && status->st_uid != SYSCALL(getuid))
        return OBSTACLE_SETUID;
    if (status->st_mode & S_ISGID && status->st_mode & S_IXGRP && status->st_gid != SYSCALL(getgid))
        return OBSTACLE_SETGID;
    bool gains_capabilities = SYSCALL(getuid) && SYSCALL(getxattr, path, "security.capability") > 0;
    return gains_capabilities ? OBSTACLE_CAPABILITIES : OBSTACLE_NONE;
}

static enum obstacle obstacle_of_file(const char *path, int interpreters) {
    struct stat status;
    if (SYSCALL(newfstatat, AT_FDCWD, path, &status) || !S_ISREG(status.st_mode))
        return OBSTACLE_NONE;
    union {
        ElfW(Ehdr) header;
        char text[HEAD_BYTES];
    } head = {.text = ""};
    enum obstacle obstacle = OBSTACLE_NONE;
    long file = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        if (!memcmp(read_text_at(file, 0, head.text), ELFMAG, SELFMAG))
            obstacle = obstacle_of_elf(file, path, &head.header);
        SYSCALL(close, file);
    }
    if (memcmp(head.text, "#!", 2))
        return obstacle ? obstacle : obstacle_of_privileges(path, &status);
    char *interpreter = head.text + 2 + strspn(head.text + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = 0;
    return interpreters < MOST_INTERPRETERS ? obstacle_of_file(interpreter, interpreters + 1) : OBSTACLE_NONE;
}

enum obstacle obstacle_of_program(const char *path, const char *preloads) {
    return names_sanitizer(preloads) ? OBSTACLE_SANITIZER : obstacle_of_file(path, 0);
}
