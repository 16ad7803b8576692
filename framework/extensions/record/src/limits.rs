//! What keeps the memory for one record bounded.

use stoplog_api::DataSize;

/// The most text of one record, and the most of one Avro block.
pub(crate) const RECORD_SIZE: DataSize = DataSize::from_mb(20);
/// The most text of one record as JSON, where names repeat.
pub(crate) const JSON_SIZE: DataSize = DataSize::from_mb(64);
/// The most values in one record, at all levels together. Missing fields count.
pub(crate) const MOST_VALUES: usize = 500_000;
/// The most fields in one schema, at all levels together.
pub(crate) const MOST_FIELDS: usize = 10_000;
/// How deep lists, maps and records may lie in one another.
pub(crate) const MOST_DEPTH: usize = 64;
/// How much is read or written at a time.
pub(crate) const BLOCK: usize = 64 * 1024;

/// What one record may still use.
pub(crate) struct Allowance(usize);

impl Allowance {
    pub(crate) fn new() -> Self {
        Self(MOST_VALUES)
    }

    #[inline]
    pub(crate) fn take(&mut self, values: usize) -> Result<(), String> {
        let too_many = || format!("the record has more than {MOST_VALUES} values");
        self.0 = self.0.checked_sub(values).ok_or_else(too_many)?;
        Ok(())
    }
}
