// See programs.h. It runs in vfork children and signal handlers, so it may not allocate or use much stack.
#include "hosts/preloaded/programs.h"

#include <fcntl.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>

#include "base/system.h"

enum { HEAD_BYTES = 256, MOST_INTERPRETERS = 4, AT_ONCE = 16, MERGED_LIBRARIES_MINOR = 34 };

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

// The value of the first entry with this tag in the dynamic section, or 0.
static uint64_t dynamic_value(long file, const ElfW(Ehdr) *header, long tag) {
    ElfW(Phdr) dynamic = find_segment(file, header, PT_DYNAMIC, 0);
    ElfW(Dyn) entries[2 * AT_ONCE];
    for (uint64_t done = 0, size_bytes = 1; done < dynamic.p_filesz && size_bytes;) {
        done += size_bytes = read_at(file, dynamic.p_offset + done, entries, sizeof entries);
        for (const ElfW(Dyn) *entry = entries; entry < entries + size_bytes / sizeof *entry; entry++)
            if (entry->d_tag == tag || entry->d_tag == DT_NULL)
                return entry->d_un.d_val;
    }
    return 0;
}

// Where in the file the table is that this tag points to, or 0.
static uint64_t table_offset(long file, const ElfW(Ehdr) *header, long tag) {
    uint64_t address = dynamic_value(file, header, tag);
    ElfW(Phdr) home = address ? find_segment(file, header, PT_LOAD, address) : (ElfW(Phdr)){0};
    return home.p_type ? home.p_offset + address - home.p_vaddr : 0;
}

// A sanitizer's runtime insists on being the first library, so no other needs checking.
static const char *first_needed_library(long file, const ElfW(Ehdr) *header, char text[HEAD_BYTES]) {
    uint64_t strings = table_offset(file, header, DT_STRTAB), name = dynamic_value(file, header, DT_NEEDED);
    return strings && name ? read_text_at(file, strings + name, text) : NULL;
}

static int minor_version(const char *text) {
    int minor = 0;
    for (const char *digit = strchrnul(text, '.'); *digit && *++digit >= '0' && *digit <= '9';)
        minor = 10 * minor + *digit - '0';
    return minor;
}

// The N of the last GLIBC_2.N that the C library beside this loader defines, or 0.
static int glibc_beside(const char *loader) {
    char text[HEAD_BYTES];
    const char *slash = strrchr(loader, '/');
    if (!slash || slash - loader + sizeof "/libc.so.6" > sizeof text)
        return 0;
    strcpy(mempcpy(text, loader, slash - loader), "/libc.so.6");
    long file = SYSCALL(openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return 0;
    ElfW(Ehdr) header = {0};
    read_at(file, 0, &header, sizeof header);
    uint64_t strings = table_offset(file, &header, DT_STRTAB), offset = table_offset(file, &header, DT_VERDEF);
    int minor = 0;
    for (ElfW(Verdef) version; offset && read_at(file, offset, &version, sizeof version) == sizeof version;) {
        ElfW(Verdaux) name = {0};
        read_at(file, offset + version.vd_aux, &name, sizeof name);
        if (!strncmp(read_text_at(file, strings + name.vda_name, text), "GLIBC_2.", strlen("GLIBC_2.")))
            minor = minor_version(text);
        offset = version.vd_next ? offset + version.vd_next : 0;
    }
    SYSCALL(close, file);
    return minor;
}

// The core needs a glibc as new as the one that it was built with. If that had a libdl and a libpthread of their own,
// it also needs the program's copies of those, to which only an RPATH leads.
static bool brings_old_glibc(const char *loader, bool finds_own_libraries) {
    int minor = strncmp(loader, "/lib", strlen("/lib")) ? glibc_beside(loader) : 0;
    bool is_older_than_system = minor && minor < minor_version(gnu_get_libc_version());
    bool lacks_libraries = minor < MERGED_LIBRARIES_MINOR && !finds_own_libraries;
    return is_older_than_system && (minor < __GLIBC_MINOR__ || lacks_libraries);
}

static enum unrecordable check_elf(long file, const char *path, const ElfW(Ehdr) *header) {
    if (memcmp(header->e_ident, __ehdr_start.e_ident, EI_DATA + 1) || header->e_machine != __ehdr_start.e_machine)
        return UNRECORDABLE_PROCESSOR;
    char text[HEAD_BYTES];
    ElfW(Phdr) interpreter = find_segment(file, header, PT_INTERP, 0);
    const char *loader = interpreter.p_type ? read_text_at(file, interpreter.p_offset, text) : path;
    if (strstr(loader, "ld-musl") || strstr(loader, "-uClibc"))
        return UNRECORDABLE_C_LIBRARY;
    bool is_loader = !interpreter.p_type && (strstr(path, "/ld-") || strstr(path, "/ld.so"));
    if (!interpreter.p_type && !is_loader)
        return UNRECORDABLE_STATIC;
    if (brings_old_glibc(loader, is_loader || dynamic_value(file, header, DT_RPATH)))
        return UNRECORDABLE_OLD_GLIBC;
    return names_sanitizer(first_needed_library(file, header, text)) ? UNRECORDABLE_SANITIZER : RECORDABLE;
}

static enum unrecordable check_privileges(const char *path, const struct stat *status) {
    if (status->st_mode & S_ISUID && status->st_uid != SYSCALL(getuid))
        return UNRECORDABLE_SETUID;
    if (status->st_mode & S_ISGID && status->st_mode & S_IXGRP && status->st_gid != SYSCALL(getgid))
        return UNRECORDABLE_SETGID;
    bool gains_capabilities = SYSCALL(getuid) && SYSCALL(getxattr, path, "security.capability") > 0;
    return gains_capabilities ? UNRECORDABLE_CAPABILITIES : RECORDABLE;
}

static enum unrecordable check_file(const char *path, int interpreters) {
    struct stat status;
    if (SYSCALL(newfstatat, AT_FDCWD, path, &status) || !S_ISREG(status.st_mode))
        return RECORDABLE;
    union {
        ElfW(Ehdr) header;
        char text[HEAD_BYTES];
    } head = {.text = ""};
    enum unrecordable reason = RECORDABLE;
    long file = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        if (!memcmp(read_text_at(file, 0, head.text), ELFMAG, SELFMAG))
            reason = check_elf(file, path, &head.header);
        SYSCALL(close, file);
    }
    if (memcmp(head.text, "#!", 2))
        return reason ? reason : check_privileges(path, &status);
    char *interpreter = head.text + 2 + strspn(head.text + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = 0;
    return interpreters < MOST_INTERPRETERS ? check_file(interpreter, interpreters + 1) : RECORDABLE;
}

enum unrecordable why_unrecordable(const char *path, const char *preloads) {
    return names_sanitizer(preloads) ? UNRECORDABLE_SANITIZER : check_file(path, 0);
}
