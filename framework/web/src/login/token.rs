//! Bearer tokens. They are JWTs, as some scripts read the expiry of NiFi's.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::hmac;
use serde::Deserialize;

#[derive(Deserialize)]
struct Claims {
    sub: String,
    exp: u64,
}

pub(super) fn sign(key: &hmac::Key, username: &str, expiry: u64) -> String {
    let claims = serde_json::json!({"sub": username, "exp": expiry}).to_string();
    let parts = [r#"{"alg":"HS256","typ":"JWT"}"#, &claims];
    let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part)).join(".");
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(hmac::sign(key, signed.as_bytes())))
}

/// The username in a token. Nothing in it is read before its signature has been checked.
pub(super) fn verify(key: &hmac::Key, token: &str, now: u64) -> Result<String, &'static str> {
    let claims = || -> Option<Claims> {
        let (signed, signature) = token.rsplit_once('.')?;
        hmac::verify(key, signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?).ok()
    };
    match claims() {
        Some(Claims { sub, exp }) if now < exp => Ok(sub),
        Some(_) => Err("the token has expired; log in again"),
        None => Err("the token is not from this node, or from before its start; log in again"),
    }
}
