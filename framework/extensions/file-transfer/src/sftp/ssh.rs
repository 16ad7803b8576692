//! The SSH connection under an SFTP session.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use russh::client::{self, Config, Handle, KeyboardInteractiveAuthResponse as Dialogue};
use russh::keys::{
    self, Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate,
};
use russh::{ChannelId, Preferred, cipher, compression, kex};
use stoplog_api::{LogLevel, ProcessError, PropertyDescriptor as Property};
use stoplog_kit::Context;

use super::host_keys::{HostKeys, usual_files};
use super::session::IN_FLIGHT;
use super::{
    CIPHERS, COMPRESSION, EXCHANGES, HOST_KEY_FILE, HOST_KEYS, KEY, MACS, NEGOTIATION, PASSPHRASE,
    STRICT,
};
use crate::remote::{Fault, Login, Timeouts};

/// Modern processors do AES-GCM several times as fast as the others.
const FAST_CIPHERS: &[cipher::Name] = &[cipher::AES_128_GCM, cipher::AES_256_GCM];
/// Servers that keep to FIPS offer only these.
const FIPS_EXCHANGES: &[kex::Name] = &[
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
    kex::DH_G16_SHA512,
];
/// Not algorithms, but announced among those for key exchange.
const EXTENSIONS: &[kex::Name] =
    &[kex::EXTENSION_SUPPORT_AS_CLIENT, kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT];

pub(super) struct Settings {
    pub(super) timeouts: Timeouts,
    /// `None` if any host key will do.
    known_hosts: Option<Vec<PathBuf>>,
    algorithms: Preferred,
}

/// Narrows or widens a list to those of a property's names that are supported.
fn restrict<T: Clone>(
    context: &Context,
    property: Property,
    list: &mut Cow<'static, [T]>,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<(), ProcessError> {
    let Some(text) = context.optional::<String>(property.name)? else { return Ok(()) };
    let names = text.split(',').map(str::trim).filter(|name| !["none", "clear"].contains(name));
    *list = names.filter_map(parse).collect();
    if list.is_empty() {
        return Err(ProcessError::property(property.name, "none of them is supported"));
    }
    Ok(())
}

impl Settings {
    pub(super) fn read(context: &Context, timeouts: Timeouts) -> Result<Self, ProcessError> {
        let mut algorithms = Preferred::DEFAULT;
        let others = algorithms.cipher.iter().filter(|it| !FAST_CIPHERS.contains(it));
        algorithms.cipher = FAST_CIPHERS.iter().chain(others).copied().collect();
        algorithms.kex.to_mut().extend(FIPS_EXCHANGES);
        if !context.is(NEGOTIATION.name, "DEFAULT") {
            restrict(context, CIPHERS, &mut algorithms.cipher, |name| name.try_into().ok())?;
            restrict(context, MACS, &mut algorithms.mac, |name| name.try_into().ok())?;
            restrict(context, EXCHANGES, &mut algorithms.kex, |name| name.try_into().ok())?;
            restrict(context, HOST_KEYS, &mut algorithms.key, |name| {
                Preferred::DEFAULT.key.iter().find(|it| it.as_str() == name).cloned()
            })?;
        }
        algorithms.kex.to_mut().retain(|it| !EXTENSIONS.contains(it));
        algorithms.kex.to_mut().extend(EXTENSIONS);
        if context.get(COMPRESSION.name)? {
            algorithms.compression =
                Cow::Borrowed(&[compression::ZLIB_LEGACY, compression::ZLIB, compression::NONE]);
        }
        let known_hosts = match context.optional(HOST_KEY_FILE.name)? {
            Some(file) => Some(vec![file]),
            None => context.get::<bool>(STRICT.name)?.then(usual_files),
        };
        if known_hosts.is_none() {
            let (strict, file) = (STRICT.name, HOST_KEY_FILE.name);
            let risk = format!("any server is believed, as '{strict}' is false; set '{file}'");
            context.log(LogLevel::Warn, &risk);
        }
        Ok(Self { timeouts, known_hosts, algorithms })
    }

    /// `heard` is set whenever any part of an answer arrives.
    pub(super) async fn connect(
        &self,
        stream: std::net::TcpStream,
        login: &Login,
        heard: Arc<AtomicBool>,
    ) -> Result<Handle<Watcher>, Fault> {
        let read = |files: &Vec<_>| HostKeys::read(files, &login.host, login.port);
        let host_keys = self.known_hosts.as_ref().map(read).transpose().map_err(Fault::Login)?;
        let mut preferred = self.algorithms.clone();
        // A server has several keys, and must be asked for one that is known.
        let known = host_keys.iter().flat_map(|keys| &keys.known).map(|key| key.algorithm());
        let known: Vec<_> = known.collect();
        preferred.key.to_mut().sort_by_key(|algorithm| match algorithm {
            Algorithm::Rsa { .. } => !known.contains(&Algorithm::Rsa { hash: None }),
            _ => !known.contains(algorithm),
        });
        let mut config = Config::default();
        (config.preferred, config.window_size) = (preferred, IN_FLIGHT as u32);
        let stream =
            stream.set_nonblocking(true).and_then(|()| tokio::net::TcpStream::from_std(stream));
        let stream = stream.map_err(russh::Error::from)?;
        client::connect_stream(Arc::new(config), stream, Watcher { host_keys, heard }).await
    }
}

pub(super) struct Watcher {
    host_keys: Option<HostKeys>,
    heard: Arc<AtomicBool>,
}

impl client::Handler for Watcher {
    type Error = Fault;

    async fn data(&mut self, _: ChannelId, _: &[u8], _: &mut client::Session) -> Result<(), Fault> {
        self.heard.store(true, Relaxed);
        Ok(())
    }

    async fn check_server_key(&mut self, shown: &PublicKeyOrCertificate) -> Result<bool, Fault> {
        match (&self.host_keys, shown) {
            (None, _) => Ok(true),
            (Some(keys), PublicKeyOrCertificate::PublicKey { key, .. }) => {
                keys.judge(key).map(|()| true).map_err(Fault::Login)
            }
            (Some(_), _) => Ok(false),
        }
    }
}

impl From<russh::Error> for Fault {
    fn from(cause: russh::Error) -> Self {
        match cause {
            russh::Error::NoCommonAlgo { kind, theirs, .. } => Self::Login(format!(
                "no {kind:?} algorithm is allowed on both sides; the server has {}",
                theirs.join(", ")
            )),
            cause => Self::Lost(format!("SSH failed: {cause}")),
        }
    }
}

pub(super) fn read_key(login: &Login) -> Result<Option<PrivateKey>, Fault> {
    let Some(path) = &login.key_path else { return Ok(None) };
    let key = keys::load_secret_key(path, login.passphrase.as_deref()).map_err(|cause| {
        let why = match (cause, &login.passphrase) {
            (keys::Error::IO(cause), _) => cause.to_string(),
            (keys::Error::KeyIsEncrypted, _) => format!("it needs '{}'", PASSPHRASE.name),
            (_, Some(_)) => format!("'{}' is wrong, or it is no private key", PASSPHRASE.name),
            (cause, None) => cause.to_string(),
        };
        Fault::Login(format!("'{}' {path} cannot be used: {why}", KEY.name))
    });
    key.map(Some)
}

/// Tries the key and then the password, as a server may want either or both.
pub(super) async fn log_in(
    ssh: &mut Handle<Watcher>,
    Login { user, password, .. }: &Login,
    key: Option<PrivateKey>,
) -> Result<(), Fault> {
    let tried = match (&key, password) {
        (Some(_), Some(_)) => "the key and the password",
        (Some(_), None) => "the key",
        (None, Some(_)) => "the password",
        (None, None) => "a login without a password or a key",
    };
    let mut result = ssh.authenticate_none(user).await?;
    if let Some(key) = key.filter(|_| !result.success()) {
        let hash = match key.algorithm() {
            Algorithm::Rsa { .. } => {
                ssh.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256))
            }
            _ => None,
        };
        let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
        result = ssh.authenticate_publickey(user, key).await?;
    }
    let client::AuthResult::Failure { remaining_methods: methods, .. } = result else {
        return Ok(());
    };
    let is_accepted = match password {
        None => false,
        Some(password) if methods.contains(&russh::MethodKind::Password) => {
            ssh.authenticate_password(user, password).await?.success()
        }
        Some(password) => answer_prompts(ssh, user, password).await?,
    };
    if is_accepted {
        return Ok(());
    }
    let methods: Vec<_> = methods.iter().map(String::from).collect();
    Err(Fault::Login(format!(
        "the server refused {tried} of '{user}'; it takes {}",
        methods.join(", ")
    )))
}

/// The way in which servers that use PAM ask for a password.
async fn answer_prompts(
    ssh: &mut Handle<Watcher>,
    user: &str,
    password: &str,
) -> Result<bool, Fault> {
    let mut dialogue = ssh.authenticate_keyboard_interactive_start(user, None).await?;
    let mut unused = Some(password);
    while let Dialogue::InfoRequest { prompts, .. } = &dialogue {
        let answers = prompts.iter().map(|_| unused.take().map(str::to_owned)).collect();
        let Some(answers) = answers else { return Ok(false) };
        dialogue = ssh.authenticate_keyboard_interactive_respond(answers).await?;
    }
    Ok(matches!(dialogue, Dialogue::Success))
}
