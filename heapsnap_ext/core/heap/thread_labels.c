// See thread_labels.h.
#include "heap/thread_labels.h"

#include <string.h>
#include <sys/prctl.h>

#include "base/hash.h"
#include "base/table.h"
#include "heap/threads.h"
#include "state/definitions.h"
#include "state/session.h"

// Labels up to the first limit go to single threads, up to the second to names, and the rest to pools.
enum { OWN_LABELS = 256, NAME_LABELS = 512, LABEL_UNRECORDED = HS_THREAD_LABELS - 1 };
// Each twin costs as much as a stack. Past so many, new ones are made for a thread's pool.
enum { MOST_THREAD_TWINS = 1 << 17 };
enum { KERNEL_NAME_BYTES = 16, MOST_NAME_BYTES = 100 };
static const char UNNAMED[] = "thread-", OTHERS[] = "other threads";

// All are written under the definitions' lock.
static PER_SESSION struct table labels_by_name, twins;
static PER_SESSION uint32_t label_count, thread_count;
static PER_SESSION uint16_t pool_labels[HS_THREAD_LABELS];
static PER_SESSION char process_name[KERNEL_NAME_BYTES + 1]; // which threads inherit, and so is not theirs

struct name {
    const char *text;
    size_t size_bytes;
};

static struct name name_of(const char *text) { return (struct name){text, strlen(text)}; }

static uint64_t hash_of(struct name name) { return hash_bytes(0, name.text, name.size_bytes) | 1ULL << 63; }

static void log_name(uint32_t label, struct name name) {
    char *payload = definition_begin(HS_DEFINE_THREAD, sizeof label + name.size_bytes);
    if (payload) {
        memcpy(mempcpy(payload, &label, sizeof label), name.text, name.size_bytes);
        definition_commit();
    }
}

// 0 if it is a new name and there are too many labels.
static uint32_t label_of_name(struct name name, uint32_t limit) {
    uint32_t label = table_find(&labels_by_name, hash_of(name));
    if (!label && label_count < limit) {
        label = ++label_count;
        pool_labels[label] = label;
        log_name(label, name);
        table_set(&labels_by_name, hash_of(name), label);
    }
    return label;
}

// "worker-12" is in the pool "worker-*".
static uint32_t label_of_pool(struct name name) {
    char pool[MOST_NAME_BYTES];
    size_t size_bytes = 0;
    for (size_t index = 0; index < name.size_bytes; index++) {
        bool is_digit = name.text[index] >= '0' && name.text[index] <= '9';
        if (!is_digit || !size_bytes || pool[size_bytes - 1] != '*')
            pool[size_bytes++] = is_digit ? '*' : name.text[index];
    }
    uint32_t label = label_of_name((struct name){pool, size_bytes}, LABEL_UNRECORDED - 2);
    return label ? label : label_of_name(name_of(OTHERS), LABEL_UNRECORDED - 1);
}

static void give_name(struct thread_label *label, struct name name, enum name_rank rank) {
    uint32_t number = label->number, pool = label_of_pool(name);
    label->is_own &= rank == NAMED_AT_START || rank > label->rank;
    if (label->is_own)
        log_name(number, name);
    else if (!(number = label_of_name(name, NAME_LABELS)))
        number = pool;
    pool_labels[number] = pool;
    STORE(label->rank, rank);
    STORE(label->name_hash, hash_of(name));
    STORE(label->number, number);
}

static void give_first_name(struct thread_label *label) {
    char name[MOST_NAME_BYTES] = {0};
    SYSCALL(prctl, PR_GET_NAME, name);
    if (!*process_name) {
        read_file("/proc/self/comm", process_name, KERNEL_NAME_BYTES);
        *strchrnul(process_name, '\n') = 0;
    }
    thread_count++;
    if (!*name || !strcmp(name, process_name))
        append_number(stpcpy(name, UNNAMED), thread_count);
    if ((label->is_own = thread_count <= OWN_LABELS && label_count < NAME_LABELS))
        label->number = ++label_count;
    give_name(label, name_of(name), NAMED_AT_START);
}

void thread_label_start(struct thread *thread, int32_t tid) {
    struct thread_label *label = &thread->label;
    if (!lock_take(&definitions_lock))
        return;
    label->number = label->name_hash = label->is_own = 0;
    label->rank = NAMED_AT_START;
    STORE(label->tid, tid);
    if (session.only_tid && session.only_tid != tid)
        label->number = LABEL_UNRECORDED;
    else if (tid != process_page.pid)
        give_first_name(label);
    lock_release(&definitions_lock);
}

static void rename_thread(struct thread_label *label, int32_t tid, struct name name, enum name_rank rank) {
    name.size_bytes = name.size_bytes < MOST_NAME_BYTES ? name.size_bytes : MOST_NAME_BYTES;
    bool is_unchanged = rank == LOAD(label->rank) && hash_of(name) == LOAD(label->name_hash);
    if (is_unchanged || !name.size_bytes || !lock_take(&definitions_lock))
        return;
    // A thread that is still joining, and so has another tid here, is about to read its name from the kernel.
    if (label->tid == tid && rank >= label->rank && label->number != LABEL_UNRECORDED)
        give_name(label, name, rank);
    if (tid == process_page.pid)
        *process_name = 0;
    lock_release(&definitions_lock);
}

void thread_label_rename(struct thread *thread, const char *name, size_t size_bytes, enum name_rank rank) {
    rename_thread(&thread->label, LOAD(thread->label.tid), (struct name){name, size_bytes}, rank);
}

void note_thread_name(int32_t tid, const char *name) {
    struct thread *own = enter_core();
    if (!own)
        return;
    struct thread *thread = LOAD(own->tid) == tid ? own : thread_find(tid);
    struct name kept = {name, strnlen(name, KERNEL_NAME_BYTES - 1)};
    if (thread)
        rename_thread(&thread->label, tid, kept, NAMED_BY_SYSTEM_CALL);
    leave_core();
}

static uint32_t define_twin(uint32_t label, uint32_t stack) {
    if (!lock_take(&definitions_lock))
        return HS_STACK_NONE;
    if (twins.count >= MOST_THREAD_TWINS && !table_find(&twins, twin_key(label, stack)))
        label = pool_labels[label];
    uint32_t twin = table_find(&twins, twin_key(label, stack));
    if (!twin && (twin = log_twin(stack, label)) >= HS_FIRST_STACK)
        table_set(&twins, twin_key(label, stack), twin);
    lock_release(&definitions_lock);
    return twin;
}

uint32_t find_twin(struct recent_twin *recent, uint32_t label, uint32_t stack) {
    if (stack <= HS_STACK_IGNORED || label == LABEL_UNRECORDED)
        return stack ? HS_STACK_IGNORED : HS_STACK_NONE;
    uint32_t twin = table_find(&twins, twin_key(label, stack));
    *recent = (struct recent_twin){twin_key(label, stack), twin ? twin : define_twin(label, stack)};
    return recent->twin;
}
