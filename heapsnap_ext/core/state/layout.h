// The layout of a process's state file, which the core writes and the collector reads.
//
// It holds a header, and regions that grow by extents (see extents.h).
// Whenever the process dies, every count in the header covers only data that is whole.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "state/mapped.h"

// Change the digit with any change to this file: `heapsnap recover` may meet another release's state.
#define HS_MAGIC 0x3365746174737368ULL // "hsstate3"
#define HS_STATE_VARIABLE "HEAPSNAP_STATE"
#define HS_CONFIG_FILE "config"

enum { HS_STACK_BITS = 22, HS_RING_EVENTS = 1024, HS_KEPT_FAILURES = 8, HS_SKIP_BYTES = 2048 };
enum { HS_MOST_EXTENTS = 20, HS_EXTENT_ALIGNMENT = 4096, HS_JOURNAL_ENTRIES = 1 << 20 };

enum { HS_QUERY_BYTES = 3072, HS_REFUSAL_BYTES = 256 };

enum hs_holders { HS_HOLDERS_NO, HS_HOLDERS_END, HS_HOLDERS_ALWAYS };

struct hs_config {
    uint64_t magic;
    uint64_t sample_bytes; // 0 records every allocation
    uint32_t depth, max_snapshots, max_stacks, heap_admin_bytes, alignment_bytes;
    int32_t supervisor_pid, root_pid;
    bool by_wall_time, heap, stacks, pages_as_heap, native, trace_children, has_ignore_fns, beside_tracemalloc;
    bool cycles_are_synchronised;
    uint8_t holders;
    char allocator_query[HS_QUERY_BYTES]; // see allocators/search.h
    char skip_patterns[HS_SKIP_BYTES]; // each ends with a zero byte, and an empty one ends the list
};

// The run's configuration file; see questions.h. Only the supervisor writes it.
struct hs_shared {
    struct hs_config config;
    uint32_t pulse, bell;
};

// Frames and stacks that need no definition. The others are numbered as they are defined.
enum { HS_FRAME_HIDDEN, HS_FRAME_CUT, HS_FRAME_UNKNOWN, HS_FRAME_IMPORT, HS_FRAME_INTERPRETER, HS_FIRST_FRAME };
enum { HS_STACK_NONE, HS_STACK_IGNORED, HS_STACK_CUT, HS_FIRST_STACK };

// The definitions region is a log of 32-bit words. A record opens with `type | payload_bytes << 8`,
// and its payload is padded to a whole word. Modules and functions, the owners of frames, share one numbering from 1.
enum hs_definition {
    HS_DEFINE_STACK,    // hs_stack_record, then frames of `hs_frame_bytes` each, outermost first
    HS_DEFINE_FRAME,    // hs_frame_record
    HS_DEFINE_MODULE,   // hs_module_record, then the path
    HS_DEFINE_FUNCTION, // the name's length in bytes as a word, then the name and the file, in UTF-8
    HS_DEFINE_LABEL,    // a named snapshot's text; numbered from 1
    HS_DEFINE_COMMAND,  // arguments, each ending with a zero byte
    HS_DEFINE_CHILD,    // hs_child_record
    HS_DEFINE_SCAN,     // hs_scan; see holders/result.h
    HS_DEFINE_TWIN,     // hs_twin_record; twins and stacks share one numbering
    HS_DEFINE_THREAD,   // a thread label as a word, then its name in UTF-8, which replaces any earlier one
};

struct hs_stack_record {
    uint32_t path;   // it starts with the `shared` outermost frames of the last stack that had this number, from 1
    uint16_t shared;
    uint16_t window; // if not 0, it stands for every stack that ends in so many of its innermost frames
};

// A stack's frames are as narrow as they can be, given how many frames there are at that point of the log.
static inline unsigned hs_frame_bytes(uint64_t frame_count) {
    return frame_count <= 1 << 8 ? 1 : frame_count <= 1 << 16 ? 2 : 4;
}

enum { HS_THREAD_LABELS = 1 << (32 - HS_STACK_BITS) };

struct hs_twin_record {
    uint32_t stack, thread_label;
};

struct hs_frame_record {
    uint32_t owner, place; // the place is an address in a module, or a line in a function's file
};

struct hs_module_record {
    uint64_t size_bytes, mtime_ns, first_address; // places count from `first_address`
    uint8_t build_id_bytes, build_id[39];
};

struct hs_child_record {
    uint64_t reaped_ns;
    int32_t pid, wait_status;
};

enum hs_event_kind {
    HS_EVENT_BLOCK,
    HS_EVENT_RESIZED, // the old block of a realloc; published together with the new one
    HS_EVENT_STACKS,  // a change in a thread's stack use
    HS_EVENT_FILLS_POOL, // takes its bytes from another stack; at the peak, the peak's tree then shows it
    // These two change only the stack's hs_churn.
    HS_EVENT_REGROWN, // a buffer grew, and so many bytes were copied
    HS_EVENT_TIMED,   // blocks whose lifetime is measured came or went; the size is the clock's nanoseconds
    HS_EVENT_TEMPORARY = 1 << 8, // added to the kind of a free
};

// Amounts are negative for a free.
struct hs_event {
    uint64_t stamp;
    int64_t size_bytes;
    int32_t extra_bytes, blocks;
    uint32_t stack, kind;
};

struct hs_ring {
    _Alignas(64) uint64_t head; // its thread writes it, after the events
    _Alignas(64) uint64_t tail; // the holder of the ledger's lock writes it
    _Alignas(64) struct hs_event events[HS_RING_EVENTS];
};

struct hs_amount {
    int64_t size_bytes, blocks;
};

struct hs_counter {
    struct hs_amount live, allocated;
    struct hs_amount at_peak; // valid if `peak_epoch` is the ledger's; otherwise `live` has not changed since the peak
    uint32_t peak_epoch;
    uint32_t churn;   // one more than the index of its hs_churn, or 0
    uint32_t segment; // the last segment that has this stack's opening amount in the history
    uint32_t mark;    // scratch for thinning
};

// What only some stacks have.
struct hs_churn {
    struct hs_amount temporary, regrown;
    int64_t timed_blocks, live_timed_blocks; // each timed block counts as all those that it stands for
    int64_t clock_ns;
    double lived_ns; // by all timed blocks, up to `clock_ns`
};

// Segment N runs from snapshot N to the next. A stack's amount at a snapshot is that of its
// first entry from that segment on, or its live amount if it has none. Stack 0 marks an entry being moved.
struct hs_history_entry {
    uint32_t stack, segment;
    struct hs_amount opening;
};

struct hs_totals {
    int64_t time, heap_bytes, extra_bytes, stack_bytes;
};

// What the operating system last said.
struct hs_readings {
    int64_t clock_ns, rss_bytes, mapped_bytes, unseen_bytes;
};

struct hs_snapshot {
    uint32_t segment; // 0 marks a snapshot being moved
    uint32_t label;
    struct hs_totals totals;
    struct hs_readings readings;
};

// Only the holder of the ledger's lock writes it.
struct hs_ledger {
    struct hs_totals totals;
    struct hs_undo {
        struct hs_totals totals;
        struct hs_amount live, allocated;
        uint64_t position; // which event was about to be applied; see ledger.c
        uint32_t stack;
    } undo;
    int64_t resized_bytes; // the old block's, between the halves of a realloc
    int64_t peak_total_bytes, next_snapshot_time, interval, start_ns;
    uint64_t history_count, segment_start;
    uint32_t peak_epoch, churn_count, segment, snapshot_count, periodic_limit, thinning_mark;
    bool by_wall_time;
    struct hs_readings readings;
    struct hs_snapshot peak;
};

enum hs_region {
    HS_DEFINITIONS,
    HS_COUNTERS,
    HS_HISTORY,
    HS_SNAPSHOTS,
    HS_RANGES,
    HS_SITES,
    HS_JOURNAL,  // a ring of stacks' numbers; see journal.h
    HS_MESSAGES, // a question's text, and then its answer's
    HS_CHURN,
    HS_RINGS,
    HS_REGION_COUNT,
};

enum hs_ending { HS_NOT_ENDED, HS_EXITED, HS_EXECED, HS_DETACHED };
enum hs_stop { HS_NOT_STOPPED, HS_STOP_ASKED, HS_STOP_PYTHON_ENDED, HS_STOP_NO_ROOM, HS_STOP_STUCK, HS_STOP_ABANDONED };

enum hs_question {
    HS_ASK_PLAN, // a module's size, time and path; the answer says how to patch its allocators
    HS_ASK_SURVEY,    // nothing, for nothing: the process is ending, and waits while its pages are surveyed
    HS_ASK_IGNORE_FN, // a frame's number, for an hs_frame_answer in one byte
};

enum hs_frame_answer { HS_COUNT_IT = 1, HS_ASK_ABOUT_CALLER, HS_IGNORE_IT };

// A question waits until an answer has its number. The number is written last.
struct hs_message {
    uint32_t number, kind, size_bytes, room_bytes;
};

#define HS_REFUSED UINT64_MAX

enum hs_flag {
    HS_UNSEEN_NAMESPACE = 1, // dlmopen loaded a C library whose malloc is not seen
    HS_UNKNOWN_PYTHON = 2, // an interpreter whose frames the core cannot read
    HS_TOO_MANY_STACKS = 4,
    HS_UNANSWERED = 8, // the supervisor gave no answer about --ignore-fn
    HS_FORKED = 16,    // this image began with a fork, not an exec
    HS_OPEN_FREE_LISTS = 32, // CPython's free lists were not found, so recycled objects keep their first stack
    HS_TRACEMALLOC = 64,     // Python's blocks come from periodic looks at tracemalloc
    HS_TRACES_CLEARED = 128, // the program stopped or cleared tracemalloc
    HS_LOST_CHILDREN = 256,  // it started a process or program when it could no longer reach the state folder
};

struct hs_failure {
    uint64_t stack, size_bytes;
};

struct hs_header {
    uint64_t magic; // written last
    uint64_t first_extent_bytes, ring_stride_bytes;
    int32_t pid, parent_pid;
    int64_t attached_rss_bytes; // 0 unless the session began part-way, with `heapsnap attach`

    // Under the store's lock.
    uint32_t extent_offsets[HS_REGION_COUNT][HS_MOST_EXTENTS]; // in units of HS_EXTENT_ALIGNMENT; 0 where none is yet
    uint64_t wanted_file_bytes;

    struct hs_message question; // under the questions' lock

    uint64_t definition_words; // under the definitions' lock
    uint32_t stack_count;      // the same
    uint32_t ring_count;       // under the ledger's lock
    uint32_t range_count, site_count; // under the mappings' lock
    int64_t mapped_bytes;             // the same

    struct hs_memory memory;

    // Any thread writes these.
    uint32_t flags, ending, exit_status, stop_reason;
    int64_t end_ns, stop_ns, end_rss_bytes, peak_rss_bytes; // the supervisor also raises the last
    uint64_t lost_blocks, failure_count;
    struct hs_failure failures[HS_KEPT_FAILURES];
    char allocator_refusals[HS_REFUSAL_BYTES]; // see allocators/modules.c, under whose lock these two are written
    uint32_t named_allocators;                 // a bit for each --allocator that was found

    // Under the lock of holders/scans.c.
    uint32_t scans_answered;     // the latest `scans_asked` whose scan is in the log
    uint64_t tend_scans_address; // of a function that a reader may have an idle thread call

    // The supervisor or a live reader writes these.
    uint32_t scans_asked;
    int64_t hold_until_ns; // no batch starts before then, so that a reader can copy the ledger
    int64_t journal_until_ns;
    uint32_t detached;     // no one will read this file again
    struct hs_message answer;
    uint64_t granted_file_bytes; // or HS_REFUSED

    _Alignas(64) uint64_t batch_sequence; // odd while the ledger changes
    uint64_t journal_count;               // under the ledger's lock
    struct hs_ledger ledger;
};
