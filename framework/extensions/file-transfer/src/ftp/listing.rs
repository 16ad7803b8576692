//! The lines of a listing: MLSD's (RFC 3659), or those of LIST, which imitate `ls -l` or `dir`.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use stoplog_api::{Millis, now};
use stoplog_kit::digest;
use stoplog_kit::files::parse_mode;

use crate::remote::{Kind, Listed, Stat};

pub(super) type Parser = fn(&[u8]) -> Option<Listed<'_>>;

/// A time in UTC, in whole seconds.
pub(super) fn millis(time: DateTime) -> Millis {
    let time = Offset::UTC.to_timestamp(time);
    time.map_or(0, |time| time.as_second().max(0) as Millis * 1000)
}

/// `None` for the lines about the directory itself and its parent.
pub(super) fn parse_facts(line: &[u8]) -> Option<Listed<'_>> {
    let Some(space) = line.iter().position(|byte| *byte == b' ') else {
        return Some(Listed::Unreadable(line));
    };
    let (mut stat, facts) = (Stat::default(), String::from_utf8_lossy(&line[..space]));
    let (mut size, mut time) = (None, None);
    for (name, value) in facts.split(';').filter_map(|fact| fact.split_once('=')) {
        match (&*name.to_ascii_lowercase(), &*value.to_ascii_lowercase()) {
            ("type", "cdir" | "pdir") => return None,
            ("type", "file") => {}
            ("type", "dir") => stat.kind = Kind::Directory,
            ("type", kind) if kind.contains("link") => stat.kind = Kind::Link,
            ("type", _) => stat.kind = Kind::Other,
            ("size", value) => size = value.parse().ok(),
            ("modify", value) => {
                time = value.get(..14).and_then(|it| DateTime::strptime("%Y%m%d%H%M%S", it).ok());
            }
            ("unix.mode", value) => {
                stat.mode = u32::from_str_radix(value.trim_start_matches("0o"), 8).ok()
            }
            ("unix.owner" | "unix.uid", _) => stat.owner = Some(value.into()),
            ("unix.group" | "unix.gid", _) => stat.group = Some(value.into()),
            _ => {}
        }
    }
    let name = &line[space + 1..];
    Some(match size.zip(time) {
        Some((size, time)) => Listed::Exact(name, Stat { size, modified: millis(time), ..stat }),
        None => Listed::Rough(name, stat, digest((line, now()))),
    })
}

/// The first words of a line, each with the place where it ends.
fn words(line: &[u8]) -> Vec<(&str, usize)> {
    let mut end = 0;
    let all = line.split(|byte| *byte == b' ').map(|word| {
        end += word.len() + 1;
        (str::from_utf8(word).unwrap_or("?"), end - 1)
    });
    all.filter(|word| !word.0.is_empty()).take(12).collect()
}

fn is_number(word: &str) -> bool {
    word.parse::<u64>().is_ok()
}

fn parse_unix<'a>(line: &'a [u8], words: &[(&str, usize)]) -> Option<(&'a [u8], Stat)> {
    let mode = words.first()?.0;
    let kind = match mode.get(..1)? {
        "-" => Kind::File,
        "d" => Kind::Directory,
        "l" => Kind::Link,
        "b" | "c" | "p" | "s" => Kind::Other,
        _ => return None,
    };
    // The columns between the mode and the size differ between servers.
    let place = words.windows(4).position(|four| {
        let [size, month, day, time] = [0, 1, 2, 3].map(|place| four[place].0);
        let is_time = is_number(time) || time.contains(':');
        is_number(size) && !is_number(month) && day.len() <= 2 && is_number(day) && is_time
    })?;
    let mut name = line.get(words[place + 3].1 + 1..)?;
    if kind == Kind::Link {
        name = &name[..name.windows(4).position(|it| it == b" -> ").unwrap_or(name.len())];
    }
    let account =
        |column: usize| words.get(column).filter(|_| column < place).map(|word| word.0.into());
    let letters = mode.get(1..10)?.replace(['S', 'T'], "-").replace(['s', 't'], "x");
    let (size, mode) = (words[place].0.parse().ok()?, parse_mode(&letters).ok());
    Some((name, Stat { kind, size, modified: 0, mode, owner: account(2), group: account(3) }))
}

fn parse_windows<'a>(line: &'a [u8], words: &[(&str, usize)]) -> Option<(&'a [u8], Stat)> {
    let [(date, _), (time, _), (size, end), ..] = *words else { return None };
    let stat = match size {
        _ if !date.split('-').all(is_number) || !time.contains(':') => return None,
        "<DIR>" => Stat { kind: Kind::Directory, ..Stat::default() },
        _ => Stat { size: size.replace(',', "").parse().ok()?, ..Stat::default() },
    };
    Some((line[end..].trim_ascii_start(), stat))
}

/// The time in such a line is in an unknown zone, and loses its minutes after half a year.
pub(super) fn parse_columns(line: &[u8]) -> Option<Listed<'_>> {
    let words = words(line);
    match parse_unix(line, &words).or_else(|| parse_windows(line, &words)) {
        Some((name, stat)) => Some(Listed::Rough(name, stat, digest(line))),
        None if matches!(words[..], [("total", _), _]) => None,
        None => Some(Listed::Unreadable(line)),
    }
}

#[test]
fn the_formats_of_common_servers_are_read() {
    let show = |listed| match listed {
        Some(Listed::Exact(name, it) | Listed::Rough(name, it, _)) => {
            let (name, mode) = (name.escape_ascii(), it.mode.unwrap_or_default());
            let owner = it.owner.unwrap_or_default();
            format!("{:?} '{name}' {} {} {mode:o} {owner}", it.kind, it.size, it.modified)
        }
        Some(Listed::Unreadable(_)) => "unreadable".to_owned(),
        None => String::new(),
    };
    for (line, read) in [
        ("-rw-r-----+  1 ann  1001   12 Jan 04 20:05  a 1 b 2 3", "File ' a 1 b 2 3' 12 0 640 ann"),
        ("drwxr-sr-t 2 0 4096 Mar  1  2020 no group", "Directory 'no group' 4096 0 755 0"),
        ("lrwxrwxrwx 1 0 0 3 Mar 11 2020 a -> b", "Link 'a' 3 0 777 0"),
        ("01-04-27  08:05PM       <DIR>          in box", "Directory 'in box' 0 0 0 "),
        ("01-04-2027  20:05            1,024 a.csv", "File 'a.csv' 1024 0 0 "),
        ("total 8", ""),
        ("A.CSV;1 2/18 4-JAN-2027 20:05", "unreadable"),
    ] {
        assert_eq!(show(parse_columns(line.as_bytes())), read);
    }
    for (line, read) in [
        (
            "Type=file;Size=5;Modify=19700101000102.5;UNIX.mode=0644;UNIX.uid=7; a; b",
            "File 'a; b' 5 62000 644 7",
        ),
        ("type=OS.unix=slink:/x;size=2;modify=19700101000000; l", "Link 'l' 2 0 0 "),
        ("type=cdir; /in", ""),
    ] {
        assert_eq!(show(parse_facts(line.as_bytes())), read);
    }
}
