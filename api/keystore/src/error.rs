/// What is wrong with a file, as a phrase that follows its name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum KeystoreError {
    #[error("cannot be read: {0}")]
    Unreadable(std::io::Error),
    #[error("is larger than {0} bytes")]
    TooLarge(u64),
    #[error("is not well-formed {0}")]
    Malformed(&'static str),
    #[error("is not PKCS12, JKS or PEM: {0}")]
    UnknownFormat(Box<dyn std::error::Error + Send + Sync>),
    #[error("has another password")]
    WrongPassword,
    #[error("has another password for its key")]
    WrongKeyPassword,
    #[error("holds no private key, or only an encrypted PEM one")]
    NoKey,
    #[error("holds no certificate")]
    NoCertificate,
    #[error("does not begin with the key's certificate")]
    OtherKey,
    #[error("cannot be used: {0}")]
    Unusable(rustls::Error),
}
