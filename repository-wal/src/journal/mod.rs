//! The two journal files, which take turns: one is written while a checkpoint frees the other.

pub(crate) mod frame;
mod offline;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use stoplog_storage::{Disk, DiskFile, FileFormat, OpenMode, StorageError, zeros};

const FORMAT: FileFormat = FileFormat { magic: *b"SLOGJRNL", version: 1 };
pub(crate) const FIRST_OFFSET: u64 = FileFormat::HEADER_LEN as u64;
pub(crate) const NO_CHECKPOINT: &str = "the checkpoint that it continues is missing";

/// Syncing an overwrite is faster than syncing an append, which must also record the new length.
/// So while commits are small and synced, zeros are written this far ahead of them.
const ZEROS_AHEAD: u64 = 1 << 20;

pub(crate) struct JournalFile {
    pub(crate) file: DiskFile,
    /// Random, so that no record's bytes can pass for a frame.
    salt: u64,
}

impl JournalFile {
    pub(crate) fn path(directory: &Path, number: u64) -> PathBuf {
        directory.join(format!("{number}.journal"))
    }

    /// Opens file 0 or 1. A log without a checkpoint has never been written to, so its files are
    /// made anew, whatever a crash left of them.
    pub(crate) fn open(
        disk: &Disk,
        directory: &Path,
        number: u64,
        has_checkpoint: bool,
    ) -> Result<Arc<Self>, StorageError> {
        let path = Self::path(directory, number);
        if has_checkpoint {
            let file = disk.open_needed(&path, OpenMode::Write)?;
            return Ok(Arc::new(Self { salt: FORMAT.read_header(&file)?, file }));
        }
        match disk.open(&path, OpenMode::Write) {
            Ok(file) => match FORMAT.read_header(&file) {
                Err(newer @ StorageError::NewerFormat { .. }) => return Err(newer),
                _ if file.size()? > FIRST_OFFSET => return Err(file.damaged(0, NO_CHECKPOINT)),
                _ => disk.remove_file(&path)?,
            },
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
        }
        let (file, salt) = (disk.open(&path, OpenMode::CreateNew)?, fastrand::u64(..));
        file.write_all_at(&FORMAT.header(salt), 0)?;
        file.sync()?;
        Ok(Arc::new(Self { file, salt }))
    }
}

/// A place between two frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Point {
    pub(crate) file: usize,
    pub(crate) offset: u64,
    /// Grows by the length of each frame, across files and restarts.
    pub(crate) position: u64,
    /// The number of side records before it.
    pub(crate) side_records: u64,
}

impl Point {
    pub(crate) fn advance(&mut self, frame_len: usize, side_records: u64) {
        self.offset += frame_len as u64;
        self.position += frame_len as u64;
        self.side_records += side_records;
    }

    pub(crate) fn in_other_file(self) -> Self {
        Self { file: 1 - self.file, offset: FIRST_OFFSET, ..self }
    }
}

/// Consecutive frames in one file.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Segment {
    pub(crate) start: Point,
    pub(crate) end: Point,
}

pub(crate) struct Journal {
    pub(crate) files: [Arc<JournalFile>; 2],
    file_sizes: [u64; 2],
    max_size: u64,
    /// Segments that wait for a checkpoint. Only recovery leaves two.
    pub(crate) sealed: Vec<Segment>,
    pub(crate) active: Segment,
    /// Everything before this position is durable.
    pub(crate) synced: u64,
    /// The furthest sync that a frame of this run tells of, and the end of the first that does.
    pub(crate) announced: u64,
    pub(crate) announcement_end: u64,
    /// The end of the last frame that was a commit.
    pub(crate) last_commit: u64,
}

impl Journal {
    pub(crate) fn new(
        files: [Arc<JournalFile>; 2],
        max_size: u64,
        sealed: Vec<Segment>,
        start: Point,
        synced: u64,
    ) -> Result<Self, StorageError> {
        let file_sizes = [files[0].file.size()?, files[1].file.size()?];
        Ok(Self {
            files,
            file_sizes,
            max_size,
            sealed,
            active: Segment { start, end: start },
            synced,
            announced: 0,
            announcement_end: 0,
            last_commit: start.position,
        })
    }

    pub(crate) fn end(&self) -> Point {
        self.active.end
    }

    pub(crate) fn file_bytes(&self) -> u64 {
        self.file_sizes.iter().sum()
    }

    pub(crate) fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.sealed.iter().chain([&self.active])
    }

    /// No frame will have this position or a later one before another checkpoint is durable.
    pub(crate) fn horizon(&self) -> u64 {
        self.end().position + 2 * (self.max_size + frame::MAX_LEN as u64)
    }

    /// Whether the active file takes a frame of this length. One that no file could hold may
    /// overfill it, but only while the other is free, so that at most one file is ever too long.
    #[inline]
    pub(crate) fn has_room(&self, len: usize) -> bool {
        let (offset, len) = (self.end().offset, len as u64);
        offset + len <= self.max_size
            || (self.is_oversized(len) && offset <= self.max_size && self.sealed.is_empty())
    }

    pub(crate) fn is_overfull(&self) -> bool {
        self.end().offset > self.max_size
    }

    fn is_oversized(&self, len: u64) -> bool {
        FIRST_OFFSET + len > self.max_size
    }

    /// Moves on to the other file, if that is free and this one has been written to.
    pub(crate) fn rotate(&mut self) -> bool {
        let possible = self.sealed.is_empty() && self.end().offset > FIRST_OFFSET;
        if possible {
            let start = self.end().in_other_file();
            self.sealed.push(std::mem::replace(&mut self.active, Segment { start, end: start }));
        }
        possible
    }

    /// Appends a prepared frame. If that fails, the next frame overwrites whatever it left.
    #[inline]
    pub(crate) fn append(&mut self, bytes: &mut [u8], sides: u64) -> Result<(), StorageError> {
        let Point { file, offset, position, .. } = self.end();
        frame::place(bytes, self.files[file].salt, offset, position, self.synced);
        let size = self.file_sizes[file].max(offset + bytes.len() as u64);
        if let Err(error) = self.files[file].file.write_all_at(bytes, offset) {
            self.file_sizes[file] = self.files[file].file.size().unwrap_or(size);
            return Err(error);
        }
        self.file_sizes[file] = size;
        self.active.end.advance(bytes.len(), sides);
        if self.announced < self.synced {
            (self.announced, self.announcement_end) = (self.synced, self.end().position);
        }
        Ok(())
    }

    /// Appends an empty frame, whose only news is how far the log is synced.
    pub(crate) fn append_mark(&mut self) -> Result<(), StorageError> {
        let mut mark = [0; frame::HEADER_LEN];
        frame::prepare(&mut mark);
        self.append(&mut mark, 0)
    }

    /// See [`ZEROS_AHEAD`]. It only saves time, so a failure is left for a commit to meet.
    pub(crate) fn write_zeros_ahead(&mut self) {
        let Point { file, offset, position, .. } = self.end();
        let size = &mut self.file_sizes[file];
        if position - self.synced > ZEROS_AHEAD / 16 || *size > offset + ZEROS_AHEAD / 16 {
            return;
        }
        for (zeros, start) in zeros(*size..self.max_size.min(offset + ZEROS_AHEAD), 16 << 10) {
            if self.files[file].file.write_all_at(zeros, start).is_err() {
                return;
            }
            *size += zeros.len() as u64;
        }
    }

    /// Writes the recovered frames that are not known to be synced over themselves. After a failed
    /// sync they can be read though they are not on the disk, and no later sync would store them.
    pub(crate) fn rewrite_recovered(&self) -> Result<(), StorageError> {
        let mut buffer = vec![0; frame::READ_AHEAD];
        for Segment { start, end } in &self.sealed {
            let file = &self.files[start.file].file;
            let first = start.offset + self.synced.saturating_sub(start.position);
            for offset in (first..end.offset).step_by(buffer.len()) {
                let bytes = &mut buffer[..frame::READ_AHEAD.min((end.offset - offset) as usize)];
                file.read_exact_at(bytes, offset)?;
                file.write_all_at(bytes, offset)?;
            }
        }
        Ok(())
    }

    /// Frees the files whose frames all come before `cut`, where a durable checkpoint now starts.
    pub(crate) fn release_before(&mut self, cut: Point) -> Result<(), StorageError> {
        let mut in_use = self.sealed.clone();
        in_use
            .retain(|sealed| sealed.start.file == cut.file && sealed.end.position >= cut.position);
        for number in 0..2 {
            let holds_frames = |segment: &Segment| {
                segment.start.file == number && segment.end.offset > FIRST_OFFSET
            };
            let is_free = !in_use.iter().chain([&self.active]).any(holds_frames);
            if is_free && self.file_sizes[number] > self.max_size {
                self.files[number].file.set_size(self.max_size)?;
                self.file_sizes[number] = self.max_size;
            }
        }
        self.sealed = in_use;
        self.synced = self.synced.max(cut.position);
        Ok(())
    }
}
