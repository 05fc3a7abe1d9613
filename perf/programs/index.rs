// Builds an inverted index of generated documents. Usage: index WORDS
use std::collections::{BTreeMap, HashMap};

fn main() {
    let words: u64 = std::env::args().nth(1).map_or(200_000, |text| text.parse().unwrap());
    let mut index: HashMap<String, Vec<u64>> = HashMap::new();
    for document in 0..words / 100 {
        let text: Vec<String> = (0..100).map(|n| format!("Word{}", (document * 100 + n) * 7919 % (words / 3))).collect();
        for word in text.join(" ").split(' ') {
            index.entry(word.to_lowercase()).or_default().push(document);
        }
    }
    let sorted: BTreeMap<_, _> = index.iter().map(|(word, places)| (word.clone(), places.clone())).collect();
    println!("{}", sorted.len());
}
