//! A crawler's frontier: 300,000 pages in a few megabytes of memory, the shallowest first.
//!
//! `cargo run -p stoplog-swap --example crawl_frontier`

use stoplog_swap::{DecodeError, Item, Options, Order};

struct Page {
    depth: u8,
    url: String,
}

impl Item for Page {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.depth);
        self.url.encode(out);
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (depth, url) = bytes.split_first().ok_or(DecodeError("a page has no depth"))?;
        Ok(Self { depth: *depth, url: String::decode(url)? })
    }

    fn heap_size(&self) -> usize {
        self.url.capacity()
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let store = Options::new(directory.path()).memory_budget(8 << 20).open()?;
    let frontier = store.queue(0);
    frontier.set_budget(1 << 20);
    frontier.set_order(Order::by_key(0, |page: &Page, key| key.push(page.depth)));

    for number in 0..300_000_u32 {
        let depth = 1 + (number * 7 % 5) as u8;
        frontier.push(Page { depth, url: format!("https://example.com/page/{number}") })?;
    }
    frontier.push(Page { depth: 0, url: "https://example.com/".to_owned() })?;
    store.flush();
    let stats = store.stats();
    let (memory, disk) = (stats.memory_used >> 10, stats.disk_bytes >> 10);
    println!("{} pages: {memory} KiB in memory, {disk} KiB on disk", frontier.len());

    let mut depth = None;
    while let Some(page) = frontier.pop()? {
        if depth.replace(page.depth) != Some(page.depth) {
            println!("depth {} starts with {}", page.depth, page.url);
        }
    }
    Ok(())
}
