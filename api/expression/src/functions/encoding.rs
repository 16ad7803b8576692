//! Escapes, encodings, hashes and URIs.

use std::borrow::Cow;
use std::fmt::Write;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use sha2::Digest;
use uuid::{Builder, Uuid};

use super::Kind::{Pattern, Text};
use super::standalone::{standalone, uuid_text};
use super::{Function, edit, function, on_text, on_text_or};
use crate::arguments::{Arguments, Prepare, erased};
use crate::error::{Excerpt, Failure, Outcome};
use crate::escapes::{self, HTML_3, HTML_4, XML};
use crate::limits::push;
use crate::value::Value;

/// Declares an escape, for which null is empty.
macro_rules! escape {
    ($name:literal, $edit:expr) => {
        function(Text, $name, &[], Text, |it, _| on_text_or(it, "", |text| edit(text, $edit)))
    };
}

pub(super) const ALL: &[Function] = &[
    escape!("escapeJson", escapes::escape_json),
    escape!("escapeXml", escapes::escape_xml),
    escape!("escapeCsv", |text| Ok(escapes::escape_csv(text))),
    escape!("escapeHtml3", |text| HTML_3.escape(text)),
    escape!("escapeHtml4", |text| HTML_4.escape(text)),
    escape!("unescapeJson", |text| Ok(escapes::unescape_json(text))),
    escape!("unescapeXml", |text| Ok(XML.unescape(text))),
    escape!("unescapeCsv", |text| Ok(escapes::unescape_csv(text))),
    escape!("unescapeHtml3", |text| Ok(HTML_3.unescape(text))),
    escape!("unescapeHtml4", |text| Ok(HTML_4.unescape(text))),
    function(Text, "urlEncode", &[], Text, |it, _| on_text(it, |text| edit(text, url_encode))),
    function(Text, "urlDecode", &[], Text, |it, _| on_text(it, |text| edit(text, url_decode))),
    function(Text, "base64Encode", &[], Text, |it, _| {
        on_text(it, |text| Ok(BASE64.encode(&*text)))
    }),
    function(Text, "base64Decode", &[], Text, |it, _| on_text(it, |text| base64_decode(&text))),
    function(Text, "hash", &[Pattern(erased::<Algorithm>)], Text, |it, args| {
        on_text(it, |text| Ok(args.required::<Algorithm>(0)?.0(&text)))
    }),
    function(Text, "UUID3", &[Pattern(erased::<Uuid>)], Text, |it, args| {
        name_based::<md5::Md5>(it, args, Builder::from_md5_bytes)
    }),
    function(Text, "UUID5", &[Pattern(erased::<Uuid>)], Text, |it, args| {
        name_based::<sha1::Sha1>(it, args, Builder::from_sha1_bytes)
    }),
    standalone("getUri", &[Text; 7], Text, uri),
];

/// Like Java's, it reads text with or without padding.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

fn base64_decode(text: &str) -> Outcome<String> {
    let invalid = |error| Failure::new(format_args!("{} is not Base64: {error}", Excerpt(text)));
    Ok(String::from_utf8_lossy(&BASE64.decode(text).map_err(invalid)?).into_owned())
}

fn url_encode(text: &str) -> Outcome<Cow<'_, str>> {
    const ESCAPED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'*').remove(b'-').remove(b'.').remove(b'_');
    let mut encoded = String::new();
    for piece in utf8_percent_encode(text, ESCAPED) {
        if piece == text {
            return Ok(text.into());
        }
        push(&mut encoded, if piece == "%20" { "+" } else { piece })?;
    }
    Ok(encoded.into())
}

fn url_decode(text: &str) -> Outcome<Cow<'_, str>> {
    if !text.contains(['%', '+']) {
        return Ok(text.into());
    } else if !text.split('%').skip(1).all(starts_with_hex_pair) {
        let text = Excerpt(text);
        return Err(Failure::new(format_args!("{text} has a % without two hex digits after it")));
    }
    Ok(percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned().into())
}

fn starts_with_hex_pair(text: &str) -> bool {
    text.as_bytes().get(..2).is_some_and(|pair| pair.iter().all(u8::is_ascii_hexdigit))
}

#[derive(Clone, Copy)]
struct Algorithm(fn(&str) -> String);

const ALGORITHMS: [(&str, Algorithm); 14] = [
    ("MD2", Algorithm(hex_digest::<md2::Md2>)),
    ("MD5", Algorithm(hex_digest::<md5::Md5>)),
    ("SHA", Algorithm(hex_digest::<sha1::Sha1>)),
    ("SHA-1", Algorithm(hex_digest::<sha1::Sha1>)),
    ("SHA-224", Algorithm(hex_digest::<sha2::Sha224>)),
    ("SHA-256", Algorithm(hex_digest::<sha2::Sha256>)),
    ("SHA-384", Algorithm(hex_digest::<sha2::Sha384>)),
    ("SHA-512", Algorithm(hex_digest::<sha2::Sha512>)),
    ("SHA-512/224", Algorithm(hex_digest::<sha2::Sha512_224>)),
    ("SHA-512/256", Algorithm(hex_digest::<sha2::Sha512_256>)),
    ("SHA3-224", Algorithm(hex_digest::<sha3::Sha3_224>)),
    ("SHA3-256", Algorithm(hex_digest::<sha3::Sha3_256>)),
    ("SHA3-384", Algorithm(hex_digest::<sha3::Sha3_384>)),
    ("SHA3-512", Algorithm(hex_digest::<sha3::Sha3_512>)),
];

fn hex_digest<D: Digest>(text: &str) -> String {
    let digest = D::digest(text);
    let digits = digest.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    let mut hex = String::with_capacity(2 * digest.len());
    hex.extend(digits.filter_map(|digit| char::from_digit(digit.into(), 16)));
    hex
}

impl Prepare for Algorithm {
    fn prepare(name: &str) -> Result<Self, String> {
        let plain = |name: &str| name.replace('-', "").to_ascii_uppercase();
        let found = ALGORITHMS.iter().find(|known| plain(known.0) == plain(name));
        found.map(|known| known.1).ok_or_else(|| {
            format!("{} is not one of {}", Excerpt(name), ALGORITHMS.map(|it| it.0).join(", "))
        })
    }
}

impl Prepare for Uuid {
    fn prepare(text: &str) -> Result<Self, String> {
        text.parse().map_err(|_| format!("{} is not a UUID", Excerpt(text)))
    }
}

fn name_based<'a, D: Digest>(
    subject: Value<'a>,
    args: Arguments<'a, '_>,
    build: fn([u8; 16]) -> Builder,
) -> Outcome<Value<'a>> {
    on_text(subject, |name| {
        let namespace = args.prepared::<Uuid>(0)?.map_or(Uuid::nil(), |it| *it);
        let digest = D::new().chain_update(namespace).chain_update(&*name).finalize();
        Ok(uuid_text(build(std::array::from_fn(|index| digest[index])).into_uuid()))
    })
}

/// Builds a URI from scheme, user, host, port, path, query and fragment, as `java.net.URI` does.
fn uri<'a>(_: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    let invalid =
        |part, text| Failure::new(format_args!("{} is not a valid {part}", Excerpt(text)));
    let is_made_of = |text: &str, extra: &str| {
        !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || extra.contains(it))
    };
    let (scheme, host, path) = (args.text(0)?, args.text(2)?, args.text(4)?.unwrap_or_default());
    let port = args.required_whole(3)?;
    let mut uri = String::new();
    if let Some(scheme) = &scheme {
        if !is_made_of(scheme, "+-.") || !scheme.starts_with(char::is_alphabetic) {
            return Err(invalid("scheme", scheme));
        }
        uri.extend([scheme, ":"]);
    }
    if let Some(host) = &host {
        uri.push_str("//");
        if let Some(user) = args.text(1)? {
            push_quoted(&mut uri, &user, "")?;
            uri.push('@');
        }
        let bare = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(host);
        if bare.parse::<std::net::Ipv6Addr>().is_ok() {
            uri.extend(["[", bare, "]"]);
        } else if is_made_of(host, "-.") {
            uri.push_str(host);
        } else {
            return Err(invalid("host", host));
        }
        match port {
            -1 => {}
            0.. => _ = write!(uri, ":{port}"),
            _ => return Err(Failure::new("the port must be a number, or -1 for none")),
        }
    }
    if (scheme.is_some() || host.is_some()) && !path.is_empty() && !path.starts_with('/') {
        return Err(invalid("absolute path", &path));
    }
    push_quoted(&mut uri, &path, "/@")?;
    for (index, mark) in [(5, '?'), (6, '#')] {
        if let Some(part) = args.text(index)? {
            uri.push(mark);
            push_quoted(&mut uri, &part, "/@?[]")?;
        }
    }
    Ok(uri.into())
}

fn push_quoted(uri: &mut String, part: &str, also_legal: &str) -> Outcome<()> {
    part.chars().try_for_each(|it| {
        let is_legal = match it.is_ascii() {
            true => {
                it.is_alphanumeric() || "_-!.~'()*;:&=+$,".contains(it) || also_legal.contains(it)
            }
            false => !it.is_control() && !it.is_whitespace(),
        };
        let mut buffer = [0; 4];
        let text = &*it.encode_utf8(&mut buffer);
        if is_legal {
            return push(uri, text);
        }
        utf8_percent_encode(text, NON_ALPHANUMERIC).try_for_each(|piece| push(uri, piece))
    })
}
