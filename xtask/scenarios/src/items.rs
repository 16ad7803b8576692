//! Numbered FlowFiles whose content follows from their number, and ways to move them by hand.

use std::io::Read;

use stoplog_api::{FlowFile, ProcessError, ProcessSession};

use crate::{Rig, eventually};

/// What a test FlowFile is made from.
#[derive(Debug, Clone)]
pub struct Item {
    number: u64,
    size: usize,
    attributes: Vec<(&'static str, String)>,
}

impl Item {
    /// One with 20 bytes of content.
    pub fn new(number: u64) -> Self {
        Self { number, size: 20, attributes: Vec::new() }
    }

    /// Sets the size of its content.
    pub fn sized(self, size: usize) -> Self {
        Self { size, ..self }
    }

    /// Adds an attribute.
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.attributes.push((name, value.to_string()));
        self
    }

    /// Adds the attribute `padding`, of this many random letters and digits.
    pub fn padded(self, len: usize) -> Self {
        let padding = Self::padding(self.number, len);
        self.with("padding", padding)
    }

    /// What [`padded`](Self::padded) adds.
    pub fn padding(number: u64, len: usize) -> String {
        const SYMBOLS: &[u8; 64] =
            b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
        let mut bytes = Self::content(!number, len);
        bytes.iter_mut().for_each(|byte| *byte = SYMBOLS[usize::from(*byte % 64)]);
        String::from_utf8(bytes).unwrap()
    }

    /// The content of the item with this number and size.
    pub fn content(number: u64, size: usize) -> Vec<u8> {
        // A period that is no power of two shows a misplaced block, and is quick to repeat.
        let mut period = vec![0; size.min(100_003)];
        fastrand::Rng::with_seed(number).fill(&mut period);
        let mut bytes = period.repeat(size.div_ceil(period.len().max(1)));
        bytes.truncate(size);
        bytes
    }

    /// Creates it in a session, with its number in the attribute `n` and its size in `size`.
    pub fn create(&self, session: &mut dyn ProcessSession) -> Result<FlowFile, ProcessError> {
        let (number, size) = (self.number.to_string(), self.size.to_string());
        let mut attributes = vec![("n", &*number), ("size", &*size)];
        attributes.extend(self.attributes.iter().map(|(name, value)| (*name, &**value)));
        let mut flowfile = session.create(&attributes)?;
        session.write(&mut flowfile, &Self::content(self.number, self.size))?;
        Ok(flowfile)
    }

    /// The number of the item that a FlowFile was made from.
    pub fn number_of(flowfile: &FlowFile) -> u64 {
        flowfile.attribute("n").expect("the FlowFile is an item").parse().unwrap()
    }

    /// Reads a FlowFile and returns its number. Panics if its content or padding has changed.
    pub fn verify(
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
    ) -> Result<u64, ProcessError> {
        let (number, mut bytes) = (Self::number_of(flowfile), Vec::new());
        session.read(flowfile)?.read_to_end(&mut bytes)?;
        let size = flowfile.attribute("size").unwrap().parse().unwrap();
        assert!(bytes == Self::content(number, size), "item {number} has the wrong content");
        if let Some(padding) = flowfile.attribute("padding") {
            assert!(padding == Self::padding(number, padding.len()), "item {number} is altered");
        }
        Ok(number)
    }
}

impl Rig {
    /// Has a `Door` send items to `success`, whatever the back pressure, and returns once they are
    /// durable. They go a thousand to a commit, or fewer if they are large.
    pub fn feed(&self, door: &str, items: impl IntoIterator<Item = Item>) {
        let (mut session, mut weight) = (self.session(door), 0);
        for item in items {
            let flowfile = item.create(&mut *session).unwrap();
            weight += flowfile.heap_size().max(256) + item.size / 16;
            session.transfer(flowfile, "success").unwrap();
            if weight >= 256_000 {
                session.commit().unwrap();
                weight = 0;
            }
        }
        session.commit_durably().unwrap();
    }

    /// Has a `Hand` take, verify and drop `count` items, waiting for them if need be. Returns their
    /// numbers in the order in which they came.
    #[track_caller]
    pub fn drain(&self, hand: &str, count: usize) -> Vec<u64> {
        let (mut session, mut numbers) = (self.session(hand), Vec::new());
        while numbers.len() < count {
            for flowfile in take_some(&mut *session, (count - numbers.len()).min(1000)) {
                numbers.push(Item::verify(&mut *session, &flowfile).unwrap());
                session.remove(flowfile).unwrap();
            }
            session.commit().unwrap();
        }
        session.commit_durably().unwrap();
        numbers
    }

    /// Waits for swapping to finish, and returns how many of a connection's FlowFiles are on disk.
    pub fn swapped(&self, connection: &str) -> u64 {
        self.node().repository().swap().flush();
        eventually("swapping ends", || !self.connection(connection).queue.busy);
        self.connection(connection).queue.swapped_items
    }

    /// Runs a checkpoint, and frees all that can be freed now.
    pub fn reclaim(&self) {
        let repository = self.node().repository();
        repository.journal().checkpoint().unwrap();
        repository.tidy().unwrap();
    }

    /// Waits until the node holds no FlowFile and has, unaided, given back all content and swap
    /// space. Then checks that its counters, and what is on the simulated disk, agree.
    #[track_caller]
    pub fn assert_back_at_baseline(&self) {
        let status = || self.node().status();
        eventually("no FlowFile is left", || status().flowfiles() == 0);
        eventually("all content is freed", || status().content_bytes == 0);
        eventually("all swap files are freed", || status().swap.disk_bytes == 0);
        let status = status();
        assert_eq!(status.lost, 0);
        for connection in status.connections {
            let queue = connection.queue;
            let counters = [connection.bytes, queue.swapped_items, queue.taken_items];
            assert_eq!(counters, [0; 3], "{connection:?}");
        }
        for processor in status.processors {
            assert_eq!(processor.charged, 0, "{processor:?}");
        }
        for directory in [self.settings.content_path(), self.settings.flowfile_path().join("swap")]
        {
            let holds_data = |file: &std::path::PathBuf| {
                file.file_name().unwrap().to_string_lossy().starts_with(char::is_numeric)
            };
            let files = || self.disk.files_under(&directory);
            eventually("the files are removed", || !files().iter().any(holds_data));
        }
    }
}

/// Waits until a session can take something, and takes up to `most` FlowFiles.
#[track_caller]
pub fn take_some(session: &mut dyn ProcessSession, most: usize) -> Vec<FlowFile> {
    let mut flowfiles = Vec::new();
    eventually("a FlowFile is ready", || {
        flowfiles = session.get_batch(most).unwrap();
        !flowfiles.is_empty()
    });
    flowfiles
}

/// Waits until a session can take a FlowFile, and takes it.
#[track_caller]
pub fn take_one(session: &mut dyn ProcessSession) -> FlowFile {
    take_some(session, 1).remove(0)
}
