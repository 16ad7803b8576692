//! Reading a log that is not open, past whatever damage can be passed, and rewriting it.

use std::path::PathBuf;
use std::sync::Arc;

use stoplog_storage::{DirectoryLock, Disk, StorageError};

use super::survey::Survey;
use super::{CHECKPOINTS, JOURNALS, Sources, chain, rebuild, tail};
use crate::checkpoint::file::{
    CheckpointReader, CheckpointWriter, EXTENSION, Manifest, UNFINISHED,
};
use crate::journal::frame::FrameReader;
use crate::journal::{FIRST_OFFSET, JournalFile, Point};
use crate::op::{Op, OpReader};
use crate::{Companion, Options, Record, WalError};

/// Damage that reading could go past.
#[derive(Debug, Clone)]
pub struct Damage {
    /// The file, the offset and what is wrong there.
    pub cause: StorageError,
    /// What is given up.
    pub cost: Cost,
}

/// What some damage costs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    /// No record: it is in a header.
    Nothing,
    /// One commit and all after it.
    Commits {
        /// The commits that were found after the damaged one.
        later: u64,
    },
    /// Any commits since the last checkpoint, as none in that file can be verified.
    Journal,
    /// The records in a part of the full snapshot, and those that were later made from them.
    Records {
        /// The compressed size of that part.
        bytes: u64,
    },
}

/// What becomes of a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It is a live record, in its last version.
    Survives,
    /// It was put by a commit after a damaged one. Later commits may have changed or deleted it.
    Abandoned,
}

/// A locked log that is not open. Only a [`Rewrite`] changes it.
pub struct Offline<R> {
    options: Options<R>,
    _lock: Option<DirectoryLock>,
}

impl<R: Record> Offline<R> {
    pub(crate) fn new(options: Options<R>) -> Result<Self, WalError> {
        Ok(Self { _lock: options.disk.lock_existing(&options.directory)?, options })
    }

    /// Sets the [companion](Options::companion), which may have had to wait for the lock.
    pub fn set_companion(&mut self, companion: Arc<dyn Companion<R>>) {
        self.options.companion = companion;
    }

    /// Whether the directory holds a log.
    pub fn exists(&self) -> Result<bool, WalError> {
        match self.options.disk.metadata(&self.options.directory.join(JOURNALS)) {
            Err(error) if error.is_not_found() => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    /// The journal files and the checkpoints.
    pub fn files(&self) -> Result<Vec<PathBuf>, WalError> {
        let directory = self.options.directory.join(CHECKPOINTS);
        let numbers = self.options.disk.list_numbered(&directory, EXTENSION)?.into_iter();
        let checkpoints = numbers.map(|number| Disk::numbered_path(&directory, number, EXTENSION));
        Ok(checkpoints.chain(self.journal_paths()).collect())
    }

    fn journal_paths(&self) -> [PathBuf; 2] {
        [0, 1].map(|number| JournalFile::path(&self.options.directory.join(JOURNALS), number))
    }

    /// `None` if the log has never been written to.
    fn sources(
        &self,
        damage: &mut Vec<Damage>,
    ) -> Result<Option<(Sources, Manifest)>, StorageError> {
        let (disk, directory) =
            (self.options.disk.clone(), self.options.directory.join(CHECKPOINTS));
        let found = chain(&disk, &directory, |number| {
            let mut reader = CheckpointReader::open_despite_header(&disk, &directory, number)?;
            damage.extend(
                reader.header_damage.take().map(|cause| Damage { cause, cost: Cost::Nothing }),
            );
            Ok(reader)
        });
        let (checkpoints, last) = match found {
            Err(error) if error.is_not_found() => Default::default(),
            found => found?,
        };
        let paths = self.journal_paths();
        let Some(manifest) = last else {
            paths.iter().try_for_each(|path| JournalFile::check_unused(&disk, path))?;
            return Ok(None);
        };
        let [first, second] = paths.map(|path| {
            let (journal, header) = JournalFile::open_to_read(&disk, &path)?;
            damage.extend(header);
            Ok::<_, StorageError>(journal)
        });
        let (journals, checkpoint_directory) = ([first?, second?], directory);
        let sources =
            Sources { disk, checkpoint_directory, checkpoints, last, journals, tolerant: true };
        Ok(Some((sources, manifest)))
    }

    /// Verifies every checksum, gives `visit` each record in no particular order, and returns the
    /// damage that it went past. It keeps no record in memory.
    ///
    /// It fails at damage that leaves no way to tell which records are current: a missing file, or
    /// damage to a manifest or to an increment on earlier records.
    pub fn scan<E: From<WalError>>(
        &self,
        mut visit: impl FnMut(u64, R, Fate) -> Result<(), E>,
    ) -> Result<Vec<Damage>, E> {
        let mut damage = Vec::new();
        let sources = self.sources(&mut damage).map_err(WalError::from)?;
        let Some((sources, last)) = sources else { return Ok(damage) };
        let survey = Survey::take(&sources, &self.options, &mut |_| {})?;
        rebuild::run(&sources, &survey, &self.options, |key, record, _| {
            visit(key, record, Fate::Survives)
        })?;
        damage.extend_from_slice(&survey.gaps);
        let Some(loss) = survey.loss.clone() else { return Ok(damage) };
        damage
            .push(Damage { cause: loss.damage, cost: Cost::Commits { later: loss.later_commits } });

        let mut journals = sources.journals.each_ref().map(|journal| FrameReader::new(journal));
        let mut result = Ok(());
        tail::for_each_beyond(&sources, &last, survey.end(&last), |start, offset, header| {
            let frame = journals[start.file].read(offset, header.position)?;
            let mut ops = OpReader::new(frame.map_or(&[], |(_, ops)| ops));
            while let (Ok(()), Ok(Some(op))) = (&result, ops.next()) {
                if let Op::Put { key, record } = op
                    && let Ok(record) = R::decode(record)
                {
                    result = visit(key, record, Fate::Abandoned);
                }
            }
            Ok::<_, WalError>(())
        })?;
        result.map(|()| damage)
    }

    /// Begins a full snapshot that will replace all that the log holds.
    pub fn rewrite(&self) -> Result<Rewrite<'_, R>, WalError> {
        let no_log = || WalError::InvalidOption("the log has never been written to".to_owned());
        let (sources, last) = self.sources(&mut Vec::new())?.ok_or_else(no_log)?;
        let end = Survey::take(&sources, &self.options, &mut |_| {})?.end(&last);
        // As at a restart, the log goes on past every frame that there is. None is written before
        // the next checkpoint, which the unknown weight makes a full one.
        let cut = Point { file: 0, offset: FIRST_OFFSET, position: last.horizon, ..end };
        let manifest = Manifest { previous: 0, cut, horizon: last.horizon + 1, weight: 1 << 62 };
        let number = sources.checkpoints.last().map_or(1, |last| last + 1);
        let unfinished = sources.checkpoint_directory.join(UNFINISHED);
        let writer = CheckpointWriter::create(&sources.disk, &unfinished, number, &manifest)?;
        Ok(Rewrite { log: self, writer, number })
    }
}

/// The next contents of a log. Until it is [finished](Self::finish) the log is as it was.
pub struct Rewrite<'a, R> {
    log: &'a Offline<R>,
    writer: CheckpointWriter,
    number: u64,
}

impl<R: Record> Rewrite<'_, R> {
    /// Adds a record.
    pub fn put(&mut self, key: u64, record: &R) -> Result<(), WalError> {
        self.writer.ops()?.put(key, |out| record.encode(out));
        Ok(())
    }

    /// Replaces the log in one durable step, then removes what it held.
    pub fn finish(self) -> Result<(), WalError> {
        let Options { disk, directory, .. } = &self.log.options;
        let directory = directory.join(CHECKPOINTS);
        let path = |number| Disk::numbered_path(&directory, number, EXTENSION);
        self.writer.finish()?;
        disk.rename(&directory.join(UNFINISHED), &path(self.number))?;
        disk.sync_directory(&directory)?;
        self.log.journal_paths().iter().try_for_each(|path| JournalFile::reset(disk, path))?;
        let numbers = disk.list_numbered(&directory, EXTENSION)?.into_iter();
        let mut earlier = numbers.filter(|number| *number < self.number);
        Ok(earlier.try_for_each(|number| disk.remove_file(&path(number)))?)
    }
}
