// See plans.h.
#include "allocators/plans.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "allocators/search.h"
#include "base/hash.h"
#include "state/questions.h"

// Fewer are searched faster than a file in the cache is worth.
enum { MANY_SYMBOLS = 3000 };

// Under the modules' lock.
static struct plan plan;
static char cache_name[64];

static long ask_supervisor(int file, struct plan *answer) {
    static struct {
        uint64_t size_bytes, mtime_ns;
        char path[PATH_MAX];
    } question;
    char link[32];
    struct stat status;
    append_number(stpcpy(link, "/proc/self/fd/"), file);
    long length = SYSCALL(readlinkat, AT_FDCWD, link, question.path, sizeof question.path);
    if (length < 0 || SYSCALL(fstat, file, &status))
        return -1;
    question.size_bytes = status.st_size;
    question.mtime_ns = status.st_mtim.tv_sec * 1000000000ULL + status.st_mtim.tv_nsec;
    return question_ask(HS_ASK_PLAN, &question, sizeof question - PATH_MAX + length, answer, sizeof *answer);
}

long (*ask_planner)(int file, struct plan *plan) = ask_supervisor;

static uint64_t plan_checksum(void) {
    return hash_bytes(0, &plan.entry_count, plan_bytes(&plan) - offsetof(struct plan, entry_count));
}

static bool is_whole(long size_bytes) {
    return size_bytes >= (long)offsetof(struct plan, entries) && (size_t)size_bytes == plan_bytes(&plan);
}

// A stripped copy has the same build id, but another size.
static void name_in_cache(const struct loaded_module *module, const struct stat *status) {
    struct build_id id = loader_build_id(module);
    uint64_t hash = id.size_bytes ? hash_bytes(0, id.bytes, id.size_bytes)
                                  : hash_bytes(status->st_ino, &status->st_ctim, sizeof status->st_ctim);
    const char *release = query_part(QUERY_RELEASE);
    hash = hash_bytes(hash, release, query_part(QUERY_TERMS) - release);
    stpcpy(append_number(stpcpy(append_number(cache_name, hash), "-"), status->st_size), ".plan");
}

// A plan is code, so nobody else may be able to write it. Negative if there is no such folder.
static int open_cache(void) {
    int folder = SYSCALL(openat, AT_FDCWD, query_part(QUERY_CACHE_FOLDER), O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (!SYSCALL(fstat, folder, &status) && status.st_uid == SYSCALL(geteuid) && !(status.st_mode & 077))
        return folder;
    SYSCALL(close, folder);
    return -1;
}

static bool read_from_cache(void) {
    int folder = open_cache(), file = SYSCALL(openat, folder, cache_name, O_RDONLY | O_CLOEXEC);
    bool is_read = is_whole(SYSCALL(read, file, &plan, sizeof plan)) && plan.checksum == plan_checksum();
    SYSCALL(utimensat, file, NULL, NULL, 0); // the entries unused for longest go first
    SYSCALL(close, file);
    SYSCALL(close, folder);
    return is_read;
}

// A reader that meets half of it sees a wrong checksum.
static void write_to_cache(void) {
    if (plan_bytes(&plan) > file_size_limit_bytes())
        return;
    int folder = open_cache(),
        file = SYSCALL(openat, folder, cache_name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    plan.checksum = plan_checksum();
    SYSCALL(write, file, &plan, plan_bytes(&plan));
    SYSCALL(close, file);
    SYSCALL(close, folder);
}

static const struct plan *without_entries(const char *refusal) {
    memset(&plan, 0, offsetof(struct plan, entries));
    strcpy(plan.refusals, refusal);
    return &plan;
}

// The file may have been replaced since it was loaded.
static bool is_loaded_from(const struct loaded_module *module, const char *contents, size_t size_bytes) {
    const ElfW(Ehdr) *header = (const void *)contents;
    size_t segment_bytes = module->segment_count * sizeof *module->segments;
    return size_bytes >= sizeof *header + segment_bytes && header->e_phoff <= size_bytes - segment_bytes &&
           !memcmp(contents + header->e_phoff, module->segments, segment_bytes);
}

static const struct plan *plan_for_file(const struct loaded_module *module, int file, const struct stat *status,
                                        const char *contents, bool *is_postponed) {
    struct symbols symbols = search_symbols(contents, status->st_size);
    bool is_large = symbols.count >= MANY_SYMBOLS;
    if (!is_loaded_from(module, contents, status->st_size) || (!is_large && !search_finds_allocator(symbols)))
        return NULL;
    name_in_cache(module, status);
    if (read_from_cache())
        return &plan;
    long size_bytes;
    if (is_large && !search_finds_allocator(symbols))
        without_entries("");
    else if ((*is_postponed = (size_bytes = ask_planner(file, &plan)) == 1))
        return NULL;
    else if (!is_whole(size_bytes))
        return without_entries("its code could not be examined");
    write_to_cache();
    return &plan;
}

const struct plan *plan_for(const struct loaded_module *module, bool *is_postponed) {
    // Without AT_BASE, the loader was run as a command and is itself /proc/self/exe.
    const char *path = *module->name        ? module->name
                       : getauxval(AT_BASE) ? "/proc/self/exe"
                                            : (char *)getauxval(AT_EXECFN);
    int file = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    long contents =
        SYSCALL(fstat, file, &status) ?: SYSCALL(mmap, NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    const struct plan *found = NULL;
    if (!call_failed(contents)) {
        found = plan_for_file(module, file, &status, (const char *)contents, is_postponed);
        SYSCALL(munmap, contents, status.st_size);
    }
    SYSCALL(close, file);
    return found;
}
