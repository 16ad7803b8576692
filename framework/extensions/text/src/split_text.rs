use std::io::{self, BufRead, Read, Write};

use stoplog_api::PropertyKind::{DataSize, Text};
use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
};
use stoplog_kit::fragments::{Fragments, ORIGINAL};
use stoplog_kit::property::{COUNT_OR_ZERO, flag, with_default};
use stoplog_kit::{
    Context, FAILURE, Line, Lines, Route, Transform, bad_input, copy, relationships, without_bom,
};

use crate::decoded::refuse_utf16;

const LINES: &str = "Line Split Count";
const SIZE: &str = "Maximum Fragment Size";
const HEADER_LINES: &str = "Header Line Count";
const MARKER: &str = "Header Line Marker Characters";
const TRIMS: &str = "Remove Trailing Newlines";
const SPLITS: &str = "splits";
const LARGEST_HEADER: usize = 1 << 20;
/// How many fragments are remembered from counting them, so as not to look for them again.
const REMEMBERED: usize = 4096;
const LEAST_IN_A_COMMIT: u64 = 100;

const PROPERTIES: &[Property] = &[
    Property::new(
        LINES,
        COUNT_OR_ZERO,
        "The most lines in a fragment, beside the header. With 0, only the size counts.",
    )
    .required(),
    Property::new(
        SIZE,
        DataSize,
        "The most bytes in a fragment, with the header. A longer line gets a fragment of its own.",
    )
    .checked_with(|all, name| all.require_when(name, LINES, "0")),
    with_default(
        HEADER_LINES,
        COUNT_OR_ZERO,
        "0",
        "How many lines at the start are repeated in each fragment. They may have 1 MB.",
    ),
    Property::new(
        MARKER,
        Text,
        "Without that count, the lines at the start that begin with this are the header.",
    ),
    flag(
        TRIMS,
        true,
        "Whether line endings and empty lines are left off the end of a fragment, which is dropped if nothing remains.",
    ),
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    SplitText::describe(
        "org.apache.nifi.processors.standard.SplitText",
        "Splits text at line endings. A fragment gets `fragment.identifier`, `fragment.index` (from \
         1), `fragment.count`, `fragment.size`, `segment.original.filename` and `text.line.count`, \
         which leaves out empty lines. Without a header, fragments share the original's content \
         and nothing is copied.\n\n\
         The content, its lines and the number of fragments may be of any size. Many fragments take \
         several commits, between which the original keeps its place in the queue and back pressure \
         applies. A crash neither loses nor repeats one.",
        PROPERTIES,
        |_| {
            relationships(&[
                (SPLITS, "The fragments."),
                (
                    ORIGINAL,
                    "The incoming FlowFile, after its last fragment, with `fragment.identifier` and `fragment.count`.",
                ),
                (FAILURE, "FlowFiles whose header is incomplete or too large."),
            ])
        },
    )
}

struct SplitText {
    lines: u64,
    size: u64,
    header_lines: u64,
    marker: Option<String>,
    trims: bool,
}

#[derive(Default)]
struct Header {
    bytes: Vec<u8>,
    /// The length of its last line's ending.
    ending: usize,
}

#[derive(Clone, Copy)]
struct Piece {
    start: u64,
    /// Where the fragment ends, which may be before `next`.
    end: u64,
    next: u64,
    lines: u64,
}

struct Pieces<'a> {
    settings: &'a SplitText,
    lines: Lines<Box<dyn BufRead + Send>>,
    /// The line that did not fit the last piece.
    left_over: Option<Line>,
    offset: u64,
    header: u64,
}

impl Pieces<'_> {
    fn next(&mut self) -> io::Result<Option<Piece>> {
        loop {
            let (start, mut count) = (self.offset, 0);
            let mut piece = Piece { start, end: start, next: start, lines: 0 };
            while count < self.settings.lines {
                let Some(line) =
                    self.left_over.take().map_or_else(|| self.lines.read(0), |it| Ok(Some(it)))?
                else {
                    break;
                };
                if count > 0 && self.header + piece.next - start + line.length > self.settings.size
                {
                    self.left_over = Some(line);
                    break;
                }
                (count, piece.next) = (count + 1, piece.next + line.length);
                piece.lines += u64::from(line.length > line.ending);
                if !self.settings.trims {
                    piece.end = piece.next;
                } else if line.length > line.ending {
                    piece.end = piece.next - line.ending;
                }
            }
            self.offset = piece.next;
            if count == 0 || piece.end > start || self.header > 0 {
                return Ok((count > 0).then_some(piece));
            }
        }
    }
}

impl SplitText {
    fn header(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
    ) -> Result<Header, ProcessError> {
        let (mut header, mut count) = (Header::default(), 0);
        if self.header_lines == 0 && self.marker.is_none() {
            return Ok(header);
        }
        let mut lines = Lines::new(session.read(flowfile)?);
        refuse_utf16(lines.rest().fill_buf()?)?;
        while let Some(line) = lines.read(LARGEST_HEADER)? {
            let text = if count == 0 { without_bom(lines.kept()) } else { lines.kept() };
            if self.marker.as_ref().is_some_and(|marker| !text.starts_with(marker.as_bytes())) {
                break;
            }
            if header.bytes.len() as u64 + line.length > self.size.min(LARGEST_HEADER as u64) {
                return Err(bad_input(format!("the header is over 1 MB or the '{SIZE}'")));
            }
            header.bytes.extend_from_slice(lines.kept());
            (header.ending, count) = (line.ending as usize, count + 1);
            if count == self.header_lines {
                break;
            }
        }
        if (1..self.header_lines).contains(&count) {
            return Err(bad_input(format!(
                "the header is to have {} lines, but there are only {count}",
                self.header_lines
            )));
        }
        Ok(header)
    }

    fn pieces(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
        header: u64,
        offset: u64,
    ) -> Result<Pieces<'_>, ProcessError> {
        let mut lines =
            Lines::new(session.read_range(flowfile, offset.min(flowfile.size())..flowfile.size())?);
        if offset == 0 {
            refuse_utf16(lines.rest().fill_buf()?)?;
        }
        Ok(Pieces { settings: self, lines, left_over: None, offset, header })
    }

    /// Counts the fragments, and returns the first of them.
    fn count(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &FlowFile,
        header: u64,
    ) -> Result<(Fragments, Vec<Piece>), ProcessError> {
        let (mut pieces, mut first, mut count) =
            (self.pieces(session, flowfile, header, header)?, Vec::new(), 0);
        while let Some(piece) = pieces.next()? {
            count += 1;
            first.extend(Some(piece).filter(|_| first.len() < REMEMBERED));
        }
        if count == 0 && header > 0 {
            (count, first) =
                (1, vec![Piece { start: header, end: header, next: header, lines: 0 }]);
        }
        Ok((Fragments::begin(count, header), first))
    }
}

impl Transform for SplitText {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let (size, header_lines) = (context.bytes(SIZE)?, context.get(HEADER_LINES)?);
        let lines = match context.get(LINES)? {
            0 => u64::MAX,
            lines => lines,
        };
        let marker =
            context.optional::<String>(MARKER)?.filter(|it| header_lines == 0 && !it.is_empty());
        Ok(Self {
            lines,
            size: size.unwrap_or(u64::MAX),
            header_lines,
            marker,
            trims: context.get(TRIMS)?,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let resumed = Fragments::resume(session, flowfile)?;
        let header = self.header(session, flowfile)?;
        let (header_size, size) = (header.bytes.len() as u64, flowfile.size());
        let (mut fragments, first) = match resumed {
            Some(fragments) => (fragments, Vec::new()),
            None => self.count(session, flowfile, header_size)?,
        };
        let (mut first, mut later) = (first.into_iter(), None);
        // With a header every byte after it is in some piece, so one reader serves them all.
        let mut body = session.read_range(
            flowfile,
            if header_size > 0 { fragments.offset.min(size) } else { size }..size,
        )?;
        while fragments.wants_more(session, LEAST_IN_A_COMMIT) {
            let piece = match (first.next(), &mut later) {
                (Some(piece), _) => Some(piece),
                (None, Some(later)) => Pieces::next(later)?,
                (None, None) => later
                    .insert(self.pieces(session, flowfile, header_size, fragments.offset)?)
                    .next()?,
            };
            let Piece { start, end, next, lines } = piece.ok_or_else(|| fragments.ran_out())?;
            let fragment = if header_size == 0 {
                session.clone_range(flowfile, start..end)?
            } else {
                let mut writer = session.new_content()?;
                writer.write_all(
                    &header.bytes
                        [..header.bytes.len() - if start == end { header.ending } else { 0 }],
                )?;
                copy(&mut body.by_ref().take(end - start), &mut writer)?;
                copy(&mut body.by_ref().take(next - end), &mut io::sink())?;
                let mut child = session.create_child(flowfile)?;
                session.set_content(&mut child, writer.finish()?).map(|()| child)?
            };
            let (bytes, lines) = (fragment.size().to_string(), lines.to_string());
            let measures = [("fragment.size", Some(&*bytes)), ("text.line.count", Some(&*lines))];
            fragments.send(session, fragment, (1, &measures), SPLITS)?;
            fragments.offset = next;
        }
        fragments.end(session, flowfile)
    }
}
