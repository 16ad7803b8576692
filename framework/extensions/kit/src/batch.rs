//! Taking many FlowFiles at once, so that they share a wait for something outside.

use stoplog_api::{FlowFile, ProcessError, ProcessSession};

/// Takes up to `most` FlowFiles, and no more once they hold `bytes` of content or fill the session.
/// One that is not `sociable` is a batch of its own.
pub fn take_batch(
    session: &mut dyn ProcessSession,
    (most, bytes): (usize, u64),
    mut sociable: impl FnMut(&FlowFile) -> bool,
) -> Result<Vec<FlowFile>, ProcessError> {
    let (mut batch, mut taken) = (Vec::new(), 0);
    while let Some(flowfile) = session.get()? {
        let is_sociable = sociable(&flowfile);
        if !is_sociable && !batch.is_empty() {
            session.put_back(flowfile)?;
            break;
        }
        taken += flowfile.size();
        batch.push(flowfile);
        if !is_sociable || batch.len() >= most || taken >= bytes || session.is_full() {
            break;
        }
    }
    Ok(batch)
}
