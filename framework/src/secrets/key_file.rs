//! The key that a node makes for itself when the settings give none.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use stoplog_storage::{Disk, MetadataChange, OpenMode};

use super::SecretsError;
use super::cipher::random;
use crate::settings::SensitiveKey;

const LONGEST_KEY: usize = 4096;

pub(super) struct KeyFile {
    pub(super) disk: Disk,
    pub(super) directory: PathBuf,
}

impl KeyFile {
    pub(super) fn path(&self) -> PathBuf {
        self.directory.join("sensitive.key")
    }

    pub(super) fn read(&self) -> Result<Option<String>, SecretsError> {
        let path = self.path();
        let file = match self.disk.open(&path, OpenMode::Read) {
            Err(cause) if cause.io_kind() == Some(ErrorKind::NotFound) => return Ok(None),
            opened => opened?,
        };
        // Whoever made it may have died before this, and what it seals must not outlive it.
        self.disk.sync_directory(&self.directory)?;
        let is_shared = |path: &Path| self.disk.metadata(path).map(|it| it.mode & 0o077 != 0);
        if is_shared(&path)? && is_shared(&self.directory)? {
            tracing::warn!("{} is open to other users; give it the mode 600", path.display());
        }
        let mut bytes = vec![0; LONGEST_KEY];
        let length = file.read_at(&mut bytes, 0)?;
        let text = str::from_utf8(&bytes[..length]).unwrap_or_default();
        let key = text.trim_start_matches('\u{feff}').trim();
        match SensitiveKey::is_long_enough(key) && length < LONGEST_KEY {
            true => Ok(Some(key.to_owned())),
            false => Err(SecretsError::NotAKey(path)),
        }
    }

    /// Makes a key, which is durable before it is used. It never replaces one.
    pub(super) fn create(&self) -> Result<String, SecretsError> {
        let (disk, path, key) = (&self.disk, self.path(), hex::encode(random::<32>()?));
        disk.create_private_directory(&self.directory)?;
        let draft = path.with_extension("new");
        disk.remove_file(&draft)?;
        let file = disk.open(&draft, OpenMode::CreateNew)?;
        file.change_metadata(&MetadataChange { mode: Some(0o600), ..MetadataChange::default() })?;
        file.write_all_at(format!("{key}\n").as_bytes(), 0)?;
        file.sync_all()?;
        disk.rename_new(&draft, &path)?;
        disk.sync_directory(&self.directory)?;
        tracing::info!("made a key for the flow's sensitive values: back up {}", path.display());
        Ok(key)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::panic::Location;
    use std::sync::Arc;

    use parking_lot::Mutex;
    use stoplog_storage::sim::{SimDisk, Survival, Verdict};

    use super::*;

    type Site = &'static Location<'static>;

    fn key_file(disk: &SimDisk) -> KeyFile {
        KeyFile { disk: disk.disk(), directory: "/secrets".into() }
    }

    /// Gets a key with one sync left out, and says whether a power cut keeps it. Also returns what
    /// a kill would have left at each step, with the syncs that came then.
    fn get_key(disk: &SimDisk, without: Option<Site>) -> (bool, Vec<(SimDisk, Option<Site>)>) {
        let (steps, watched) = (Arc::new(Mutex::new(Vec::new())), disk.clone());
        let noted = Arc::clone(&steps);
        disk.set_hook(move |operation| {
            noted.lock().push((watched.image(Survival::Everything), operation.caller));
            if without.is_some() && operation.caller == without {
                Verdict::Ignore
            } else {
                Verdict::Proceed
            }
        });
        let key =
            key_file(disk).read().unwrap().unwrap_or_else(|| key_file(disk).create().unwrap());
        let kept = key_file(&disk.power_cut(Survival::Nothing)).read().ok().flatten();
        (kept == Some(key), std::mem::take(&mut *steps.lock()))
    }

    #[test]
    fn a_key_that_has_been_used_survives_and_needs_each_of_its_syncs() {
        let run = |without| {
            let (mut is_kept, steps) = get_key(&SimDisk::new(1), without);
            let mut sites = BTreeSet::<&std::panic::Location<'_>>::new();
            for (killed, _) in steps {
                let (is_kept_too, steps) = get_key(&killed, without);
                sites.extend(steps.into_iter().filter_map(|(_, site)| site));
                is_kept &= is_kept_too;
            }
            (is_kept, sites)
        };
        let (is_kept, sites) = run(None);
        let own = sites.into_iter().filter(|site| site.file() == file!());
        assert_eq!(
            (is_kept, Vec::from_iter(own.map(|site| run(Some(site)).0))),
            (true, vec![false; 3])
        );
    }
}
