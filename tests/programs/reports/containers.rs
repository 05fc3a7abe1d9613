// Every allocation is made deep inside Rust's standard library.
use std::collections::HashMap;
use std::hint::black_box;

fn main() {
    let samples = vec![1u64; 1 << 20];
    let mut names = HashMap::new();
    for key in 0..10000 {
        let name = "x".repeat(200);
        names.insert(key, name);
    }
    black_box((&samples, &names));
}
