//! Making a FlowFile of each entry of one archive.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use stoplog_api::package::PackageReader;
use stoplog_api::{FlowFile, ProcessError, SizeLimits};
use stoplog_kit::{Pattern, Watch, bad_input, copy, fragments};
use zip::ZipArchive;

use super::input::{Input, Shared};
use crate::UNKNOWN_TYPE;
use crate::guards::{self, Inflation, Unending};

const MOST_ENTRIES: usize = 100_000;
const LARGEST_TAR_HEADER: u64 = 1 << 20;
const LARGEST_ZIP_DIRECTORY: u64 = 16 << 20;

pub(super) struct Unpacking<'a, 's> {
    pub(super) session: &'a Shared<'s>,
    pub(super) parent: &'a FlowFile,
    pub(super) filter: &'a Pattern,
    pub(super) watch: &'a Watch,
    pub(super) inflation: Inflation,
    pub(super) children: Vec<FlowFile>,
    /// The places of those that are archives themselves.
    pub(super) nested: Vec<usize>,
    /// How many links matched the filter. They have no content of their own.
    pub(super) links: u64,
}

fn time_text(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%dT%H:%M:%S%z").to_string()
}

fn mode_text(mode: u32) -> String {
    "rwxrwxrwx"
        .char_indices()
        .map(|(place, letter)| if mode & (0o400 >> place) == 0 { '-' } else { letter })
        .collect()
}

impl Unpacking<'_, '_> {
    /// `size` is only what the archive claims.
    fn add(
        &mut self,
        complaint: &str,
        (content, size): (impl Read, u64),
        attributes: &[(&str, Option<&str>)],
    ) -> Result<(), ProcessError> {
        if self.children.len() == MOST_ENTRIES {
            return Err(ProcessError::OverLimit(format!(
                "the archive has more than {MOST_ENTRIES} entries"
            )));
        }
        let mut output =
            self.watch.over(self.inflation.of(self.session.borrow_mut().new_content()?));
        let mut content = BufReader::with_capacity(size.clamp(512, 128 << 10) as usize, content);
        self.watch.verdict(complaint, copy(&mut content, &mut output))?;
        self.nested.extend(output.1.is_archive().then_some(self.children.len()));
        let mut session = self.session.borrow_mut();
        let mut child = session.create_child(self.parent)?;
        session.set_content(&mut child, output.1.1.finish()?)?;
        // The parent may itself be a fragment.
        let reset = [
            (fragments::IDENTIFIER, None),
            (guards::SHARE, None),
            (FlowFile::MIME_TYPE, Some(UNKNOWN_TYPE)),
        ];
        session.change_attributes(&mut child, &[&reset, attributes].concat())?;
        self.children.push(child);
        Ok(())
    }

    /// Divides this archive's limit among those that were in it.
    pub(super) fn share_limit(&mut self) -> Result<(), ProcessError> {
        let total = self.nested.iter().map(|place| self.children[*place].size()).sum();
        for place in &self.nested {
            let child = &mut self.children[*place];
            let share = self.inflation.share(child.size(), total)?;
            self.session.borrow_mut().put_attribute(child, guards::SHARE, &share)?;
        }
        Ok(())
    }

    fn add_file(
        &mut self,
        (name, directory_end): (&str, &str),
        (content, size): (impl Read, u64),
        details: &[(&str, Option<String>)],
    ) -> Result<(), ProcessError> {
        let mut steps = guards::steps(name)?;
        let filename = steps.pop();
        let path = if steps.is_empty() { "/".to_owned() } else { steps.join("/") + directory_end };
        let size_text = size.to_string();
        let names = [
            (FlowFile::FILENAME, filename),
            (FlowFile::PATH, Some(&path)),
            ("file.size", Some(&size_text)),
        ];
        let attributes: Vec<_> =
            details.iter().map(|(name, value)| (*name, value.as_deref())).chain(names).collect();
        self.add(&format!("the entry '{name}' cannot be read"), (content, size), &attributes)
    }

    pub(super) fn tar(&mut self) -> Result<(), ProcessError> {
        const COMPLAINT: &str = "not a valid tar";
        let (watch, allowance) = (self.watch, Cell::new(LARGEST_TAR_HEADER));
        let mut archive =
            tar::Archive::new(Unending(Input::new(self.session, self.parent, watch, &allowance)));
        for entry in watch.verdict(COMPLAINT, archive.entries())? {
            let mut entry = watch.verdict(COMPLAINT, entry)?;
            allowance.set(u64::MAX);
            let (header, name) = (entry.header(), entry.path_bytes().into_owned());
            let kind = header.entry_type();
            let is_file = (kind.is_file() || kind.is_gnu_sparse() || kind.is_contiguous())
                && !name.ends_with(b"/");
            if is_file && self.filter.matches(&String::from_utf8_lossy(&name))? {
                let not_text =
                    |_| bad_input(format!("the name '{}' is not UTF-8", name.escape_ascii()));
                let time = header
                    .mtime()
                    .ok()
                    .and_then(|it| Timestamp::from_second(it.try_into().ok()?).ok())
                    .map(time_text);
                let details = [
                    ("file.creationTime", time.clone()),
                    ("file.group", header.groupname().ok().flatten().map(str::to_owned)),
                    ("file.lastModifiedTime", time),
                    ("file.owner", header.username().ok().flatten().map(str::to_owned)),
                    ("file.permissions", header.mode().ok().map(mode_text)),
                ];
                let size = entry.size();
                self.add_file(
                    (str::from_utf8(&name).map_err(not_text)?, "/"),
                    (&mut entry, size),
                    &details,
                )?;
            } else {
                let is_link = kind.is_hard_link() || kind.is_symlink();
                self.links +=
                    u64::from(is_link && self.filter.matches(&String::from_utf8_lossy(&name))?);
                let mut nowhere = watch.over(self.inflation.of(io::sink()));
                watch.verdict(COMPLAINT, io::copy(&mut entry, &mut nowhere))?;
            }
            allowance.set(LARGEST_TAR_HEADER);
        }
        Ok(())
    }

    pub(super) fn zip(&mut self, password: Option<&str>) -> Result<(), ProcessError> {
        const COMPLAINT: &str = "not a valid zip";
        let (watch, allowance) = (self.watch, Cell::new(LARGEST_ZIP_DIRECTORY));
        let archive = ZipArchive::new(Input::new(self.session, self.parent, watch, &allowance));
        let mut archive = watch.verdict(COMPLAINT, archive.map_err(io::Error::other))?;
        allowance.set(u64::MAX);
        if archive.has_duplicate_names() {
            // The library would show only the last of them.
            return Err(bad_input("the zip has several entries of one name"));
        }
        for index in 0..archive.len() {
            let listed =
                watch.verdict(COMPLAINT, archive.by_index_data(index).map_err(io::Error::other))?;
            let name =
                watch.verdict(COMPLAINT, listed.name().map_err(io::Error::other))?.into_owned();
            if listed.is_dir() || !self.filter.matches(&name)? {
                continue;
            } else if !listed.is_file() {
                self.links += 1;
                continue;
            }
            let time = listed.last_modified().and_then(|it| {
                let [month, day, hour, minute, second] =
                    [it.month(), it.day(), it.hour(), it.minute(), it.second()]
                        .map(u8::cast_signed);
                let civil = jiff::civil::DateTime::new(
                    it.year().cast_signed(),
                    month,
                    day,
                    hour,
                    minute,
                    second,
                    0,
                )
                .ok()?;
                Some(time_text(TimeZone::system().to_timestamp(civil).ok()?))
            });
            let (size, mode, is_encrypted) =
                (listed.size(), listed.unix_mode(), listed.encrypted());
            let encryption =
                match is_encrypted.then(|| archive.get_aes_verification_key_and_salt(index)) {
                    None => "NONE",
                    Some(Ok(Some(_))) => "AES",
                    Some(_) => "ZIP_STANDARD",
                };
            let details = [
                ("file.creationTime", time.clone()),
                ("file.encryptionMethod", Some(encryption.to_owned())),
                ("file.lastModifiedTime", time),
                ("file.permissions", mode.map(mode_text)),
            ];
            let entry = match password.filter(|_| is_encrypted) {
                Some(password) => archive.by_index_decrypt(index, password.as_bytes()),
                None => archive.by_index(index),
            };
            let entry = watch.verdict(
                &format!("the entry '{name}' cannot be read"),
                entry.map_err(io::Error::other),
            )?;
            // Tools on Windows write backslashes.
            self.add_file((&name.replace('\\', "/"), ""), (entry, size), &details)?;
        }
        Ok(())
    }

    pub(super) fn package(&mut self, limits: SizeLimits) -> Result<(), ProcessError> {
        const COMPLAINT: &str = "not a valid package";
        let input = self.watch.over(self.session.borrow_mut().read(self.parent)?);
        let mut reader = PackageReader::new(input, limits);
        while let Some(record) =
            self.watch.verdict(COMPLAINT, reader.next_record().map_err(io::Error::other))?
        {
            let (attributes, size) =
                (stoplog_api::Attributes::from_iter(record.attributes), record.size);
            let changes: Vec<_> =
                attributes.iter().map(|(name, value)| (name, Some(value))).collect();
            self.add(COMPLAINT, (&mut reader, size), &changes)?;
        }
        Ok(())
    }
}
