//! `connectors`: many small items and one large one, beside each protocol's own tool.

mod transfers;

use crate::harness::Benchmark;

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    transfers::benchmarks()
}
