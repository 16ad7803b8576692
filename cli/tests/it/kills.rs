//! `kill -9` while clients post. `cargo xtask torture` does it hundreds of times.

use std::path::Path;

use crate::place::Place;

#[test]
fn every_acknowledged_post_comes_out_after_kills() {
    let (stoplog, mut acknowledged) = (Path::new(env!("CARGO_BIN_EXE_stoplog")), 0);
    // On a busy machine, the kills of one round may all come before the first answer.
    for seed in 1..50 {
        let place = Place::new();
        let report = stoplog_scenarios::kills::run(stoplog, &place.path("."), 6, seed, |_| {});
        acknowledged += report.unwrap().acknowledged;
        if acknowledged >= 50 {
            return;
        }
    }
    panic!("only {acknowledged} FlowFiles were acknowledged");
}
