// A global allocator that maps each block or, with `--cfg wraps`, counts and passes on to the system's.
use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};

extern "C" {
    fn mmap(address: *mut u8, size: usize, protection: i32, flags: i32, file: i32, offset: i64) -> *mut u8;
    fn munmap(address: *mut u8, size: usize) -> i32;
}

struct Own;
static CALLS: AtomicUsize = AtomicUsize::new(0);

unsafe impl GlobalAlloc for Own {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.fetch_add(1, Ordering::Relaxed);
        if cfg!(wraps) { System.alloc(layout) } else { mmap(std::ptr::null_mut(), layout.size(), 3, 0x22, -1, 0) }
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if cfg!(wraps) { System.dealloc(block, layout) } else { munmap(block, layout.size()); }
    }
}

#[global_allocator]
static ALLOCATOR: Own = Own;

#[inline(never)]
fn keep_grown() {
    let mut bytes = black_box(Vec::<u8>::with_capacity(1000));
    bytes.reserve_exact(3_000_000);
    black_box(bytes.leak());
}

#[inline(never)]
fn give_back() {
    black_box(vec![0u8; 5_000_000]);
}

fn main() {
    give_back();
    keep_grown();
}
