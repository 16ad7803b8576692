//! The content that the processors are given.

use std::io::{self, BufWriter, Write};

use fastrand::Rng;

#[derive(Clone, Copy)]
pub enum Input {
    /// Rows of CSV.
    Lines,
    /// Those after a header.
    Table,
    /// `{"rows":[…]}`.
    Json,
    /// A tar of files of lines.
    Tar,
}

/// Rows repeat after about 4 MB, which is beyond what deflate remembers.
const STOCK: usize = 40_000;
const LARGEST_ENTRY: u64 = 1 << 20;

impl Input {
    /// Writes a little more than `size` bytes.
    pub fn write(self, size: u64, output: impl Write) -> io::Result<()> {
        let (mut random, mut output) =
            (Rng::with_seed(1), BufWriter::with_capacity(256 << 10, output));
        let mut row = |id| {
            let (name, level) = (crate::data::alphanumerics(&mut random, 12), random.u32(..10_000));
            let (state, note) =
                (["open", "shut"][id % 2], "the level is within the band for the season");
            match self {
                Self::Json => format!(
                    r#"{{"id":{id},"name":"{name}","level":{level}.5,"state":"{state}","note":"{note}"}},"#
                ),
                _ => format!("{id},{name},{level}.5,{state},2026-01-31T23:59:00+0100,{note}\n"),
            }
        };
        let stock: Vec<_> = (0..STOCK.min(size as usize / 64)).map(&mut row).collect();
        let rows = |size: u64, output: &mut dyn Write| {
            let mut written = 0;
            let is_wanted = |row: &&String| {
                written += row.len() as u64;
                written - (row.len() as u64) < size
            };
            stock
                .iter()
                .cycle()
                .take_while(is_wanted)
                .try_for_each(|row| output.write_all(row.as_bytes()))
        };
        match self {
            Self::Lines => rows(size, &mut output)?,
            Self::Table => {
                output.write_all(b"id,name,level,state,time,note\n")?;
                rows(size, &mut output)?;
            }
            Self::Json => {
                output.write_all(br#"{"rows":["#)?;
                rows(size, &mut output)?;
                output.write_all(b"{}]}")?;
            }
            Self::Tar => {
                let (mut builder, mut entry) = (tar::Builder::new(&mut output), Vec::new());
                rows(size.min(LARGEST_ENTRY), &mut entry)?;
                for number in 0..size.div_ceil(LARGEST_ENTRY) {
                    let mut header = tar::Header::new_gnu();
                    header.set_size(entry.len() as u64);
                    builder.append_data(&mut header, format!("{number}.csv"), &entry[..])?;
                }
                builder.finish()?;
            }
        }
        output.flush()
    }
}
