//! Setting damage aside.
//!
//! The log is replaced by one snapshot of what is whole, with its sums counted again. That is a
//! single rename, so a repair that is cut short can simply be run again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;
use stoplog_api::FlowFile;
use stoplog_storage::{Disk, DiskFile, OpenMode, StorageError};

use super::audit::{Audit, Depth, Outcome, Seen};
use super::counts::Counts;
use super::findings::Findings;
use super::{Cost, DataDirectory, OfflineError, Report, Verdict};
use crate::repository::{Entry, Kind, Tally};

const QUARANTINE: &str = "quarantine";
const LOST_LIST: &str = "lost.jsonl";
const COPIED_AT_ONCE: usize = 1 << 20;
/// Records that cannot be read may have used ids that no other shows, so this many are left out.
const SKIPPED_IDS: u64 = 1 << 32;

/// What a repair has done.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Repaired {
    /// What it found. It has acted only if the verdict is [`Verdict::Repairable`].
    #[serde(flatten)]
    pub report: Report,
    /// The directories in which it has kept the damaged files.
    pub quarantines: Vec<String>,
}

/// What a repair does to files other than the log's.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) swap_headers: Vec<u64>,
    pub(super) pack_headers: Vec<u64>,
    /// Of the FlowFile repository.
    copied: Vec<PathBuf>,
    copied_packs: Vec<PathBuf>,
    /// Those that nothing refers to any more.
    moved_packs: Vec<PathBuf>,
}

impl Plan {
    /// Chooses what is damaged, and what is whole but may have belonged to a lost FlowFile, which
    /// the node would free. Returns the bytes to be copied.
    pub(super) fn choose_files(
        &mut self,
        data: &DataDirectory,
        findings: &Findings,
        counts: &Counts,
    ) -> Result<u64, OfflineError> {
        if findings.files.is_empty() {
            return Ok(0);
        }
        let (swap, content) = (&data.stores.swap, &data.stores.content);
        let loses_batches = findings.any(|cost| matches!(cost, Cost::Records { .. }));
        let loses_claims = findings.any(|cost| cost != Cost::Nothing && cost != Cost::Content);
        let swap_files = swap.files().iter().map(|file| swap.path(*file));
        self.copied = data.log.files()?;
        self.copied
            .extend(swap_files.filter(|path| loses_batches || findings.files.contains(path)));
        for &pack in content.sizes().keys() {
            let (path, usage) = (content.path(pack), counts.packs.get(&pack));
            let has_strays = usage.is_none_or(|usage| content.holds_more_than(pack, usage));
            if findings.files.contains(&path) || (loses_claims && has_strays) {
                if usage.is_some() { &mut self.copied_packs } else { &mut self.moved_packs }
                    .push(path);
            }
        }
        let copied = self.copied.iter().chain(&self.copied_packs);
        copied.map(|path| Ok(data.settings.disk.metadata(path)?.len)).sum()
    }
}

impl DataDirectory {
    /// Gives up what [`verify`](Self::verify) reports as lost, so that the node starts and holds
    /// nothing damaged. The files as they were go to `quarantine/repair-N` in their repository,
    /// with the attributes of each lost FlowFile that still has any.
    pub fn repair(self) -> Result<Repaired, OfflineError> {
        let Outcome { report, plan, .. } = Audit::run(&self, Depth::Content, &mut |_| Ok(()))?;
        if report.verdict != Verdict::Repairable {
            return Ok(Repaired { report, quarantines: Vec::new() });
        }
        let disk = &self.settings.disk;
        let [records, packs] = self.new_quarantines()?;
        let mut quarantines = vec![records.display().to_string()];
        disk.create_directories(&records)?;
        plan.copied.iter().try_for_each(|file| copy(disk, file, &records))?;
        if !plan.copied_packs.is_empty() || !plan.moved_packs.is_empty() {
            quarantines.push(packs.display().to_string());
            disk.create_directories(&packs)?;
            plan.copied_packs.iter().try_for_each(|file| copy(disk, file, &packs))?;
            disk.sync_directory(&packs)?;
        }
        self.rewrite_log(&report, &records)?;

        // Not before: the old log may have asked for one of them to tell where it ends.
        for pack in &plan.moved_packs {
            disk.rename_new(pack, &packs.join(pack.file_name().unwrap_or_default()))?;
        }
        if !plan.moved_packs.is_empty() {
            disk.sync_directory(&packs)?;
        }
        plan.swap_headers.iter().try_for_each(|file| self.stores.swap.mend_header(*file))?;
        plan.pack_headers.iter().try_for_each(|pack| self.stores.content.mend_header(*pack))?;
        Ok(Repaired { report, quarantines })
    }

    /// Paths that no earlier repair has used, in the FlowFile and in the content repository.
    fn new_quarantines(&self) -> Result<[PathBuf; 2], StorageError> {
        let (repositories, mut number) =
            ([self.settings.flowfile_path(), self.settings.content_path()], 0);
        loop {
            number += 1;
            let paths = repositories
                .each_ref()
                .map(|root| root.join(QUARANTINE).join(format!("repair-{number}")));
            match paths.each_ref().map(|path| self.settings.disk.metadata(path)) {
                [Err(a), Err(b)] if a.is_not_found() && b.is_not_found() => return Ok(paths),
                [Err(error), _] | [_, Err(error)] if !error.is_not_found() => return Err(error),
                _ => {}
            }
        }
    }

    fn rewrite_log(&self, report: &Report, quarantine: &Path) -> Result<(), OfflineError> {
        let disk = &self.settings.disk;
        let (list, mut list_len) =
            (disk.open(&quarantine.join(LOST_LIST), OpenMode::CreateNew)?, 0);
        let mut log = self.log.rewrite()?;
        let Outcome { counts, next_id, .. } =
            Audit::run(self, Depth::Content, &mut |seen| match seen {
                Seen::Kept(key, entry) => Ok(log.put(key, entry)?),
                Seen::Lost(flowfile) => {
                    Ok(append(&list, &mut list_len, &lost_line(flowfile, report))?)
                }
                Seen::Held(_) => Ok(()),
            })
            .and_then(|outcome| match outcome.report.damage == report.damage {
                true => Ok(outcome),
                false => Err(OfflineError::Unsteady),
            })?;
        let next_id = next_id.saturating_add(if report.loses_uncounted { SKIPPED_IDS } else { 0 });
        let lost = Entry::Tally(report.lost_earlier.saturating_add(report.lost));
        let sums = [(Kind::HighWater.key(0), Entry::HighWater(next_id)), (Tally::Lost.key(), lost)];
        counts.records().chain(sums).try_for_each(|(key, entry)| log.put(key, &entry))?;
        list.sync()?;
        disk.sync_directory(quarantine)?;
        Ok(log.finish()?)
    }
}

fn lost_line(flowfile: &FlowFile, report: &Report) -> Vec<u8> {
    let content = flowfile.content.map(|range| {
        let (pack, offset, start) = (range.claim.pack, range.claim.offset, range.start);
        serde_json::json!({ "pack": pack, "offset": offset, "start": start })
    });
    let line = serde_json::json!({
        "queue": report.queue_name(flowfile.placement.queue),
        "size": flowfile.size(),
        "content": content,
        "attributes": flowfile.attributes.iter().collect::<BTreeMap<_, _>>(),
    });
    format!("{line}\n").into_bytes()
}

fn append(file: &DiskFile, len: &mut u64, bytes: &[u8]) -> Result<(), StorageError> {
    file.write_all_at(bytes, *len)?;
    *len += bytes.len() as u64;
    Ok(())
}

/// Makes a synced copy of a file in a directory.
fn copy(disk: &Disk, path: &Path, directory: &Path) -> Result<(), StorageError> {
    let original = disk.open(path, OpenMode::Read)?;
    let copy =
        disk.open(&directory.join(path.file_name().unwrap_or_default()), OpenMode::CreateNew)?;
    let (mut buffer, mut len) = (vec![0; COPIED_AT_ONCE], 0);
    loop {
        match original.read_at(&mut buffer, len)? {
            0 => return copy.sync(),
            read => append(&copy, &mut len, &buffer[..read])?,
        }
    }
}
