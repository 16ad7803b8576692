//! Writing the members of a bin one after another.

use std::io::{self, Write};

use jiff::Timestamp;
use stoplog_api::package::PackageWriter;
use stoplog_api::{FlowFile, ProcessError, ProcessSession};
use stoplog_kit::{Value, Watch, copy};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

/// From here on an entry may need ZIP64, as deflating can add a little.
const LARGE_ENTRY: u64 = 0xF000_0000;

pub(super) struct Members<'a> {
    pub(super) session: &'a mut dyn ProcessSession,
    pub(super) flowfiles: &'a [FlowFile],
    /// In an archive, the name of each.
    pub(super) names: Vec<String>,
}

impl Members<'_> {
    pub(super) fn concatenate(
        self,
        [header, demarcator, footer]: &[Vec<u8>; 3],
        output: &mut impl Write,
    ) -> Result<(), ProcessError> {
        for (place, flowfile) in self.flowfiles.iter().enumerate() {
            output.write_all(if place == 0 { header } else { demarcator })?;
            copy(&mut self.session.read(flowfile)?, output)?;
        }
        Ok(output.write_all(footer)?)
    }

    pub(super) fn package(self, output: &mut impl Write) -> Result<(), ProcessError> {
        let mut writer = PackageWriter::new(output);
        for flowfile in self.flowfiles {
            writer.write_record(
                &flowfile.attributes,
                flowfile.size(),
                self.session.read(flowfile)?,
            )?;
        }
        Ok(())
    }

    pub(super) fn tar(
        self,
        modified: Option<&Value>,
        output: &mut impl Write,
    ) -> Result<(), ProcessError> {
        let watch = Watch::default();
        let mut builder = tar::Builder::new(watch.over(output));
        for (flowfile, name) in self.flowfiles.iter().zip(&self.names) {
            let time = modified
                .map(|it| it.evaluate(Some(flowfile)))
                .transpose()?
                .and_then(|text| text.parse().ok());
            let mode = flowfile
                .attribute("tar.permissions")
                .and_then(|text| u32::from_str_radix(text, 8).ok());
            let mut header = tar::Header::new_gnu();
            header.set_size(flowfile.size());
            header.set_mode(mode.map_or(0o644, |mode| mode & 0o777));
            header
                .set_mtime(time.unwrap_or_else(Timestamp::now).as_second().try_into().unwrap_or(0));
            header.set_uid(0);
            header.set_gid(0);
            let appended =
                builder.append_data(&mut header, name, watch.over(self.session.read(flowfile)?));
            watch.verdict("the tar cannot be written", appended)?;
        }
        watch.verdict("the tar cannot be written", builder.finish())
    }

    pub(super) fn zip(self, level: i64, output: &mut impl Write) -> Result<(), ProcessError> {
        let (watch, now) = (Watch::default(), jiff::ZonedDateTime::now());
        let [month, day, hour, minute, second] =
            [now.month(), now.day(), now.hour(), now.minute(), now.second()].map(i8::cast_unsigned);
        let time = DateTime::from_date_and_time(
            now.year().cast_unsigned(),
            month,
            day,
            hour,
            minute,
            second,
        );
        // A stored entry whose size follows it cannot be read as a stream, so even level 0 deflates.
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        let options = options
            .compression_level(Some(level.max(1)))
            .last_modified_time(time.unwrap_or_default());
        let mut writer = ZipWriter::new_stream(Forgiving(watch.over(output), false));
        for (flowfile, name) in self.flowfiles.iter().zip(&self.names) {
            let started =
                writer.start_file(name, options.large_file(flowfile.size() >= LARGE_ENTRY));
            let mut input = watch.over(self.session.read(flowfile)?);
            let written =
                started.map_err(io::Error::from).and_then(|()| copy(&mut input, &mut writer));
            watch.verdict("the zip cannot be written", written)?;
        }
        watch.verdict(
            "the zip cannot be written",
            writer.finish().map(drop).map_err(io::Error::from),
        )
    }
}

/// Reports only the first failure. A `ZipWriter` that is dropped writes on, and prints any error.
struct Forgiving<W>(W, bool);

impl<W: Write> Write for Forgiving<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.1 { Ok(bytes.len()) } else { self.0.write(bytes).inspect_err(|_| self.1 = true) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
