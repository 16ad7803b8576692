//! An FTP session: its control connection, and the transfers that it starts.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rustls::{ClientConnection, StreamOwned};
use suppaftp::types::FileType;
use suppaftp::{
    DataStream, FtpError, FtpResult, Mode, RustlsConnector, RustlsFtpStream, Status, TlsStream,
};

use super::lines::LineEnds;
use super::{Settings, listing};
use crate::path;
use crate::remote::{Connection, Fault, Kind, Listed, Login, Stamp, Stat};

const BLOCK: usize = 256 << 10;
const LONGEST_LINE: u64 = 16 << 10;
const STARTED: &[Status] = &[Status::AlreadyOpen, Status::AboutToSend];

pub(super) struct Control {
    ftp: RustlsFtpStream,
    /// Every path is sent whole, as a listing changes the working directory.
    home: String,
    has_facts: bool,
    is_text: bool,
    timeout: Duration,
    buffer: Vec<u8>,
}

fn lost(cause: io::Error) -> Fault {
    let tls = cause.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>());
    match cause.kind() {
        _ if tls.is_some() => Fault::Lost(format!("TLS failed: {cause}")),
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            Fault::Lost("the server did not answer within the timeout".to_owned())
        }
        _ => Fault::Lost(format!("the connection was lost ({cause})")),
    }
}

fn says(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

impl From<FtpError> for Fault {
    fn from(cause: FtpError) -> Self {
        let reply = match cause {
            FtpError::UnexpectedResponse(reply) => reply,
            FtpError::ConnectionError(cause) => return lost(cause),
            cause => return Self::Lost(cause.to_string()),
        };
        let text = format!("the server said: {}", String::from_utf8_lossy(&reply.body).trim());
        // RFC 959 has one code for a file that is missing and one that is forbidden.
        let missing = ["no such", "not found", "not exist", "cannot find", "can't find"];
        match reply.status.code() {
            550 if says(&text, &missing) => Self::NotFound(text),
            530 | 532 | 550 | 553 => Self::Denied(text),
            // After these, and after a reply that is no refusal, the two sides are out of step.
            421 | 425 | 426 | 1..400 => Self::Lost(text),
            _ => Self::Refused(text),
        }
    }
}

/// For a command whose usual refusal, whatever its words, is that there is nothing to be seen.
fn as_missing(cause: FtpError) -> Fault {
    match Fault::from(cause) {
        Fault::Denied(text) if !says(&text, &["permission", "denied", "privilege"]) => {
            Fault::NotFound(text)
        }
        fault => fault,
    }
}

fn limit(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))
}

/// Many servers end a TLS transfer without saying so. Their reply tells whether it is complete.
fn or_end(read: io::Result<usize>) -> Result<usize, Fault> {
    match read {
        Err(cause) if cause.kind() == ErrorKind::UnexpectedEof => Ok(0),
        read => read.map_err(|cause| cause.downcast::<FtpError>().map_or_else(lost, Fault::from)),
    }
}

/// Each transfer uses up a ticket to resume the TLS session with, and gets new ones only by reading.
fn end_upload(tls: &mut StreamOwned<ClientConnection, TcpStream>) -> io::Result<()> {
    // This completes the handshake, which an empty file has not even begun.
    tls.flush()?;
    tls.conn.send_close_notify();
    tls.flush()?;
    // However the server now closes, its reply tells whether it has the file.
    let _ = tls.sock.shutdown(Shutdown::Write).and_then(|()| tls.read(&mut [0]));
    Ok(())
}

fn greet(settings: &Settings, socket: TcpStream, host: &str) -> Result<RustlsFtpStream, Fault> {
    let Some(tls) = &settings.tls else { return Ok(RustlsFtpStream::connect_with_stream(socket)?) };
    // Each connection has its own TLS sessions, as servers want transfers to resume just those.
    let connector = RustlsConnector::from(Arc::new(tls.client()?));
    if !settings.is_implicit {
        let secured = RustlsFtpStream::connect_with_stream(socket)?.into_secure(connector, host);
        return secured.map_err(|cause| match Fault::from(cause) {
            Fault::Denied(why) | Fault::Refused(why) => {
                Fault::Lost(format!("it has no TLS; {why}"))
            }
            fault => fault,
        });
    }
    let mut ftp = RustlsFtpStream::connect_secure_implicit_with_stream(socket, connector, host)?;
    for command in ["PBSZ 0", "PROT P"] {
        ftp.custom_command(command, &[Status::CommandOk])?;
    }
    Ok(ftp)
}

/// For a command that a server need not know.
fn optional<T>(answer: FtpResult<T>) -> Result<Option<T>, Fault> {
    match answer {
        Err(FtpError::UnexpectedResponse(_)) => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

impl Control {
    pub(super) fn open(settings: &Settings, login: &Login) -> Result<Self, Fault> {
        Self::begin(settings, login).map_err(|fault| match fault {
            Fault::NotFound(why) | Fault::Denied(why) | Fault::Refused(why) => Fault::Lost(why),
            fault => fault,
        })
    }

    fn begin(settings: &Settings, login: &Login) -> Result<Self, Fault> {
        let (patience, timeout) = (settings.timeouts.connection, settings.timeouts.data);
        let socket = login.dial(patience)?;
        let is_ipv6 = socket.peer_addr().map_err(lost)?.is_ipv6();
        limit(&socket, patience).map_err(lost)?;
        let mut ftp = greet(settings, socket, &login.host)?;
        let password = login.password.as_deref().unwrap_or_default();
        ftp.login(&*login.user, password).map_err(|cause| match Fault::from(cause) {
            Fault::Denied(why) | Fault::Refused(why) => {
                Fault::Login(format!("the login of '{}' was refused; {why}", login.user))
            }
            fault => fault,
        })?;
        limit(&ftp.get_ref(), timeout).map_err(lost)?;

        ftp = ftp.passive_stream_builder(move |address| {
            let socket = TcpStream::connect_timeout(&address, patience);
            socket
                .and_then(|it| it.set_nodelay(true).map(|()| it))
                .map_err(FtpError::ConnectionError)
        });
        // The address in a reply to PASV is often a private one, and could be anybody's.
        ftp.set_passive_nat_workaround(true);
        if settings.is_active {
            ftp = ftp.active_mode(patience);
        } else if is_ipv6 {
            ftp.set_mode(Mode::ExtendedPassive);
        }
        // The library gives all lines of this reply only if it does not expect it.
        let features = match ftp.custom_command("FEAT", &[]) {
            Ok(reply) | Err(FtpError::UnexpectedResponse(reply)) => reply.body,
            Err(cause) => return Err(cause.into()),
        };
        let features = String::from_utf8_lossy(&features);
        if says(&features, &[" utf8"]) {
            optional(ftp.opts("UTF8", Some("ON")))?;
        }
        let has_facts = says(&features, &[" mlst"]);
        if has_facts {
            let facts = "type;size;modify;unix.mode;unix.uid;unix.gid;unix.owner;unix.group;";
            optional(ftp.opts("MLST", Some(facts)))?;
        }
        ftp.transfer_type(FileType::Binary)?;
        let (home, is_text) = (ftp.pwd()?, settings.is_text);
        Ok(Self { ftp, home, has_facts, is_text, timeout, buffer: vec![0; BLOCK] })
    }

    fn whole(&self, path: &str) -> String {
        match path.strip_prefix("./").unwrap_or(path) {
            "." => self.home.clone(),
            _ if path.starts_with('/') => path.to_owned(),
            relative => path::join(&self.home, relative),
        }
    }

    /// Runs a command that has a data connection, and reads the server's verdict on it.
    fn transfer<T>(
        &mut self,
        command: String,
        work: impl FnOnce(&mut dyn Stream, &mut [u8]) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let is_upload = command.starts_with("STOR ");
        let (_, mut stream) = self.ftp.custom_data_command(command, STARTED)?;
        limit(stream.get_ref().get_ref(), self.timeout).map_err(lost)?;
        let mut outcome = work(&mut stream, &mut self.buffer);
        if is_upload && let (Ok(_), DataStream::Ssl(tls)) = (&outcome, stream.get_mut()) {
            outcome = end_upload(tls.mut_ref()).map_err(lost).and(outcome);
        }
        if outcome.is_err() {
            // The verdict may say why, but a server that is silent is not waited for twice.
            limit(&self.ftp.get_ref(), Duration::from_secs(1)).map_err(lost)?;
        }
        match (outcome, stream.finish()) {
            (Err(Fault::Lost(_)), Err(reply @ FtpError::UnexpectedResponse(_))) => {
                Err(Fault::Lost(Fault::from(reply).to_string()))
            }
            (Err(fault @ (Fault::Lost(_) | Fault::Node(_))), _) => Err(fault),
            (Err(fault), _) => Err(Fault::Lost(fault.to_string())),
            (outcome, verdict) => verdict.map_err(Fault::from).and(outcome),
        }
    }

    /// Servers give a file's size only in binary mode, so that is the mode between transfers.
    fn transfer_file<T>(
        &mut self,
        (verb, path): (&str, &str),
        work: impl FnOnce(&mut dyn Stream, &mut [u8]) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        if self.is_text {
            self.ftp.custom_command("TYPE A", &[Status::CommandOk])?;
        }
        let outcome = self.transfer(format!("{verb} {}", self.whole(path)), work);
        if self.is_text && !matches!(outcome, Err(Fault::Lost(_) | Fault::Node(_))) {
            self.ftp.transfer_type(FileType::Binary)?;
        }
        outcome
    }
}

trait Stream: Read + Write {}

impl<S: Read + Write> Stream for S {}

impl Connection for Control {
    fn is_alive(&mut self) -> bool {
        self.ftp.noop().is_ok()
    }

    fn list(
        &mut self,
        directory: &str,
        dotted: bool,
        each: &mut dyn FnMut(Listed<'_>) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        // As an argument of LIST, a path would be taken for a pattern.
        self.ftp.cwd(self.whole(directory)).map_err(as_missing)?;
        let (command, parse): (_, listing::Parser) = match self.has_facts {
            true => ("MLSD", listing::parse_facts),
            false => (if dotted { "LIST -a" } else { "LIST" }, listing::parse_columns),
        };
        let listed = self.transfer(command.to_owned(), |stream, _| {
            let (mut lines, mut line, mut goes_on) = (BufReader::new(stream), Vec::new(), true);
            // The rest is read even if it is not wanted, as servers differ in how they abort.
            loop {
                line.clear();
                match or_end((&mut lines).take(LONGEST_LINE).read_until(b'\n', &mut line))? as u64 {
                    0 if line.is_empty() => return Ok(()),
                    LONGEST_LINE => {
                        return Err(Fault::Lost(format!(
                            "a line of the listing is over {LONGEST_LINE} bytes"
                        )));
                    }
                    _ => {}
                }
                let text = line.strip_suffix(b"\n").unwrap_or(&line);
                let text = text.strip_suffix(b"\r").unwrap_or(text);
                if goes_on && !text.is_empty() {
                    goes_on = parse(text).map_or(Ok(true), &mut *each)?;
                }
            }
        });
        match listed {
            // So some servers answer for an empty directory.
            Err(Fault::Denied(why) | Fault::Refused(why)) if says(&why, &["no files"]) => Ok(()),
            listed => listed,
        }
    }

    fn stat(&mut self, path: &str) -> Result<Stat, Fault> {
        let path = self.whole(path);
        match self.ftp.size(&path).map_err(as_missing) {
            Ok(size) => {
                let modified = listing::millis(self.ftp.mdtm(&path).map_err(as_missing)?);
                Ok(Stat { size: size as u64, modified, ..Stat::default() })
            }
            Err(fault) if fault.is_of_the_server() => Err(fault),
            Err(fault) => match optional(self.ftp.cwd(&path))? {
                Some(()) => Ok(Stat { kind: Kind::Directory, ..Stat::default() }),
                None => Err(fault),
            },
        }
    }

    fn resolve(&mut self, directory: &str) -> Result<String, Fault> {
        self.ftp.cwd(self.whole(directory)).map_err(as_missing)?;
        Ok(self.ftp.pwd()?)
    }

    fn download(&mut self, path: &str, known: &Stat, to: &mut dyn Write) -> Result<(), Fault> {
        let mut lines = self.is_text.then(LineEnds::default);
        let received = self.transfer_file(("RETR", path), |stream, buffer| {
            let mut received = 0;
            loop {
                let length = or_end(stream.read(buffer))?;
                let block = &buffer[..length];
                to.write_all(lines.as_mut().map_or(block, |it| it.received(block)))
                    .map_err(Fault::content)?;
                received += length as u64;
                if length == 0 {
                    return Ok(received);
                }
            }
        });
        let received = match received {
            // Not every server says that a file is missing when it is asked to send it.
            Err(fault @ Fault::Denied(_)) => return self.stat(path).and(Err(fault)),
            received => received?,
        };
        // Text only gains line ends on the way.
        if received < known.size || received > known.size && !self.is_text {
            return Err(Fault::Changed);
        }
        known.confirm(self.stat(path))
    }

    fn upload(&mut self, path: &str, _: Option<u32>, from: &mut dyn BufRead) -> Result<(), Fault> {
        let mut lines = self.is_text.then(LineEnds::default);
        self.transfer_file(("STOR", path), |stream, _| {
            loop {
                let block = from.fill_buf().map_err(Fault::content)?;
                let length = block.len();
                if length == 0 {
                    return Ok(());
                }
                stream
                    .write_all(lines.as_mut().map_or(block, |it| it.sent(block)))
                    .map_err(lost)?;
                from.consume(length);
            }
        })
    }

    fn stamp(&mut self, path: &str, stamp: &Stamp) -> Result<(), Fault> {
        let path = self.whole(path);
        if let Some(mode) = stamp.mode {
            self.ftp.site(format!("CHMOD {mode:03o} {path}"))?;
        }
        if let Some(time) =
            stamp.modified.and_then(|it| Timestamp::from_millisecond(it as i64).ok())
        {
            let time = time.strftime("%Y%m%d%H%M%S");
            // vsftpd has no MFMT, and takes a time before the path of MDTM in its place.
            let mut set =
                |verb| self.ftp.custom_command(format!("{verb} {time} {path}"), &[Status::File]);
            if optional(set("MFMT"))?.is_none() {
                set("MDTM")?;
            }
        }
        Ok(())
    }

    fn rename(&mut self, from: &str, to: &str, _: bool) -> Result<(), Fault> {
        Ok(self.ftp.rename(self.whole(from), self.whole(to))?)
    }

    fn remove(&mut self, path: &str) -> Result<(), Fault> {
        Ok(self.ftp.rm(self.whole(path))?)
    }

    fn make_directory(&mut self, path: &str) -> Result<(), Fault> {
        Ok(self.ftp.mkdir(self.whole(path))?)
    }
}
