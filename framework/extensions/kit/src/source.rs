//! Making a FlowFile of what comes from outside.

use stoplog_api::{ContentWriter, FlowFile, ProcessError, ProcessSession, SizeLimits};

/// Weighs as much as the one that a FlowFile will get.
const ANY_UUID: &str = "00000000-0000-0000-0000-000000000000";

/// Attributes as a session takes them.
pub fn borrowed<N: AsRef<str>>(attributes: &[(N, String)]) -> Vec<(&str, &str)> {
    attributes.iter().map(|(name, value)| (name.as_ref(), &**value)).collect()
}

/// Refuses a FlowFile that would be too large, before its content is read.
pub fn weigh(
    limits: SizeLimits,
    attributes: &[(&str, &str)],
    size: u64,
) -> Result<(), ProcessError> {
    let weighed = attributes.iter().copied().chain([(FlowFile::UUID, ANY_UUID)]).collect();
    Ok(limits.check(&weighed, size)?)
}

/// Creates a FlowFile with content that is complete, and leaves none behind if that fails.
pub fn receive(
    session: &mut dyn ProcessSession,
    attributes: &[(&str, &str)],
    content: Box<dyn ContentWriter>,
) -> Result<FlowFile, ProcessError> {
    let content = content.finish()?;
    let mut flowfile = session.create(attributes)?;
    match session.set_content(&mut flowfile, content) {
        Ok(()) => Ok(flowfile),
        Err(cause) => session.remove(flowfile).and(Err(cause)),
    }
}
