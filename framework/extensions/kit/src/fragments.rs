//! Splitting one FlowFile into any number of fragments, in bounded memory.
//!
//! When a commit is full, the parent goes back to its place in the queue with a note of how far
//! the split has come. The note commits with the fragments, so a crash neither loses nor repeats
//! one, and back pressure can pause a split.

use stoplog_api::{FlowFile, ProcessError, ProcessSession};

use crate::{Route, uuid};

/// The attribute that all fragments of one parent share.
pub const IDENTIFIER: &str = "fragment.identifier";
/// The attribute that orders them.
pub const INDEX: &str = "fragment.index";
/// The attribute that says how many they are.
pub const COUNT: &str = "fragment.count";
/// The attribute that holds the parent's name.
pub const ORIGINAL_FILENAME: &str = "segment.original.filename";
/// The relationship for the parent.
pub const ORIGINAL: &str = "original";
pub(crate) const PROGRESS: &str = "stoplog.split.progress";

/// A commit is worth making for this much content, however few fragments hold it.
const ENOUGH_BYTES: u64 = 64 << 20;

/// One split under way.
pub struct Fragments {
    /// Where the next fragment begins, in whatever way the processor counts.
    pub offset: u64,
    done: u64,
    count: u64,
    count_text: String,
    identifier: String,
    /// The fragments of this trigger, and their bytes.
    recent: (u64, u64),
}

/// A fresh value for [`IDENTIFIER`].
pub fn new_identifier() -> String {
    ::uuid::Uuid::new_v4().to_string()
}

/// Tells a note from one that was left in another queue, or for another FlowFile.
fn owner(parent: &FlowFile) -> String {
    format!(" {} {} {}", uuid(parent), parent.size(), parent.placement.queue)
}

impl Fragments {
    /// Begins a split into `count` fragments.
    pub fn begin(count: u64, offset: u64) -> Self {
        let (count_text, identifier) = (count.to_string(), new_identifier());
        Self { offset, done: 0, count, count_text, identifier, recent: (0, 0) }
    }

    /// The split that an earlier trigger paused, if there is one.
    pub fn resume(
        session: &mut dyn ProcessSession,
        parent: &mut FlowFile,
    ) -> Result<Option<Self>, ProcessError> {
        let Some(note) = parent.attribute(PROGRESS) else { return Ok(None) };
        let read = || {
            let mut words = note.strip_suffix(&owner(parent))?.split(' ');
            let mut number = || words.next()?.parse::<u64>().ok();
            let (offset, done, count) = (number()?, number()?, number()?);
            Some(Self { done, identifier: words.next()?.to_owned(), ..Self::begin(count, offset) })
        };
        let resumed = read().filter(|it| it.done < it.count);
        session.change_attributes(parent, &[(PROGRESS, None)])?;
        Ok(resumed)
    }

    /// How many fragments have been sent, over all triggers.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// Whether to make another fragment in this trigger, which is to make at least `least`.
    pub fn wants_more(&self, session: &dyn ProcessSession, least: u64) -> bool {
        let is_enough = self.recent.0 >= least || self.recent.1 >= ENOUGH_BYTES;
        self.done < self.count && !(is_enough && session.is_full())
    }

    /// Sends the next fragment, with `more` attributes beside those of all fragments.
    pub fn send(
        &mut self,
        session: &mut dyn ProcessSession,
        mut fragment: FlowFile,
        (first_index, more): (u64, &[(&str, Option<&str>)]),
        relationship: &str,
    ) -> Result<(), ProcessError> {
        let (index, inherited) =
            ((first_index + self.done).to_string(), fragment.attributes.clone());
        let common = [
            (COUNT, Some(&*self.count_text)),
            (IDENTIFIER, Some(&*self.identifier)),
            (INDEX, Some(&*index)),
            (ORIGINAL_FILENAME, inherited.get(FlowFile::FILENAME)),
        ];
        session.change_attributes(&mut fragment, &[&common, more].concat())?;
        self.done += 1;
        self.recent = (self.recent.0 + 1, self.recent.1 + fragment.size());
        session.transfer(fragment, relationship)
    }

    /// Ends this trigger's part of the split, and says where the parent goes.
    pub fn end(
        self,
        session: &mut dyn ProcessSession,
        parent: &mut FlowFile,
    ) -> Result<Route<'static>, ProcessError> {
        let Self { offset, done, count, identifier, .. } = &self;
        if done >= count {
            let totals = [(COUNT, Some(&*self.count_text)), (IDENTIFIER, Some(&**identifier))];
            return session.change_attributes(parent, &totals).map(|()| Route::To(ORIGINAL));
        }
        let note = format!("{offset} {done} {count} {identifier}{}", owner(parent));
        session.put_attribute(parent, PROGRESS, &note).map(|()| Route::Back)
    }

    /// The error for a parent that has run out of fragments before its count.
    pub fn ran_out(&self) -> ProcessError {
        let Self { done, count, .. } = self;
        ProcessError::OverLimit(format!(
            "the split ended after {done} of {count} fragments, as the properties changed meanwhile"
        ))
    }
}
