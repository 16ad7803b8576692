//! The two logins, of which only hashes are stored.

use std::env::VarError;

use argon2::{Algorithm, Argon2, Params, Version};
use serde::{Deserialize, Serialize};
use stoplog_framework::Settings;

use super::random;
use crate::server::files;
use crate::{Role, ServerError};

const FILE: &str = "credentials.json";
/// KiB and passes: of the equally strong pairs that OWASP gives, the one with the least memory.
const COSTS: (u32, u32) = (7168, 5);

/// A username and its password.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Login {
    pub username: String,
    pub password: String,
}

/// A login for each role, or for some.
#[derive(Clone, Default)]
#[allow(missing_docs)]
pub struct Logins {
    pub operator: Option<Login>,
    pub read_only: Option<Login>,
}

impl Logins {
    /// Those that environment variables give.
    pub fn from_environment() -> Result<Self, ServerError> {
        Ok(Self {
            operator: Login::from_environment("SINGLE_USER_CREDENTIALS")?,
            read_only: Login::from_environment("STOPLOG_READ_ONLY")?,
        })
    }
}

impl Login {
    fn from_environment(prefix: &str) -> Result<Option<Self>, ServerError> {
        let [user_name, password_name] =
            ["USERNAME", "PASSWORD"].map(|it| format!("{prefix}_{it}"));
        // A file of variables may have Windows line endings, and a mounted secret a last newline.
        let read = |name: &str| match std::env::var(name) {
            Ok(value) => Ok(value.trim_end_matches(['\r', '\n']).to_owned()),
            Err(VarError::NotPresent) => Ok(String::new()),
            Err(VarError::NotUnicode(_)) => Err(ServerError::new(name, "it is not UTF-8")),
        };
        let (username, password) = (read(&user_name)?, read(&password_name)?);
        if username.is_empty() && password.is_empty() {
            Ok(None)
        } else if username.chars().count() < 4 || username.contains(':') {
            Err(ServerError::new(user_name, "it needs at least 4 characters, and no colon"))
        } else if password.chars().count() < 12 {
            Err(ServerError::new(password_name, "it needs at least 12 characters"))
        } else {
            Ok(Some(Self { username, password }))
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Credential {
    pub(super) username: String,
    salt: String,
    argon2id: String,
}

fn hash(password: &str, salt: &str) -> Result<String, argon2::Error> {
    let (costs, mut hash) = (Params::new(COSTS.0, COSTS.1, 1, None)?, [0; 32]);
    let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, costs);
    argon2.hash_password_into(password.as_bytes(), salt.as_bytes(), &mut hash)?;
    Ok(hex::encode(hash))
}

impl Credential {
    /// The given login, or else the stored one, or else one that is `made` under a usual name.
    fn settle(
        given: Option<&Login>,
        stored: Option<&Self>,
        usual_name: &str,
        made: &mut Option<Login>,
    ) -> Result<Self, ServerError> {
        let Login { username, password } = match (given, stored) {
            (None, Some(stored)) => return Ok(stored.clone()),
            (Some(given), _) => given,
            (None, None) => made.insert(Login {
                username: usual_name.to_owned(),
                password: hex::encode(random::<16>()?),
            }),
        };
        // With its salt, a login that is given again needs no writing.
        let salt = stored.map_or(hex::encode(random::<16>()?), |stored| stored.salt.clone());
        let argon2id = hash(password, &salt).map_err(|cause| ServerError::new(FILE, cause))?;
        Ok(Self { username: username.clone(), salt, argon2id })
    }

    pub(super) fn accepts(&self, password: &str) -> bool {
        hash(password, &self.salt).is_ok_and(|hash| hash == self.argon2id)
    }
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Credentials {
    operator: Credential,
    read_only: Credential,
}

impl Credentials {
    /// Stores the given logins, and returns those that had to be made up.
    pub(crate) fn open(settings: &Settings, given: &Logins) -> Result<(Self, Logins), ServerError> {
        let path = settings.secrets_path().join(FILE);
        let stored = files::read(&path)?.map(|bytes| serde_json::from_slice::<Self>(&bytes));
        let stored = stored.transpose().map_err(|cause| {
            ServerError::new(path.display(), format!("{cause}; delete it to get new passwords"))
        })?;
        let (known, mut made) = (stored.as_ref(), Logins::default());
        let (operator, read_only) = known.map(|it| (&it.operator, &it.read_only)).unzip();
        let credentials = Self {
            operator: Credential::settle(
                given.operator.as_ref(),
                operator,
                "admin",
                &mut made.operator,
            )?,
            read_only: Credential::settle(
                given.read_only.as_ref(),
                read_only,
                "monitor",
                &mut made.read_only,
            )?,
        };
        if credentials.operator.username == credentials.read_only.username {
            let problem = "the operator and the read-only user need different names";
            return Err(ServerError::new("STOPLOG_READ_ONLY_USERNAME", problem));
        }
        if known != Some(&credentials) {
            let json = serde_json::json!(credentials).to_string();
            files::write(
                &path,
                &json,
                files::PRIVATE,
                "the logins last only until the node stops",
            )?;
        }
        Ok((credentials, made))
    }

    pub(super) fn of(&self, role: Role) -> &Credential {
        match role {
            Role::Operator => &self.operator,
            Role::ReadOnly => &self.read_only,
        }
    }

    pub(super) fn role_of(&self, username: &str) -> Option<Role> {
        [Role::Operator, Role::ReadOnly]
            .into_iter()
            .find(|role| self.of(*role).username == username)
    }
}
