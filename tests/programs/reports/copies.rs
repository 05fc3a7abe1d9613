#[derive(Clone)]
struct Document {
    _body: Vec<u8>,
}

fn main() {
    let document = Document { _body: vec![1; 1_000_000] };
    let mut all = Vec::new();
    for _ in 0..20 {
        all.push(document.clone());
    }
    std::hint::black_box(&all);
}
