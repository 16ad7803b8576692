mod scanner;

use std::io::{BufRead, BufReader};

use serde::de::IgnoredAny;
use stoplog_api::PropertyKind::Text;
use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
};
use stoplog_expression::{Json, JsonPath};
use stoplog_kit::fragments::{Fragments, ORIGINAL};
use stoplog_kit::{
    Context, FAILURE, Route, Transform, bad_input, read_start, relationships, without_bom,
};

use self::scanner::Scanner;
use crate::document::{self, NULL, STRING_LENGTH};

const PATH: &str = "JsonPath Expression";
const SPLIT: &str = "split";
/// A larger document is streamed if its path allows.
const SMALL: u64 = 256 << 10;
/// The fewest fragments for a commit, streamed and not. The latter means parsing once more.
const LEAST_IN_A_COMMIT: (u64, u64) = (100, 20_000);

const PROPERTIES: &[Property] = &[
    Property::new(PATH, Text, "A JSON path in Jayway's dialect that gives an array.")
        .required()
        .checked(document::check_path),
    NULL,
    STRING_LENGTH,
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    SplitJson::describe(
        "org.apache.nifi.processors.standard.SplitJson",
        "Makes a FlowFile of each item of a JSON array: compact JSON with its numbers as they were \
         written, or text without its quotes. It gets `fragment.identifier`, `fragment.index` (from \
         0), `fragment.count` and `segment.original.filename`. The whole document is checked before \
         the first is sent, and many take several commits, as with SplitText.\n\n\
         With a path of only names and perhaps a last wildcard, such as `$`, `$.*` or \
         `$.data.rows[*]`, a document of any size is streamed, and each item may have 32 MB, \
         1,048,576 values and 256 levels. With any other path, the whole document has those limits.",
        PROPERTIES,
        |_| {
            relationships(&[
                (SPLIT, "The items."),
                (
                    ORIGINAL,
                    "The incoming FlowFile, after its last item, with `fragment.identifier` and `fragment.count`.",
                ),
                (
                    FAILURE,
                    "FlowFiles that are not JSON, are over a limit, or have no array at the path.",
                ),
            ])
        },
    )
}

struct SplitJson {
    path: JsonPath,
    null: &'static str,
}

type Stream = Scanner<Box<dyn BufRead + Send>>;

fn scan(
    session: &mut dyn ProcessSession,
    flowfile: &FlowFile,
    offset: u64,
) -> Result<Stream, ProcessError> {
    let offset = offset.min(flowfile.size());
    Ok(Scanner::new(session.read_range(flowfile, offset..flowfile.size())?, offset))
}

fn child(
    session: &mut dyn ProcessSession,
    parent: &FlowFile,
    text: &str,
) -> Result<FlowFile, ProcessError> {
    let mut child = session.create_child(parent)?;
    session.write(&mut child, text.as_bytes()).map(|()| child)
}

impl SplitJson {
    fn no_array(&self) -> ProcessError {
        bad_input(format!("there is no array at {}", self.path.as_str()))
    }

    fn in_memory(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
        resumed: Option<Fragments>,
    ) -> Result<Fragments, ProcessError> {
        let bytes = document::read(session, flowfile)?;
        let json = document::parse(&bytes)?;
        let found = self.path.select(&json).map_err(document::explain)?;
        let Some(Json::Array(items)) = found.as_deref() else { return Err(self.no_array()) };
        let mut fragments = resumed.unwrap_or_else(|| Fragments::begin(items.len() as u64, 0));
        while fragments.wants_more(session, LEAST_IN_A_COMMIT.1) {
            let item = items.get(fragments.done() as usize).ok_or_else(|| fragments.ran_out())?;
            let fragment = child(session, flowfile, &document::show(item, self.null))?;
            fragments.send(session, fragment, (0, &[]), SPLIT)?;
        }
        Ok(fragments)
    }

    /// Checks a streamed document, and counts its items.
    fn survey(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
        (names, wildcard): (&[&str], bool),
    ) -> Result<Fragments, ProcessError> {
        let first = read_start(session, flowfile, 3)?;
        let start = (first.len() - without_bom(&first).len()) as u64;
        let mut scanner = scan(session, flowfile, start)?;
        let (is_found, offset, mut count) = (scanner.enter(names, wildcard)?, scanner.offset, 0);
        while is_found && let Some(at) = scanner.item()? {
            if std::str::from_utf8(&scanner.text).is_err() {
                return Err(bad_input(format!(
                    "not valid JSON: item {count}, at byte {at}, is not UTF-8"
                )));
            }
            count += 1;
        }
        // In memory the last would count, and here the first.
        if is_found && let Some(name) = scanner.leave(names)? {
            return Err(bad_input(format!(
                "the name '{name}' occurs twice, before byte {}",
                scanner.offset
            )));
        }
        // The parser takes memory for each level, so the nesting has to be known first.
        scanner.finish()?;
        let input = BufReader::with_capacity(
            64 << 10,
            session.read_range(flowfile, start..flowfile.size())?,
        );
        serde_json::from_reader::<_, IgnoredAny>(input).map_err(|cause| match cause.is_io() {
            true => std::io::Error::from(cause).into(),
            false => bad_input(format!("not valid JSON: {cause}")),
        })?;
        if is_found { Ok(Fragments::begin(count, offset)) } else { Err(self.no_array()) }
    }

    fn stream(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
        fragments: &mut Fragments,
    ) -> Result<(), ProcessError> {
        let mut scanner = scan(session, flowfile, fragments.offset)?;
        while fragments.wants_more(session, LEAST_IN_A_COMMIT.0) {
            let start = scanner.item()?.ok_or_else(|| fragments.ran_out())?;
            let item = document::parse(&scanner.text).map_err(|_| fragments.ran_out())?;
            let fragment = match document::show(&item, self.null) {
                text if text.as_bytes() == scanner.text => {
                    session.clone_range(flowfile, start..start + text.len() as u64)?
                }
                text => child(session, flowfile, &text)?,
            };
            fragments.send(session, fragment, (0, &[]), SPLIT)?;
            fragments.offset = scanner.offset;
        }
        Ok(())
    }
}

impl Transform for SplitJson {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        Ok(Self { path: context.get(PATH)?, null: document::null_text(context) })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let resumed = Fragments::resume(session, flowfile)?;
        let Some((names, wildcard)) =
            (flowfile.size() > SMALL).then(|| self.path.plain_names()).flatten()
        else {
            return self.in_memory(session, flowfile, resumed)?.end(session, flowfile);
        };
        let mut fragments =
            resumed.map_or_else(|| self.survey(session, flowfile, (&names, wildcard)), Ok)?;
        self.stream(session, flowfile, &mut fragments)?;
        fragments.end(session, flowfile)
    }
}
