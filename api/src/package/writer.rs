use std::io::{self, ErrorKind, Read, Write};

use super::{LONG_LENGTH, MAGIC, PackageFault};
use crate::Attributes;

/// Writes a package as a stream. It writes a few bytes at a time, so give it a buffered output.
#[derive(Debug)]
pub struct PackageWriter<W> {
    output: W,
}

impl<W: Write> PackageWriter<W> {
    /// Starts a package, or adds to one.
    pub fn new(output: W) -> Self {
        Self { output }
    }

    /// Appends one FlowFile, whose content is the first `size` bytes of `content`. It needs at
    /// least one attribute. After an error the output may end in part of a record.
    pub fn write_record(
        &mut self,
        attributes: &Attributes,
        size: u64,
        content: impl Read,
    ) -> io::Result<()> {
        let count = attributes.iter().count();
        if count == 0 {
            return Err(io::Error::new(ErrorKind::InvalidInput, PackageFault::NoAttributes));
        }
        self.output.write_all(MAGIC)?;
        self.write_length(count)?;
        for text in attributes.iter().flat_map(<[&str; 2]>::from) {
            self.write_length(text.len())?;
            self.output.write_all(text.as_bytes())?;
        }
        self.output.write_all(&size.to_be_bytes())?;
        match io::copy(&mut content.take(size), &mut self.output)? {
            copied if copied == size => Ok(()),
            copied => Err(io::Error::new(
                ErrorKind::UnexpectedEof,
                format!("the content ends after {copied} of its {size} bytes"),
            )),
        }
    }

    /// The output, not flushed.
    pub fn into_inner(self) -> W {
        self.output
    }

    fn write_length(&mut self, length: usize) -> io::Result<()> {
        if length < usize::from(LONG_LENGTH) {
            return self.output.write_all(&(length as u16).to_be_bytes());
        }
        // NiFi reads the four bytes as a signed number.
        let long = i32::try_from(length).map_err(|_| {
            io::Error::new(ErrorKind::InvalidInput, "a package cannot hold an attribute of 2 GB")
        })?;
        self.output.write_all(&LONG_LENGTH.to_be_bytes())?;
        self.output.write_all(&long.to_be_bytes())
    }
}
