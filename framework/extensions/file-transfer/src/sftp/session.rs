//! An SFTP session. Its network tasks run on the thread that uses it, and requests are sent
//! without waiting for earlier answers, which a server must handle in order for each file.

use std::collections::VecDeque;
use std::io::{BufRead, Read, Write};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{Either, OptionFuture, join, join3, select};
use futures_util::{StreamExt, stream};
use russh::client::Handle;
use russh_sftp::client::error::Error;
use russh_sftp::client::{Config, RawSftpSession};
use russh_sftp::extensions::{FSYNC, LIMITS, POSIX_RENAME};
use russh_sftp::protocol::{FileAttributes, OpenFlags, SftpHandle, Status, StatusCode};
use stoplog_api::{Millis, ProcessError};
use tokio::runtime::{Builder, Runtime};

use super::ssh::{self, Settings, Watcher};
use crate::remote::{Connection, Fault, Kind, Listed, Login, Stamp, Stat, unless_lost};

/// The most content that has been asked for or sent without an answer.
pub(super) const IN_FLIGHT: usize = 4 << 20;
/// Every server takes this much in one request.
const USUAL_BLOCK: usize = 32 << 10;
const LARGEST_BLOCK: usize = 128 << 10;
const REQUESTS_AT_ONCE: usize = 64;
/// A server is silent while it syncs, so one sync must not have gigabytes to write.
const MOST_UNSYNCED: u64 = 256 << 20;
/// Silence is counted in steps, so that a stall of this thread is not taken for it.
const STEPS_OF_SILENCE: u32 = 4;

pub(super) struct Session {
    sftp: Sftp,
    /// The last file that was read, which is closed along with the next request.
    unclosed: Option<SftpHandle>,
    heard: Arc<AtomicBool>,
    timeout: Duration,
    _ssh: Handle<Watcher>,
    runtime: Runtime,
}

struct Sftp {
    raw: RawSftpSession,
    block: usize,
    can_sync: bool,
    can_replace: bool,
}

impl From<Error> for Fault {
    fn from(cause: Error) -> Self {
        let (code, text) = match cause {
            Error::Status(Status { status_code, error_message, .. }) => {
                (status_code, error_message)
            }
            Error::Limited(why) => return Self::Refused(why),
            // So the library tells of a closed channel, in words that are of no use to an operator.
            Error::UnexpectedBehavior(_) => {
                return Self::Lost("the connection was lost".to_owned());
            }
            cause => return Self::Lost(format!("the connection was lost ({cause})")),
        };
        let text = if text.is_empty() { code.to_string() } else { text };
        match code {
            StatusCode::NoSuchFile => Self::NotFound(text),
            StatusCode::PermissionDenied => Self::Denied(text),
            StatusCode::NoConnection | StatusCode::ConnectionLost => Self::Lost(text),
            _ => Self::Refused(format!("the server said: {text}")),
        }
    }
}

/// `None` at the end of a file or a directory.
fn until_end<T>(answer: Result<T, Error>) -> Result<Option<T>, Fault> {
    match answer {
        Err(Error::Status(Status { status_code: StatusCode::Eof, .. })) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

impl From<FileAttributes> for Stat {
    fn from(file: FileAttributes) -> Self {
        Self {
            kind: match file.permissions.unwrap_or_default() >> 12 {
                0o10 | 0 => Kind::File,
                0o04 => Kind::Directory,
                0o12 => Kind::Link,
                _ => Kind::Other,
            },
            size: file.size.unwrap_or_default(),
            modified: u64::from(file.mtime.unwrap_or_default()) * 1000,
            mode: file.permissions,
            owner: file.uid.map(|it| it.to_string().into()),
            group: file.gid.map(|it| it.to_string().into()),
        }
    }
}

impl Session {
    pub(super) fn open(settings: &Settings, login: &Login) -> Result<Self, Fault> {
        let key = ssh::read_key(login)?;
        let limit = settings.timeouts.connection;
        let stream = login.dial(limit)?;
        let runtime =
            Builder::new_current_thread().enable_all().build().map_err(ProcessError::Io)?;
        let heard = Arc::<AtomicBool>::default();
        let opening = async {
            let mut ssh = settings.connect(stream, login, heard.clone()).await?;
            ssh::log_in(&mut ssh, login, key).await?;
            let channel = ssh.channel_open_session().await?;
            channel.request_subsystem(true, "sftp").await?;
            // On a slow link, an answer may take any time to get through those before it.
            let config = Config { request_timeout_secs: u64::MAX, ..Config::default() };
            let raw = RawSftpSession::new_with_config(channel.into_stream(), config);
            Ok::<_, Fault>((ssh, Sftp::begin(raw).await?))
        };
        let opened = runtime.block_on(async { tokio::time::timeout(limit, opening).await });
        let (_ssh, sftp) = opened.map_err(|_| Fault::silence(limit))??;
        Ok(Self { sftp, unclosed: None, heard, timeout: settings.timeouts.data, _ssh, runtime })
    }

    /// Gives the work up if the server falls silent.
    fn run<T>(&mut self, work: impl AsyncFnOnce(&Sftp) -> Result<T, Fault>) -> Result<T, Fault> {
        let closing = OptionFuture::from(self.unclosed.take().map(|it| self.sftp.raw.close(it)));
        let silence = async {
            let mut steps = 0;
            while steps < STEPS_OF_SILENCE {
                tokio::time::sleep(self.timeout / STEPS_OF_SILENCE).await;
                steps = if self.heard.swap(false, Relaxed) { 0 } else { steps + 1 };
            }
        };
        match self.runtime.block_on(select(pin!(join(closing, work(&self.sftp))), pin!(silence))) {
            Either::Left(((_, outcome), _)) => outcome,
            Either::Right(_) => Err(Fault::silence(self.timeout)),
        }
    }

    fn ask<T>(
        &mut self,
        request: impl AsyncFnOnce(&RawSftpSession) -> Result<T, Error>,
    ) -> Result<T, Fault> {
        self.run(async |sftp| Ok(request(&sftp.raw).await?))
    }

    fn order(
        &mut self,
        request: impl AsyncFnOnce(&RawSftpSession) -> Result<Status, Error>,
    ) -> Result<(), Fault> {
        self.ask(request).map(drop)
    }
}

impl Sftp {
    async fn begin(raw: RawSftpSession) -> Result<Self, Fault> {
        let no_sftp =
            |cause| Fault::Lost(format!("the server did not start SFTP: {}", Fault::from(cause)));
        let extensions = raw.init().await.map_err(no_sftp)?.extensions;
        let has = |name| extensions.get(name).is_some_and(|version| version == "1");
        let mut block = USUAL_BLOCK;
        if has(LIMITS) {
            let limits = raw.limits().await?;
            let stated = [limits.max_read_len, limits.max_write_len].into_iter().min();
            block = stated.filter(|it| *it > 0).map_or(block, |it| LARGEST_BLOCK.min(it as usize));
        }
        Ok(Self { raw, block, can_sync: has(FSYNC), can_replace: has(POSIX_RENAME) })
    }

    async fn stat(&self, path: &str) -> Result<Stat, Fault> {
        Ok(self.raw.stat(path).await?.attrs.into())
    }

    /// A server may give less than was asked for, also before the end.
    async fn read(&self, file: &SftpHandle, offset: u64, length: usize) -> Result<Vec<u8>, Fault> {
        let mut block = Vec::new();
        while block.len() < length {
            let (at, rest) = (offset + block.len() as u64, length - block.len());
            match until_end(self.raw.read(file.clone(), at, rest as u32).await)?.map(|it| it.data) {
                Some(data) if data.len() == length && block.is_empty() => return Ok(data),
                Some(data) if (1..=rest).contains(&data.len()) => block.extend(data),
                _ => return Err(Fault::Changed),
            }
        }
        Ok(block)
    }

    async fn download(
        &self,
        file: &SftpHandle,
        path: &str,
        known: &Stat,
        to: &mut dyn Write,
    ) -> Result<(), Fault> {
        let offsets = (0..known.size).step_by(self.block).chain([known.size]);
        let blocks = stream::iter(offsets).map(async |offset| {
            if offset < known.size {
                return self
                    .read(file, offset, self.block.min((known.size - offset) as usize))
                    .await;
            }
            let (beyond, now) = join(self.raw.read(file.clone(), offset, 1), self.stat(path)).await;
            match until_end(beyond)? {
                Some(more) if !more.data.is_empty() => Err(Fault::Changed),
                _ => known.confirm(now).map(|()| Vec::new()),
            }
        });
        let mut blocks = pin!(blocks.buffered(IN_FLIGHT / self.block.max(USUAL_BLOCK)));
        while let Some(block) = blocks.next().await {
            to.write_all(&block?).map_err(Fault::content)?;
        }
        Ok(())
    }

    async fn upload(&self, file: SftpHandle, from: &mut dyn BufRead) -> Result<(), Fault> {
        let (mut unanswered, mut offset, mut block) = (VecDeque::new(), 0, Vec::new());
        let sent = async {
            loop {
                // Each request costs the same, however little the reader has at a time.
                block.clear();
                let length =
                    from.take(self.block as u64).read_to_end(&mut block).map_err(Fault::content)?;
                if length == 0 {
                    return Ok::<_, Fault>(());
                }
                unanswered
                    .push_back((offset, self.raw.write_nowait(file.as_bytes(), offset, &block)?));
                offset += length as u64;
                if offset % MOST_UNSYNCED < length as u64 {
                    self.sync(file.clone()).await?;
                }
                while let Some((_, oldest)) =
                    unanswered.pop_front_if(|it| offset - it.0 >= IN_FLIGHT as u64)
                {
                    oldest.await?;
                }
            }
        };
        let sent = sent.await;
        if let Err(Fault::Lost(_)) = sent {
            return sent;
        }
        let written = async {
            while let Some((_, write)) = unanswered.pop_front() {
                write.await?;
            }
            Ok::<_, Error>(())
        };
        let (written, synced, closed) =
            join3(written, self.sync(file.clone()), self.raw.close(file)).await;
        sent.and(written.and(synced).and(closed).map(drop).map_err(Fault::from))
    }

    async fn sync(&self, file: SftpHandle) -> Result<(), Error> {
        match OptionFuture::from(self.can_sync.then(|| self.raw.fsync(file))).await {
            // A server may announce what its storage cannot do.
            Some(Err(Error::Status(Status { status_code: StatusCode::OpUnsupported, .. })))
            | None => Ok(()),
            Some(answer) => answer.map(drop),
        }
    }
}

impl Connection for Session {
    fn is_alive(&mut self) -> bool {
        !self.resolve(".").is_err_and(|fault| fault.is_of_the_server())
    }

    fn rest(&mut self) {
        let _ = self.run(async |_| Ok(()));
    }

    fn list(
        &mut self,
        directory: &str,
        _: bool,
        each: &mut dyn FnMut(Listed<'_>) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        let handle = self.ask(async |raw| raw.opendir(directory).await)?.handle;
        let listed = self.run(async |sftp| {
            while let Some(page) =
                until_end(sftp.raw.readdir(handle.clone()).await)?.filter(|it| !it.files.is_empty())
            {
                for file in page.files {
                    if !each(Listed::Exact(file.filename.as_bytes(), file.attrs.into()))? {
                        return Ok(());
                    }
                }
            }
            Ok(())
        });
        self.unclosed = Some(handle);
        listed
    }

    fn stat(&mut self, path: &str) -> Result<Stat, Fault> {
        self.run(async |sftp| sftp.stat(path).await)
    }

    fn last_change(&mut self, directory: &str) -> Result<Millis, Fault> {
        Ok(unless_lost(self.stat(directory))?.map_or(0, |it| it.modified))
    }

    fn resolve(&mut self, directory: &str) -> Result<String, Fault> {
        let found = self.ask(async |raw| raw.realpath(directory).await)?.files.pop();
        found
            .map(|it| it.filename.to_string())
            .ok_or_else(|| Fault::Refused("the server gave no path".to_owned()))
    }

    fn download(&mut self, path: &str, known: &Stat, to: &mut dyn Write) -> Result<(), Fault> {
        let (flags, attributes) = (OpenFlags::READ, FileAttributes::empty());
        let file = self.ask(async |raw| raw.open(path, flags, attributes).await)?.handle;
        let downloaded = self.run(async |sftp| sftp.download(&file, path, known, to).await);
        self.unclosed = Some(file);
        downloaded
    }

    fn upload(
        &mut self,
        path: &str,
        mode: Option<u32>,
        from: &mut dyn BufRead,
    ) -> Result<(), Fault> {
        let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::TRUNCATE;
        // The owner must be able to write again what a lost connection has left.
        let first =
            FileAttributes { permissions: mode.map(|it| it | 0o600), ..FileAttributes::empty() };
        self.run(async |sftp| {
            sftp.upload(sftp.raw.open(path, flags, first).await?.handle, from).await
        })
    }

    fn stamp(&mut self, path: &str, stamp: &Stamp) -> Result<(), Fault> {
        let time = stamp.modified.map(|millis| u32::try_from(millis / 1000).unwrap_or(u32::MAX));
        let mut changes = FileAttributes {
            permissions: stamp.mode,
            atime: time,
            mtime: time,
            ..FileAttributes::empty()
        };
        self.order(async |raw| {
            // The protocol sets the two only together.
            if stamp.owner.or(stamp.group).is_some() {
                let now = raw.stat(path).await?.attrs;
                (changes.uid, changes.gid) = (stamp.owner.or(now.uid), stamp.group.or(now.gid));
            }
            raw.setstat(path, changes).await
        })
    }

    fn rename(&mut self, from: &str, to: &str, replacing: bool) -> Result<(), Fault> {
        match replacing && self.sftp.can_replace {
            true => self.order(async |raw| raw.posix_rename(from, to).await),
            false => self.order(async |raw| raw.rename(from, to).await),
        }
    }

    fn remove(&mut self, path: &str) -> Result<(), Fault> {
        self.order(async |raw| raw.remove(path).await)
    }

    fn make_directory(&mut self, path: &str) -> Result<(), Fault> {
        self.order(async |raw| raw.mkdir(path, FileAttributes::empty()).await)
    }

    fn sync_directory(&mut self, path: &str) -> Result<(), Fault> {
        if !self.sftp.can_sync {
            return Ok(());
        }
        // OpenSSH syncs only what was opened as a file, and opens a directory so.
        self.order(async |raw| {
            let directory = raw.open(path, OpenFlags::READ, FileAttributes::empty()).await?.handle;
            let (synced, closed) = join(raw.fsync(directory.clone()), raw.close(directory)).await;
            synced.and(closed)
        })
    }

    fn remove_unchanged(
        &mut self,
        files: &[(&str, &Stat)],
        outcomes: &mut Vec<Result<(), Fault>>,
    ) -> Result<(), Fault> {
        self.run(async |sftp| {
            let removals = stream::iter(files).map(async |&(path, known)| {
                if sftp.stat(path).await?.is_like(known) {
                    sftp.raw.remove(path).await?;
                }
                Ok(())
            });
            let mut removals = pin!(removals.buffered(REQUESTS_AT_ONCE));
            while let Some(outcome) = removals.next().await {
                outcomes.push(unless_lost(outcome)?);
            }
            Ok(())
        })
    }
}
