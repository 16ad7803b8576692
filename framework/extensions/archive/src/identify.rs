use stoplog_api::PropertyKind::Unsupported;
use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
    package,
};
use stoplog_kit::property::flag;
use stoplog_kit::{Context, Route, SUCCESS, Transform, read_start, relationships, without_bom};

use crate::UNKNOWN_TYPE;

const USES_NAME: &str = "Use Filename In Detection";
const NO_TIKA: &str = "the types are built in";
const EXAMINED: usize = 8 << 10;

const PROPERTIES: &[Property] = &[
    flag(USES_NAME, true, "Whether the extension of `filename` decides where the content shows only that it is text, or nothing.")
        .formerly(&["use-filename-in-detection"]),
    Property::new("Config Strategy", Unsupported(NO_TIKA), "Changes the known types.").default("Preset").formerly(&["config-strategy"]),
    Property::new("Custom MIME Configuration", Unsupported(NO_TIKA), "Further types, in Tika's format.")
        .formerly(&["config-file", "config-body"]),
];

/// A signature, a type and its extension.
const SIGNATURES: [(&[u8], &str, &str); 9] = [
    (b"NiFiFF3", package::MEDIA_TYPE, ""),
    (b"NiFiFF2", "application/flowfile-v2", ""),
    (b"Obj\x01", "application/avro-binary", "avro"),
    (b"PAR1\x15", "application/x-parquet", "parquet"),
    (b"\xff\x06\0\0sNaPpY", "application/x-snappy-framed", "sz"),
    (b"%PDF-", "application/pdf", "pdf"),
    (b"%!PS", "application/postscript", "ps"),
    (b"{\\rtf", "application/rtf", "rtf"),
    (b"<?xml", "application/xml", "xml"),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    IdentifyMimeType::describe(
        "org.apache.nifi.processors.standard.IdentifyMimeType",
        "Sets `mime.type` and `mime.extension` by the first 8 KB of the content, and for text in a \
         Unicode encoding `mime.charset`. It knows about a hundred signatures, far fewer than NiFi's \
         Tika. As there, JSON and CSV are `text/plain` unless the name says more.",
        PROPERTIES,
        |_| {
            relationships(&[(
                SUCCESS,
                "Every FlowFile. One that is not recognised has the type `application/octet-stream`.",
            )])
        },
    )
}

struct IdentifyMimeType {
    uses_name: bool,
}

/// `None` for what is not text, and empty for text in an unknown encoding.
fn charset(start: &[u8]) -> Option<&'static str> {
    let is_control =
        |byte: &u8| *byte < b' ' && !matches!(byte, b'\t' | b'\n' | b'\r' | 0x0c | 0x1b);
    match start {
        [0xff, 0xfe, ..] => Some("UTF-16LE"),
        [0xfe, 0xff, ..] => Some("UTF-16BE"),
        // Without an early exit, this is vectorised.
        _ if start.is_empty() || start.iter().fold(false, |seen, byte| seen | is_control(byte)) => {
            None
        }
        _ if std::str::from_utf8(start).is_err_and(|it| it.error_len().is_some()) => Some(""),
        _ => Some("UTF-8"),
    }
}

fn by_content(start: &[u8], is_text: bool) -> Option<(&'static str, &'static str)> {
    if let Some((_, name, extension)) =
        SIGNATURES.iter().find(|it| without_bom(start).starts_with(it.0))
    {
        return Some((name, extension));
    } else if is_text {
        // Some signatures are two letters, with which any text may begin.
        return infer::text::is_html(without_bom(start)).then_some(("text/html", "html"));
    }
    infer::get(start).map(|kind| (kind.mime_type(), kind.extension()))
}

/// Whether it has the signature of something that this crate can unpack or decompress.
pub(crate) fn is_archive(start: &[u8]) -> bool {
    use infer::archive::{is_bz2, is_gz, is_lz4, is_tar, is_xz, is_zip, is_zst};
    let is_packed = |it: &&(&[u8], &str, &str)| it.1 == package::MEDIA_TYPE || it.2 == "sz";
    [is_bz2, is_gz, is_lz4, is_tar, is_xz, is_zip, is_zst].iter().any(|is_it| is_it(start))
        || SIGNATURES.iter().filter(is_packed).any(|it| start.starts_with(it.0))
}

fn is_textual(name: &str) -> bool {
    name.starts_with("text/")
        || ["json", "xml", "javascript", "yaml", "sql", "x-sh"]
            .iter()
            .any(|end| name.ends_with(end))
}

impl Transform for IdentifyMimeType {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        Ok(Self { uses_name: context.get(USES_NAME)? })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let start = read_start(session, flowfile, EXAMINED)?;
        let charset = charset(&start);
        let by_name = || {
            let (_, extension) = flowfile
                .attribute(FlowFile::FILENAME)
                .filter(|_| self.uses_name)?
                .rsplit_once('.')?;
            let name = mime_guess::from_ext(extension).first_raw()?;
            let name = if name == "text/xml" { "application/xml" } else { name };
            (charset.is_none() || is_textual(name)).then_some((name, extension))
        };
        let otherwise =
            if charset.is_some() { ("text/plain", "txt") } else { (UNKNOWN_TYPE, "bin") };
        let (name, extension) =
            by_content(&start, charset.is_some()).or_else(by_name).unwrap_or(otherwise);
        let extension = if extension.is_empty() {
            String::new()
        } else {
            format!(".{}", extension.to_ascii_lowercase())
        };
        let charset = charset.filter(|it| !it.is_empty() && is_textual(name));
        let changes = [
            ("mime.charset", charset),
            ("mime.extension", Some(&extension)),
            (FlowFile::MIME_TYPE, Some(name)),
        ];
        session.change_attributes(flowfile, &changes).map(|()| Route::To(SUCCESS))
    }
}
