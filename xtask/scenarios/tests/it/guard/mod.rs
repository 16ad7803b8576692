//! A stall stays in its flow, and too big is refused at once.

mod full_volume;
mod isolation;
mod large_sessions;
mod outage;
mod sender;
mod shares;
mod site;
mod sizes;

const KB: usize = 1 << 10;
const MB: u64 = 1 << 20;
