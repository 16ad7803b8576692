//! From a file's bytes to its text.

use std::io::{self, BufRead, BufReader, Read};

use flate2::read::MultiGzDecoder;
use stoplog_api::DataSize;

/// The size of the largest YAML file that is read, after any gzip is undone.
pub const MAX_FILE_SIZE: DataSize = DataSize::from_mb(16);
/// The same for JSON, in which NiFi takes about ten times the room.
pub const MAX_JSON_SIZE: DataSize = DataSize::from_mb(128);

const GZIP: &[u8] = &[0x1f, 0x8b];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The first version of Registry's storage has this, and a version number, before its XML.
const REGISTRY_XML: &[u8] = b"Flows\0\0\0\x01";

/// Why a file has no text to read, and what to do about it.
pub(crate) struct Refusal(pub String, pub Option<&'static str>);

impl From<io::Error> for Refusal {
    fn from(cause: io::Error) -> Self {
        Self(format!("cannot read the file: {cause}"), None)
    }
}

/// The text, with no byte order mark and `\n` at the end of each line.
pub(crate) fn read_text(input: impl Read) -> Result<String, Refusal> {
    let mut input = BufReader::new(input);
    let mut bytes = Vec::new();
    if input.fill_buf()?.starts_with(GZIP) {
        // Measured before it is kept, so that a small file cannot take much memory to refuse.
        let mut packed = Vec::new();
        input.take(MAX_JSON_SIZE.bytes()).read_to_end(&mut packed)?;
        let damaged = |cause| Refusal(format!("the gzip file is damaged: {cause}"), None);
        let mut unpacked = MultiGzDecoder::new(&packed[..]);
        let (head, limit) = read_head(&mut unpacked).map_err(damaged)?;
        let rest = io::copy(&mut unpacked.take(limit?.bytes()), &mut io::sink());
        check_size(head.len() as u64 + rest.map_err(damaged)?, &head, "unpacked, the file")?;
        MultiGzDecoder::new(&packed[..]).read_to_end(&mut bytes)?;
    } else {
        let limit;
        (bytes, limit) = read_head(&mut input)?;
        input.take(limit?.bytes()).read_to_end(&mut bytes)?;
        check_size(bytes.len() as u64, &bytes, "the file")?;
    }
    let text = String::from_utf8(bytes).map_err(|cause| {
        let valid = &cause.as_bytes()[..cause.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        Refusal(format!("line {line} is not UTF-8 text"), Some("save the file as UTF-8"))
    })?;
    Ok(with_plain_lines(text))
}

/// The start of a file, and the limit that follows from it.
fn read_head(input: impl Read) -> io::Result<(Vec<u8>, Result<DataSize, Refusal>)> {
    let mut head = Vec::new();
    input.take(4096).read_to_end(&mut head)?;
    let limit = refuse_xml(&head).map(|()| limit(&head));
    Ok((head, limit))
}

fn content(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).trim_ascii_start()
}

/// YAML may start with a bracket too, but not with a key in double quotes, as JSON must.
pub(crate) fn is_json(bytes: &[u8]) -> bool {
    match content(bytes) {
        [b'{' | b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [b'"' | b'{', ..]),
        _ => false,
    }
}

fn limit(head: &[u8]) -> DataSize {
    if is_json(head) { MAX_JSON_SIZE } else { MAX_FILE_SIZE }
}

fn check_size(size: u64, head: &[u8], what: &str) -> Result<(), Refusal> {
    match limit(head) {
        limit if size <= limit.bytes() => Ok(()),
        limit => Err(Refusal(format!("{what} is over the limit of {limit}"), None)),
    }
}

fn refuse_xml(head: &[u8]) -> Result<(), Refusal> {
    let holds = |tag: &str| head.windows(tag.len()).any(|window| window == tag.as_bytes());
    let (what, help) = if head.starts_with(REGISTRY_XML) {
        (
            "a snapshot in the XML of an early NiFi Registry",
            "import the flow into NiFi, right-click its group and choose Download flow definition",
        )
    } else if !content(head).starts_with(b"<") {
        return Ok(());
    } else if holds("<template") {
        (
            "a NiFi template, in XML",
            "add the template to a process group in NiFi 1.11 or a later 1.x, right-click the \
             group and choose Download flow definition",
        )
    } else if holds("<flowController") {
        (
            "NiFi's flow.xml",
            "use conf/flow.json.gz, which NiFi 1.16 and later keep, or right-click the canvas and \
             choose Download flow definition",
        )
    } else {
        ("XML or HTML", "in NiFi, right-click a process group and choose Download flow definition")
    };
    Err(Refusal(format!("this is {what}; flows are read as JSON or YAML"), Some(help)))
}

/// Neither change alters what YAML or JSON means.
fn with_plain_lines(mut text: String) -> String {
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text }
}
