// See traces.h.
#include "cpython/tracemalloc/traces.h"

#include <string.h>

#include "base/memory.h"
#include "cpython/code.h"
#include "cpython/tracemalloc/stable_api.h"
#include "heap/record.h"
#include "state/definitions.h"

// A trace is a tuple of these.
enum { TRACE_SIZE = 1, TRACE_PLACES, TRACE_DEPTH };
enum { LARGE_BITS = 12, MEMO_BITS = 14, MOST_FRAMES = 1 << 16, POOLED_BYTES = 512 };
#define IMPORT_OWNER UINT32_MAX

struct amount {
    int64_t size_bytes, extra_bytes, blocks;
};

struct account {
    struct account *next;
    uint32_t stack;
    struct amount shown, found; // the first under `lock`
};

// Under `lock`. A block whose slot is taken goes unwatched.
struct large_block {
    uintptr_t address; // any thread reads it
    uint64_t size_bytes;
    uint32_t stack; // under which the ledger has it; HS_STACK_NONE until a reading has found it
};

// What an object of the traces stands for. Equal tracebacks and file names are mostly one object.
struct memo {
    void *object;
    uintptr_t meaning;
};

static PER_SESSION struct lock lock; // taken before any other
static PER_SESSION struct table accounts_by_stack; // written by the thread that reads the traces
static PER_SESSION struct account *accounts;
static PER_SESSION struct path path;
static PER_SESSION uint64_t shown_bytes;
static struct large_block large_blocks[1 << LARGE_BITS];
static struct memo memos[1 << MEMO_BITS];

static size_t index_of(uintptr_t address, int bits) { return address * 0x9e3779b97f4a7c15 >> (64 - bits); }

static void add_block(struct amount *amount, uint64_t size_bytes, int sign) {
    enum domain domain = size_bytes > POOLED_BYTES ? DOMAIN_MALLOC : DOMAIN_PYTHON;
    amount->size_bytes += sign * (int64_t)size_bytes;
    amount->extra_bytes += sign * extra_bytes_of(domain, size_bytes);
    amount->blocks += sign;
}

static void show(struct thread *thread, struct account *account, struct amount amount) {
    struct hs_event change = {.size_bytes = amount.size_bytes - account->shown.size_bytes,
                              .extra_bytes = amount.extra_bytes - account->shown.extra_bytes,
                              .blocks = amount.blocks - account->shown.blocks,
                              .stack = account->stack};
    account->shown = amount;
    STORE(shown_bytes, shown_bytes + change.size_bytes);
    if (change.size_bytes || change.extra_bytes || change.blocks)
        events_add(thread, change, (struct hs_event){0});
}

// tracemalloc keeps no names, so the function has none, and the reader finds it by its line.
static uintptr_t define_file(void *file) {
    void *encoded = api.PyUnicode_AsEncodedString(file, "utf-8", "surrogatepass");
    char *text;
    ssize_t size_bytes;
    uint32_t owner = 0;
    if (encoded && !api.PyBytes_AsStringAndSize(encoded, &text, &size_bytes) && lock_take(&definitions_lock)) {
        uint32_t *record = definition_begin(HS_DEFINE_FUNCTION, sizeof *record + size_bytes);
        if (record) {
            *record = 0;
            memcpy(record + 1, text, size_bytes);
            owner = is_import_machinery(text, size_bytes) ? IMPORT_OWNER : definition_commit_owner();
        }
        lock_release(&definitions_lock);
    }
    api.Py_DecRef(encoded);
    return owner;
}

static uint32_t frame_of_place(void *place) {
    void *file = api.PyTuple_GetItem(place, 0);
    struct memo *memo = &memos[index_of((uintptr_t)file, MEMO_BITS)];
    if (memo->object != file)
        *memo = (struct memo){file, define_file(file)};
    if (memo->meaning == IMPORT_OWNER)
        return HS_FRAME_IMPORT;
    uint32_t frame = HS_FRAME_UNKNOWN, line = number_at(place, 1);
    if (lock_take(&definitions_lock)) {
        frame = define_frame(memo->meaning, line);
        lock_release(&definitions_lock);
    }
    return frame;
}

// Places stand innermost first. Where there was no frame, there is one place: ("<unknown>", 0).
static uint32_t stack_of_trace(void *trace) {
    void *places = api.PyTuple_GetItem(trace, TRACE_PLACES);
    ssize_t count = api.PyTuple_Size(places);
    bool is_cut = number_at(trace, TRACE_DEPTH) > (uint64_t)count;
    path.length = 0;
    if (is_cut)
        path_push(&path, HS_FRAME_CUT);
    if (count == 1 && !number_at(api.PyTuple_GetItem(places, 0), 1))
        count = 0;
    while (count) {
        uint32_t frame = frame_of_place(api.PyTuple_GetItem(places, --count));
        if (frame != HS_FRAME_IMPORT || !path.length || path.frames[path.length - 1] != frame)
            path_push(&path, frame);
    }
    if (!path.length)
        path_push(&path, HS_FRAME_INTERPRETER);
    return stack_of_path(&path);
}

static struct account *account_of_stack(uint32_t stack) {
    struct account *account = (struct account *)table_find(&accounts_by_stack, stack);
    if (account || !stack || !(account = memory_take(sizeof *account)))
        return account;
    *account = (struct account){.next = accounts, .stack = stack};
    return table_set(&accounts_by_stack, stack, (uintptr_t)account) ? accounts = account : NULL;
}

static struct account *account_of_trace(void *trace) {
    void *places = api.PyTuple_GetItem(trace, TRACE_PLACES);
    struct memo *memo = &memos[index_of((uintptr_t)places, MEMO_BITS)];
    if (memo->object != places) {
        struct account *account = account_of_stack(stack_of_trace(trace));
        *memo = (struct memo){places, (uintptr_t)account};
    }
    return (struct account *)memo->meaning;
}

// A trace has no address, so a large one is paired with any block of its size. The next reading mends a mix-up.
static void pair_with_block(uint16_t *unpaired, size_t *count, uint64_t size_bytes, uint32_t stack) {
    for (size_t index = 0; index < *count; index++) {
        if (large_blocks[unpaired[index]].size_bytes == size_bytes) {
            large_blocks[unpaired[index]].stack = stack;
            unpaired[index] = unpaired[--*count];
            return;
        }
    }
}

static void sum_traces(void *traces) {
    static uint16_t unpaired[COUNT_OF(large_blocks)];
    size_t unpaired_count = 0;
    for (size_t index = 0; index < COUNT_OF(large_blocks); index++)
        if (LOAD(large_blocks[index].address))
            unpaired[unpaired_count++] = index;
    memset(memos, 0, sizeof memos);
    for (ssize_t index = 0, count = api.PyList_Size(traces); index < count; index++) {
        void *trace = api.PyList_GetItem(traces, index);
        struct account *account = account_of_trace(trace);
        uint64_t size_bytes = number_at(trace, TRACE_SIZE);
        if (account)
            add_block(&account->found, size_bytes, 1);
        if (account && size_bytes >= LARGE_BYTES && unpaired_count && lock_take(&lock)) {
            pair_with_block(unpaired, &unpaired_count, size_bytes, account->stack);
            lock_release(&lock);
        }
    }
}

static bool has_path(void) {
    void *memory = path.frames ? NULL : memory_map(path_bytes(MOST_FRAMES));
    if (memory)
        path_init(&path, memory, MOST_FRAMES);
    return path.frames;
}

void traces_show(void *traces) {
    struct thread *thread = enter_core();
    if (!thread)
        return;
    if (traces && has_path())
        sum_traces(traces);
    if (lock_take(&lock)) {
        // What shrank goes first, or the two together would make a peak that never was.
        for (struct account *account = accounts; account; account = account->next)
            if (account->found.size_bytes < account->shown.size_bytes)
                show(thread, account, account->found);
        for (struct account *account = accounts; account; account = account->next) {
            show(thread, account, account->found);
            account->found = (struct amount){0};
        }
        lock_release(&lock);
    }
    events_apply_all();
    leave_core();
}

uint64_t traces_shown_bytes(void) { return LOAD(shown_bytes); }

void traces_add_large(uintptr_t address, uint64_t size_bytes) {
    struct large_block *block = &large_blocks[index_of(address, LARGE_BITS)];
    if (!enter_core())
        return;
    if (lock_take(&lock)) {
        if (!block->address || block->address == address)
            *block = (struct large_block){address, size_bytes, HS_STACK_NONE};
        lock_release(&lock);
    }
    leave_core();
}

void traces_drop_large(uintptr_t address) {
    struct large_block *block = &large_blocks[index_of(address, LARGE_BITS)];
    struct thread *thread = address && LOAD(block->address) == address ? enter_core() : NULL;
    if (!thread)
        return;
    if (lock_take(&lock)) {
        struct account *account = block->stack ? (struct account *)table_find(&accounts_by_stack, block->stack) : NULL;
        if (account && account->shown.size_bytes >= (int64_t)block->size_bytes) {
            struct amount rest = account->shown;
            add_block(&rest, block->size_bytes, -1);
            show(thread, account, rest);
        }
        *block = (struct large_block){0};
        lock_release(&lock);
    }
    leave_core();
}

void traces_forget_large(void) { memset(large_blocks, 0, sizeof large_blocks); }
