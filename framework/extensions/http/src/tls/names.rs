//! Whom a certificate names, spelt as NiFi does.

use std::net::IpAddr;

use rustls::pki_types::CertificateDer;
use x509_parser::objects::{oid_registry, oid2abbrev};
use x509_parser::prelude::{
    AttributeTypeAndValue, FromDer, GeneralName, X509Certificate, X509Name,
};

pub(crate) struct Names {
    pub(crate) subject: String,
    pub(crate) issuer: String,
    /// Each with the name of its kind.
    pub(crate) alternatives: Vec<(&'static str, String)>,
}

fn attribute(part: &AttributeTypeAndValue<'_>) -> String {
    let key = match oid2abbrev(part.attr_type(), oid_registry()) {
        Ok(key @ ("CN" | "L" | "ST" | "O" | "OU" | "C")) => key.to_owned(),
        _ => format!("OID.{}", part.attr_type()),
    };
    match part.as_str() {
        // In quotes, so that no value can pass for several.
        Ok(text) if text.contains([',', '+', '=', '"', '\\', '<', '>', '#', ';', '\n']) => {
            format!("{key}=\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
        Ok(text) => format!("{key}={text}"),
        Err(_) => format!("{key}=#{}", hex::encode(part.as_slice())),
    }
}

/// As RFC 1779 has it, most specific part first.
fn spell(name: &X509Name<'_>, separator: &str) -> String {
    let mut parts: Vec<_> = name
        .iter()
        .map(|part| part.iter().map(attribute).collect::<Vec<_>>().join(" + "))
        .collect();
    parts.reverse();
    parts.join(separator)
}

fn alternative(name: &GeneralName<'_>) -> Option<(&'static str, String)> {
    Some(match name {
        GeneralName::DNSName(name) => ("dNSName", (*name).to_owned()),
        GeneralName::RFC822Name(name) => ("rfc822Name", (*name).to_owned()),
        GeneralName::URI(name) => ("uniformResourceIdentifier", (*name).to_owned()),
        GeneralName::IPAddress(bytes) => {
            let long = || <[u8; 16]>::try_from(*bytes).map(IpAddr::from);
            (
                "iPAddress",
                <[u8; 4]>::try_from(*bytes).map(IpAddr::from).or_else(|_| long()).ok()?.to_string(),
            )
        }
        _ => return None,
    })
}

impl Names {
    /// Those of the certificate that a peer has shown.
    pub(crate) fn of(chain: Option<&[CertificateDer<'_>]>, separator: &str) -> Option<Self> {
        let (_, certificate) = X509Certificate::from_der(chain?.first()?).ok()?;
        let extension = certificate.subject_alternative_name().ok().flatten();
        let alternatives = extension.iter().flat_map(|it| &it.value.general_names);
        Some(Self {
            subject: spell(certificate.subject(), separator),
            issuer: spell(certificate.issuer(), separator),
            alternatives: alternatives.filter_map(alternative).collect(),
        })
    }
}
