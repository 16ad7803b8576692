//! Finding out who calls: by password, by token, or by the key in the data directory.

mod credentials;
mod throttle;
mod token;

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderValue, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use parking_lot::Mutex;
use ring::hmac;
use tokio::sync::Semaphore;

use crate::error::ApiResult;
use crate::{ApiError, Role, ServerError};
pub(crate) use credentials::Credentials;
pub use credentials::{Login, Logins};
use throttle::Throttle;

/// How many checked passwords are remembered as wrong.
const WRONG_KEPT: usize = 32;
pub(crate) const WRONG_LOGIN: &str = "the username or the password is wrong";

/// The name under which a caller has logged in.
#[derive(Clone)]
pub(crate) struct Username(pub(crate) String);

/// Stands for a username and a password. Its key never leaves the process, so the time that
/// comparing two takes gives nothing away.
type Digest = Vec<u8>;

#[derive(Default)]
struct Checked {
    right: Vec<Digest>,
    wrong: VecDeque<Digest>,
}

pub(crate) struct Authenticator {
    credentials: Credentials,
    token_key: hmac::Key,
    token_lifetime: Duration,
    digest_key: hmac::Key,
    local_key: String,
    checked: Mutex<Checked>,
    throttle: Throttle,
    /// One hash at a time, for its memory.
    hasher: Arc<Semaphore>,
}

fn random<const N: usize>() -> Result<[u8; N], ServerError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| ServerError::new("no random numbers", cause))?;
    Ok(bytes)
}

impl Authenticator {
    pub(crate) fn new(credentials: Credentials, lifetime: Duration) -> Result<Self, ServerError> {
        let key = || random::<32>().map(|bytes| hmac::Key::new(hmac::HMAC_SHA256, &bytes));
        Ok(Self {
            credentials,
            token_key: key()?,
            token_lifetime: lifetime,
            digest_key: key()?,
            local_key: hex::encode(random::<32>()?),
            checked: Mutex::default(),
            throttle: Throttle::new(),
            hasher: Arc::new(Semaphore::new(1)),
        })
    }

    /// The operator's bearer token for as long as the process lives.
    pub(crate) fn local_key(&self) -> &str {
        &self.local_key
    }

    pub(crate) fn username(&self, role: Role) -> Username {
        Username(self.credentials.of(role).username.clone())
    }

    pub(crate) fn token(&self, role: Role) -> String {
        let expiry = jiff::Timestamp::now().as_duration().unsigned_abs() + self.token_lifetime;
        token::sign(&self.token_key, &self.credentials.of(role).username, expiry.as_secs())
    }

    /// The role that an `Authorization` header proves.
    pub(crate) async fn identify(
        self: &Arc<Self>,
        header: Option<&HeaderValue>,
        from: IpAddr,
    ) -> ApiResult<Role> {
        let header = header.and_then(|header| header.to_str().ok()).unwrap_or_default();
        let (scheme, proof) = header.split_once(' ').unwrap_or_default();
        let role = if scheme.eq_ignore_ascii_case("bearer") {
            self.bearer(proof.trim())
        } else if scheme.eq_ignore_ascii_case("basic") {
            let pair = STANDARD_PAD_INDIFFERENT.decode(proof.trim()).unwrap_or_default();
            match str::from_utf8(&pair).ok().and_then(|pair| pair.split_once(':')) {
                Some((name, password)) => {
                    self.check(name, password, from).await?.ok_or(WRONG_LOGIN)
                }
                None => Err("HTTP Basic takes username:password, in UTF-8 and Base64"),
            }
        } else {
            Err("log in, by HTTP Basic or with a bearer token from POST /nifi-api/access/token")
        };
        role.map_err(|problem| ApiError::new(StatusCode::UNAUTHORIZED, problem))
    }

    fn bearer(&self, proof: &str) -> Result<Role, &'static str> {
        if self.digest("", proof) == self.digest("", &self.local_key) {
            return Ok(Role::Operator);
        }
        let now = jiff::Timestamp::now().as_duration().unsigned_abs().as_secs();
        self.credentials.role_of(&token::verify(&self.token_key, proof, now)?).ok_or(WRONG_LOGIN)
    }

    fn digest(&self, username: &str, password: &str) -> Digest {
        let text = format!("{}:{username}{password}", username.len());
        hmac::sign(&self.digest_key, text.as_bytes()).as_ref().to_vec()
    }

    /// The role of a username and a password, if they are right.
    pub(crate) async fn check(
        self: &Arc<Self>,
        username: &str,
        password: &str,
        from: IpAddr,
    ) -> ApiResult<Option<Role>> {
        let (role, digest) = (self.credentials.role_of(username), self.digest(username, password));
        // A script that repeats an old password is not guessing, and must slow nobody down.
        if self.checked.lock().wrong.contains(&digest) {
            return Ok(None);
        }
        // Also for a password that is remembered, or a quick answer would tell a guesser enough.
        let attempt = self.throttle.admit(from, role).await;
        let is_remembered = self.checked.lock().right.contains(&digest);
        if is_remembered || self.hash(role, password, digest).await? {
            attempt.forgive();
            return Ok(role);
        }
        let account = role.map_or("an unknown user", |role| &self.credentials.of(role).username);
        tracing::warn!("a login as {account} from {from} failed");
        Ok(None)
    }

    async fn hash(
        self: &Arc<Self>,
        role: Option<Role>,
        password: &str,
        digest: Digest,
    ) -> ApiResult<bool> {
        let permit = Arc::clone(&self.hasher).acquire_owned().await;
        let (this, password) = (Arc::clone(self), password.to_owned());
        let outcome = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            // An unknown name takes as long as a known one.
            let credential = this.credentials.of(role.unwrap_or(Role::Operator));
            let is_right = credential.accepts(&password) && role.is_some();
            let Checked { right, wrong } = &mut *this.checked.lock();
            if !is_right {
                wrong.truncate(WRONG_KEPT - 1);
                wrong.push_front(digest);
            } else if !right.contains(&digest) {
                right.push(digest);
            }
            is_right
        });
        outcome.await.map_err(ApiError::internal)
    }
}
