"""The allocators that heapsnap knows. One more allocator is one more row."""


class Allocator:
    """A set of functions that is patched whole or not at all. Every run imports it, so it is not a dataclass.

    functions   their signatures, as --allocator takes them
    marks       names that reveal it. A `*` stands for any prefix, which its functions then have too.
    unless      ends of names that rule it out, in the same module
    slow_paths  ends of names of its inner functions. A call to one from other code shows that it was inlined there.
    visitor     its function like mi_heap_visit_blocks, which finds the blocks of a pool that is destroyed
    is_front    it often only leads to malloc, whose hook then sees its blocks
    is_small    a compiler may inline its functions into the program's
    is_standard the hooks for malloc stand in front of it, if it is the process's malloc
    """

    def __init__(
        self,
        name: str,
        functions: str,
        marks: tuple[str, ...],
        *,
        unless: tuple[str, ...] = (),
        slow_paths: tuple[str, ...] = (),
        visitor: str = "",
        is_front: bool = False,
        is_small: bool = False,
        is_standard: bool = False,
    ) -> None:
        self.name, self.functions, self.marks, self.unless = name, functions, marks, unless
        self.slow_paths, self.visitor = slow_paths, visitor
        self.is_front, self.is_small, self.is_standard = is_front, is_small, is_standard


_STANDARD = """
    malloc(size) calloc(count,size) realloc(block,size) reallocarray(block,count,size) valloc(size) pvalloc(size)
    aligned_alloc(_,size) memalign(_,size) posix_memalign(out,_,size)
    free(block) cfree(block) free_sized(block) free_aligned_sized(block)
"""

_JEMALLOC = """
    mallocx(size) rallocx(block,size) xallocx(kept,size) dallocx(block) sdallocx(block)
    malloc_with_usize(size) calloc_with_usize(count,size) realloc_with_usize(block,size) free_with_usize(block)
"""

_MIMALLOC = """
    mi_malloc(size) mi_malloc_small(size) mi_malloc_aligned(size) mi_malloc_aligned_at(size) mi_mallocn(count,size)
    mi_zalloc(size) mi_zalloc_small(size) mi_zalloc_aligned(size) mi_zalloc_aligned_at(size)
    mi_calloc(count,size) mi_calloc_aligned(count,size) mi_calloc_aligned_at(count,size)
    mi_umalloc(size) mi_umalloc_small(size) mi_umalloc_aligned(size) mi_uzalloc(size) mi_uzalloc_aligned(size)
    mi_ucalloc(count,size) mi_urealloc(block,size) mi_ufree(block)
    mi_realloc(block,size) mi_realloc_aligned(block,size) mi_realloc_aligned_at(block,size) mi_reallocf(block,size)
    mi_rezalloc(block,size) mi_rezalloc_aligned(block,size) mi_rezalloc_aligned_at(block,size) mi_expand(block,size)
    mi_reallocn(block,count,size) mi_reallocarray(block,count,size) mi_recalloc(block,count,size)
    mi_recalloc_aligned(block,count,size) mi_recalloc_aligned_at(block,count,size)
    mi_aligned_alloc(_,size) mi_memalign(_,size) mi_posix_memalign(out,_,size) mi_valloc(size) mi_pvalloc(size)
    mi_strdup(text) mi_strndup(text) mi_new(size) mi_new_nothrow(size) mi_new_aligned(size) mi_new_n(count,size)
    mi_new_aligned_nothrow(size) mi_new_realloc(block,size) mi_new_reallocn(block,count,size)
    mi_heap_malloc(_,size) mi_heap_malloc_small(_,size) mi_heap_malloc_aligned(_,size) mi_heap_mallocn(_,count,size)
    mi_heap_zalloc(_,size) mi_heap_zalloc_aligned(_,size) mi_heap_calloc(_,count,size)
    mi_heap_calloc_aligned(_,count,size) mi_heap_realloc(_,block,size) mi_heap_realloc_aligned(_,block,size)
    mi_heap_reallocf(_,block,size) mi_heap_reallocn(_,block,count,size) mi_heap_rezalloc(_,block,size)
    mi_heap_recalloc(_,block,count,size) mi_heap_strdup(_,text)
    mi_free(block) mi_free_size(block) mi_free_aligned(block) mi_free_size_aligned(block) mi_free_small(block)
    mi_cfree(block) mi_heap_destroy(pool)
"""

_TCMALLOC = """
    tc_malloc(size) tc_malloc_skip_new_handler(size) tc_calloc(count,size) tc_realloc(block,size) tc_valloc(size)
    tc_pvalloc(size) tc_memalign(_,size) tc_posix_memalign(out,_,size) tc_free(block) tc_cfree(block)
    tc_free_sized(block) tc_new(size) tc_new_nothrow(size) tc_new_aligned(size) tc_new_aligned_nothrow(size)
    tc_newarray(size) tc_newarray_nothrow(size) tc_newarray_aligned(size) tc_newarray_aligned_nothrow(size)
    tc_delete(block) tc_delete_nothrow(block) tc_delete_sized(block) tc_delete_aligned(block)
    tc_delete_aligned_nothrow(block) tc_delete_sized_aligned(block) tc_deletearray(block)
    tc_deletearray_nothrow(block) tc_deletearray_sized(block) tc_deletearray_aligned(block)
    tc_deletearray_aligned_nothrow(block) tc_deletearray_sized_aligned(block)
"""

# These are called through pointers, so that unlike Allocator::FreeData they are never inlined.
_DUCKDB = """
    _ZN6duckdb9Allocator15DefaultAllocateEPNS_20PrivateAllocatorDataEm(_,size)
    _ZN6duckdb9Allocator17DefaultReallocateEPNS_20PrivateAllocatorDataEPhmm(_,block,_,size)
    _ZN6duckdb9Allocator11DefaultFreeEPNS_20PrivateAllocatorDataEPhm(_,block)
"""

_OPERATORS = """
    _Znwm(size) _ZnwmRKSt9nothrow_t(size) _ZnwmSt11align_val_t(size) _ZnwmSt11align_val_tRKSt9nothrow_t(size)
    _Znam(size) _ZnamRKSt9nothrow_t(size) _ZnamSt11align_val_t(size) _ZnamSt11align_val_tRKSt9nothrow_t(size)
    _ZdlPv(block) _ZdlPvm(block) _ZdlPvRKSt9nothrow_t(block) _ZdlPvSt11align_val_t(block)
    _ZdlPvmSt11align_val_t(block) _ZdlPvSt11align_val_tRKSt9nothrow_t(block)
    _ZdaPv(block) _ZdaPvm(block) _ZdaPvRKSt9nothrow_t(block) _ZdaPvSt11align_val_t(block)
    _ZdaPvmSt11align_val_t(block) _ZdaPvSt11align_val_tRKSt9nothrow_t(block)
"""

_RUST = "__rust_alloc(size) __rust_alloc_zeroed(size) __rust_realloc(block,_,_,size) __rust_dealloc(block)"

_REDIS = """
    zmalloc(size) zmalloc_usable(size) ztrymalloc(size) ztrymalloc_usable(size) zmalloc_with_flags(size)
    zcalloc(size) zcalloc_usable(size) ztrycalloc(size) ztrycalloc_usable(size) zcalloc_num(count,size)
    zrealloc(block,size) zrealloc_usable(block,size) ztryrealloc(block,size) ztryrealloc_usable(block,size)
    ztryrealloc_usable_internal(block,size) zrealloc_with_flags(block,size) zmalloc_no_tcache(size)
    zfree(block) zfree_usable(block) zfree_with_size(block) zfree_with_flags(block) zfree_no_tcache(block)
    valkey_malloc(size) valkey_calloc(size) valkey_realloc(block,size) valkey_free(block)
"""

_DUCKDB_MARK, _REDIS_MARK = "_ZN6duckdb9Allocator12AllocateDataEm", "zmalloc_used_memory"

ALLOCATORS = (
    # DuckDB and Redis are optimised at link time, which inlines jemalloc into their own allocating functions.
    Allocator("DuckDB's allocator", _DUCKDB, (_DUCKDB_MARK,)),
    Allocator(
        "Redis's allocator", _REDIS + " je_".join(["", *(_STANDARD + _JEMALLOC).split()]), (_REDIS_MARK,), is_front=True
    ),
    Allocator(
        "jemalloc",
        _STANDARD + _JEMALLOC,
        ("*mallocx", "*sdallocx", "*mallctl"),
        unless=(_DUCKDB_MARK, _REDIS_MARK),
        slow_paths=("je_malloc_default", "je_free_default", "je_sdallocx_default"),
    ),
    # CPython's copy serves only Python's objects, which have hooks of their own.
    Allocator(
        "mimalloc",
        _MIMALLOC,
        ("*mi_malloc", "*mi_malloc_aligned"),
        unless=("PyObject_Malloc",),
        slow_paths=("_mi_malloc_generic", "_mi_free_generic", "mi_free_generic_mt", "mi_free_generic_local"),
        visitor="mi_heap_visit_blocks",
    ),
    Allocator("tcmalloc", _TCMALLOC, ("*tc_malloc",)),
    # Both of heapsnap's own libraries define heapsnap_annotate.
    Allocator("malloc", _STANDARD, ("malloc",), unless=("heapsnap_annotate",), is_small=True, is_standard=True),
    Allocator(
        "operator new",
        _OPERATORS,
        ("_Znwm", "_Znam"),
        unless=("heapsnap_annotate",),
        is_front=True,
        is_small=True,
        is_standard=True,
    ),
    # __rdl_alloc is the default, which is malloc.
    Allocator(
        "Rust's global allocator", _RUST, ("*__rust_alloc",), unless=("__rdl_alloc",), is_front=True, is_small=True
    ),
)
