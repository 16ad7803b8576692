//! Why a request failed, and whether it is worth making again.

use std::error::Error;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use stoplog_api::ProcessError;
use stoplog_kit::Escaped;

const TRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_MESSAGE: usize = 512;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the server answered {status} {code}: {message}")]
    Refused { status: u16, code: String, message: String },
    /// There was no answer, or only a part of one.
    #[error("{0}")]
    Lost(String),
    #[error(transparent)]
    Node(#[from] ProcessError),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Refusal {
    pub(crate) code: String,
    message: String,
    /// STS wraps its refusals.
    error: Option<Box<Refusal>>,
}

impl Refusal {
    /// Only the code and the message are kept, as the rest may quote a key's id or a signature.
    pub(crate) fn into_fault(self, status: http::StatusCode, hint: &str) -> Fault {
        let Self { mut code, mut message, .. } = match self.error {
            Some(inner) => *inner,
            None => self,
        };
        if message.is_empty() {
            status.canonical_reason().unwrap_or_default().clone_into(&mut message);
        }
        for text in [&mut code, &mut message] {
            text.truncate(text.floor_char_boundary(LONGEST_MESSAGE));
        }
        Fault::Refused { status: status.as_u16(), code, message: message + hint }
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let host = error.url().map_or("the server", |url| url.authority());
        let root = std::iter::successors(Some(&error as &dyn Error), |it| (*it).source()).last();
        let what = if error.is_connect() { "cannot connect to" } else { "lost the connection to" };
        Self::Lost(format!("{what} {host}: {}", root.unwrap_or(&error)))
    }
}

impl Fault {
    /// The failure of a session's stream.
    pub(crate) fn content(cause: std::io::Error) -> Self {
        Self::Node(cause.into())
    }

    /// Whether it may pass by itself. The codes are those that Amazon's own clients try again.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Refused { status, code, .. } => {
                let codes =
                    ["InternalError", "RequestTimeout", "SlowDown", "Throttling", "BadDigest"];
                [429, 500, 502, 503, 504].contains(status) || codes.contains(&&**code)
            }
            Self::Lost(_) => true,
            Self::Node(_) => false,
        }
    }

    /// Whether the next FlowFile would fare no better.
    pub(crate) fn is_of_the_server(&self) -> bool {
        let codes =
            ["InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "RequestTimeTooSkewed"];
        self.is_transient()
            || matches!(self, Self::Refused { code, .. } if codes.contains(&&**code))
    }

    /// The error of a source's trigger.
    pub(crate) fn into_error(self, subject: &str) -> ProcessError {
        match self {
            Self::Node(cause) => cause,
            fault => ProcessError::Failed(Escaped(format_args!("{subject}: {fault}")).to_string()),
        }
    }
}

pub(crate) fn parse<T: DeserializeOwned>(xml: &[u8]) -> Result<T, Fault> {
    quick_xml::de::from_reader(xml)
        .map_err(|cause| Fault::Lost(format!("the answer is not S3's: {cause}")))
}

/// Tries again after a transient fault, with growing pauses of random length.
pub(crate) fn persist<T>(mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
    for pause in (0..TRIES - 1).map(|failures| FIRST_PAUSE * 4_u32.pow(failures)) {
        match attempt() {
            Err(fault) if fault.is_transient() => {
                std::thread::sleep(pause.mul_f64(0.5 + fastrand::f64()))
            }
            outcome => return outcome,
        }
    }
    attempt()
}
