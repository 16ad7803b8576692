use std::io::{self, BufRead, Read, Write};

use liblzma::stream::{CONCATENATED, LzmaOptions, Stream};
use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};
use stoplog_api::PropertyKind::Integer;
use stoplog_api::{
    FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, PropertyDescriptor as Property,
};
use stoplog_kit::property::{choice, flag, with_default};
use stoplog_kit::{
    Context, FAILURE, Route, SUCCESS, Transform, Watch, bad_input, copy, relationships,
};

use crate::guards::{Inflation, RATIO, SHARE, Unending};
use crate::gzip::Gzip;

const FORMAT: &str = "Compression Format";
const MODE: &str = "Mode";
const LEVEL: &str = "Compression Level";
const RENAMES: &str = "Update Filename";
const DECODER_MEMORY: u64 = 130 << 20;
const UNSUPPORTED_TYPES: [&str; 3] =
    ["application/x-snappy", "application/x-snappy-hadoop", "application/x-brotli"];

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Zlib,
    Bzip2,
    Xz,
    Lzma,
    Snappy,
    Lz4,
    Zstd,
}

struct Format {
    codec: Codec,
    name: &'static str,
    extension: &'static str,
    /// The first is the one that is set.
    types: &'static [&'static str],
}

const fn format(
    codec: Codec,
    name: &'static str,
    extension: &'static str,
    types: &'static [&'static str],
) -> Format {
    Format { codec, name, extension, types }
}

const FORMATS: [Format; 8] = [
    format(Codec::Gzip, "gzip", ".gz", &["application/gzip", "application/x-gzip"]),
    format(Codec::Zlib, "deflate", ".zlib", &["application/deflate", "application/x-deflate"]),
    format(Codec::Bzip2, "bzip2", ".bz2", &["application/x-bzip2", "application/bzip2"]),
    format(Codec::Xz, "xz-lzma2", ".xz", &["application/x-xz"]),
    format(Codec::Lzma, "lzma", ".lzma", &["application/x-lzma"]),
    format(Codec::Snappy, "snappy framed", ".sz", &["application/x-snappy-framed"]),
    format(Codec::Lz4, "lz4-framed", ".lz4", &["application/x-lz4-framed", "application/x-lz4"]),
    format(Codec::Zstd, "zstd", ".zst", &["application/zstd"]),
];

const PROPERTIES: &[Property] = &[
    choice(MODE, &["compress", "decompress"], "Which way."),
    choice(
        FORMAT,
        &[
            "use mime.type attribute",
            "gzip",
            "deflate",
            "bzip2",
            "xz-lzma2",
            "lzma",
            "snappy framed",
            "lz4-framed",
            "zstd",
        ],
        "By `mime.type`, content of any other type passes unchanged. NiFi's `snappy`, `snappy-hadoop` and `brotli` are not supported.",
    ),
    with_default(
        LEVEL,
        Integer(0, 9),
        "1",
        "For gzip, deflate, xz and zstd. xz takes 9 MB of memory at 1, 94 MB at 6 and 674 MB at 9.",
    ),
    flag(RENAMES, false, "Whether the format's extension is added to `filename`, or taken off."),
    RATIO,
];

pub(crate) fn descriptor() -> ProcessorDescriptor {
    CompressContent::describe(
        "org.apache.nifi.processors.standard.CompressContent",
        "Compresses or decompresses content of any size as a stream, and sets or removes \
         `mime.type`. Streams that follow one another are all decompressed. One that needs a window \
         of over 128 MB is refused. Unlike in NiFi, `deflate` is given the type `application/deflate`.",
        PROPERTIES,
        |_| {
            relationships(&[
                (SUCCESS, "FlowFiles with their new content."),
                (
                    FAILURE,
                    "FlowFiles that are damaged, cut short, over a limit or without a needed `mime.type`, unchanged.",
                ),
            ])
        },
    )
}

impl Codec {
    fn compress(
        self,
        (level, gzip): (u32, &Gzip),
        input: &mut dyn BufRead,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        fn through<E: Write, T>(
            input: &mut dyn BufRead,
            mut encoder: E,
            finish: impl FnOnce(E) -> io::Result<T>,
        ) -> io::Result<()> {
            copy(input, &mut encoder).and_then(|_| finish(encoder)).map(drop)
        }
        match self {
            Self::Gzip => gzip.compress(input, output),
            Self::Zlib => {
                let encoder =
                    flate2::write::ZlibEncoder::new(output, flate2::Compression::new(level));
                through(input, encoder, |it| it.finish())
            }
            Self::Bzip2 => through(
                input,
                bzip2::write::BzEncoder::new(output, bzip2::Compression::best()),
                |it| it.finish(),
            ),
            Self::Xz => {
                through(input, liblzma::write::XzEncoder::new(output, level), |it| it.finish())
            }
            Self::Lzma => {
                let stream = Stream::new_lzma_encoder(&LzmaOptions::new_preset(level)?)?;
                through(input, liblzma::write::XzEncoder::new_stream(output, stream), |it| {
                    it.finish()
                })
            }
            Self::Snappy => {
                through(input, snap::write::FrameEncoder::new(output), |mut it| it.flush())
            }
            Self::Lz4 => {
                let encoder =
                    FrameEncoder::with_frame_info(FrameInfo::new().content_checksum(true), output);
                through(input, encoder, |it| Ok(it.finish()?))
            }
            Self::Zstd => {
                // NiFi's levels cover twice the range.
                let mut encoder = zstd::Encoder::new(output, 2 * level.cast_signed())?;
                encoder.include_checksum(true)?;
                through(input, encoder, |it| it.finish())
            }
        }
    }

    fn decoder<'a>(self, input: &'a mut dyn BufRead) -> io::Result<Box<dyn Read + 'a>> {
        let xz = |stream, input| Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream));
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(input)),
            Self::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(input)),
            Self::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
            Self::Xz => xz(Stream::new_stream_decoder(DECODER_MEMORY, CONCATENATED)?, input),
            Self::Lzma => xz(Stream::new_lzma_decoder(DECODER_MEMORY)?, input),
            Self::Snappy => Box::new(snap::read::FrameDecoder::new(input)),
            Self::Lz4 => Box::new(FrameDecoder::new(Unending(input))),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        })
    }

    fn decompress(
        self,
        size: u64,
        input: &mut dyn BufRead,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let capacity = size.saturating_mul(8).clamp(4 << 10, 128 << 10) as usize;
        loop {
            copy(&mut io::BufReader::with_capacity(capacity, self.decoder(input)?), output)?;
            // A tape or a block device pads a file with zeros.
            while let zeros @ 1.. = input.fill_buf()?.iter().take_while(|byte| **byte == 0).count()
            {
                input.consume(zeros);
            }
            if input.fill_buf()?.is_empty() {
                return Ok(());
            }
        }
    }
}

struct CompressContent {
    /// `None` to go by the type.
    format: Option<&'static Format>,
    compresses: bool,
    level: u32,
    gzip: Gzip,
    renames: bool,
    ratio: u64,
}

fn format_of(flowfile: &FlowFile) -> Result<Option<&'static Format>, ProcessError> {
    match flowfile.attribute(FlowFile::MIME_TYPE) {
        None => Err(bad_input("there is no mime.type to tell the format")),
        Some(it) if UNSUPPORTED_TYPES.contains(&it) => {
            Err(bad_input(format!("the format {it} is not supported")))
        }
        Some(it) => Ok(FORMATS.iter().find(|format| format.types.contains(&it))),
    }
}

impl Transform for CompressContent {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        Ok(Self {
            format: FORMATS.iter().find(|format| context.is(FORMAT, format.name)),
            compresses: context.is(MODE, "compress"),
            level: context.get(LEVEL)?,
            gzip: Gzip::new(context.get(LEVEL)?),
            renames: context.get(RENAMES)?,
            ratio: context.get(RATIO.name)?,
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let format = self.format.map_or_else(|| format_of(flowfile), |format| Ok(Some(format)))?;
        let Some(Format { codec, name, extension, types }) = format else {
            return Ok(Route::To(SUCCESS));
        };
        let (watch, inflation) = (
            Watch::default(),
            Inflation::new(flowfile, if self.compresses { u64::MAX } else { self.ratio }),
        );
        let mut input = watch.over(session.read(flowfile)?);
        let mut output = watch.over(inflation.of(session.new_content()?));
        match self.compresses {
            true => watch.verdict(
                "it cannot be compressed",
                codec.compress((self.level, &self.gzip), &mut input, &mut output),
            )?,
            false => watch.verdict(
                &format!("not valid {name}"),
                codec.decompress(flowfile.size(), &mut input, &mut output),
            )?,
        }
        let is_nested = !self.compresses && output.1.is_archive();
        session.set_content(flowfile, output.1.1.finish()?)?;
        let share =
            is_nested.then(|| inflation.share(flowfile.size(), flowfile.size())).transpose()?;
        let filename =
            flowfile.attribute(FlowFile::FILENAME).filter(|_| self.renames).and_then(|name| {
                let (stem, end) = name
                    .split_at_checked(name.len().saturating_sub(extension.len()))
                    .unwrap_or_default();
                match self.compresses {
                    true => Some(format!("{name}{extension}")),
                    false => (end.eq_ignore_ascii_case(extension) && !stem.is_empty())
                        .then(|| stem.to_owned()),
                }
            });
        let changes = [
            (FlowFile::FILENAME, filename.as_deref()),
            (FlowFile::MIME_TYPE, self.compresses.then_some(types[0])),
            (SHARE, share.as_deref()),
        ];
        session
            .change_attributes(flowfile, &changes[usize::from(filename.is_none())..])
            .map(|()| Route::To(SUCCESS))
    }
}
