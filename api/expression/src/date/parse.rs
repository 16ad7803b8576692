//! Reads the fields of a date by a pattern, as leniently as NiFi has Java do.

use jiff::tz::Offset;

use super::pattern::{Digits, Field, Item, Numeral};
use super::resolve::Fields;
use super::zone::{ABBREVIATIONS, take_offset};
use super::{DateError, Zone};
use crate::cursor::Cursor;
use crate::error::position;

const MOST_DIGITS: usize = 18;
const LONGEST_ZONE_NAME: usize = 40;

pub(super) fn read(items: &[Item], text: &str, zone: &Zone) -> Result<Fields, DateError> {
    let mut reader = Reader { cursor: Cursor::new(text), fields: Fields::default(), zone };
    if reader.items(items).is_none() || !reader.cursor.rest().is_empty() {
        return Err(DateError::Mismatch { position: position(text, reader.cursor.offset) });
    }
    Ok(reader.fields)
}

#[derive(Clone)]
struct Reader<'t> {
    cursor: Cursor<'t>,
    fields: Fields,
    zone: &'t Zone,
}

impl Reader<'_> {
    fn items(&mut self, items: &[Item]) -> Option<()> {
        let mut follows_number = false;
        for (index, item) in items.iter().enumerate() {
            if let Item::Number(numeral) = item {
                // In a run such as yyyyMMdd, a field leaves enough digits for those after it.
                let reserved = items[index + 1..].iter().map_while(|item| match item {
                    Item::Number(next) if next.digits != Digits::Growing => Some(next.width),
                    _ => None,
                });
                self.number(*numeral, reserved.sum(), follows_number)?;
            } else {
                self.item(item)?;
            }
            follows_number = matches!(item, Item::Number(_));
        }
        Some(())
    }

    fn item(&mut self, item: &Item) -> Option<()> {
        match item {
            Item::Literal(text) => self.cursor.eat_ignoring_case(text).then_some(())?,
            Item::Number(numeral) => self.number(*numeral, 0, false)?,
            Item::Name { field, .. } => self.name(*field)?,
            Item::Offset { zero, .. } => {
                let is_zero = !zero.is_empty() && self.cursor.eat_ignoring_case(zero);
                let offset = if is_zero { Offset::UTC } else { take_offset(&mut self.cursor)? };
                self.fields.offset = Some(offset);
            }
            Item::GmtOffset { .. } => {
                self.cursor.eat_ignoring_case("GMT").then_some(())?;
                self.fields.offset = take_offset(&mut self.cursor).or(Some(Offset::UTC));
            }
            Item::ZoneName { .. } | Item::ZoneId => self.fields.zone = Some(self.zone()?),
            Item::Optional(items) => {
                let mut attempt = self.clone();
                if attempt.items(items).is_some() {
                    *self = attempt;
                }
            }
            Item::Padded(_, item) => {
                self.cursor.take_while(|next| next == ' ');
                self.item(item)?;
            }
        }
        Some(())
    }

    fn number(&mut self, numeral: Numeral, reserved: usize, follows_number: bool) -> Option<()> {
        let Numeral { field, width, digits } = numeral;
        let is_negative = field == Field::Year && !follows_number && self.cursor.eat("-");
        let available = self.cursor.rest().bytes().take_while(u8::is_ascii_digit).take(64).count();
        let lengths = match digits {
            Digits::ShortYear if !follows_number => {
                1..=available.saturating_sub(reserved).clamp(1, 9)
            }
            Digits::Growing => 1..=available.saturating_sub(reserved).clamp(1, MOST_DIGITS),
            _ if follows_number || reserved > 0 => width..=width,
            Digits::Fraction if available == 0 => return Some(()),
            _ => 1..=9,
        };
        let text = self.cursor.take_digits(lengths)?;
        let number: i64 = text.parse().ok()?;
        self.fields.set(
            field,
            match digits {
                _ if is_negative => -number,
                Digits::ShortYear if text.len() == 2 => 2000 + number,
                Digits::Fraction => number * 10_i64.pow(9 - text.len() as u32),
                _ => number,
            },
        )
    }

    /// Takes a full name, a short one, an initial or a number, whichever the pattern asked for.
    fn name(&mut self, field: Field) -> Option<()> {
        let (first, names) = field.names();
        let forms: [fn(&[&'static str; 2]) -> &'static str; 3] =
            [|name| name[1], |name| name[0], |name| &name[1][..1]];
        let index = forms.into_iter().find_map(|form| {
            names.iter().rposition(|name| self.cursor.eat_ignoring_case(form(name)))
        });
        match index {
            Some(index) => self.fields.set(field, first + index as i64),
            None if field == Field::Weekday => None,
            None => self.number(Numeral { field, width: 1, digits: Digits::Growing }, 0, false),
        }
    }

    fn zone(&mut self) -> Option<Zone> {
        if let Some(fixed) = Zone::take_fixed(&mut self.cursor) {
            return Some(fixed);
        }
        if let Some(known) = ABBREVIATIONS.iter().find(|it| self.cursor.eat_ignoring_case(it.1)) {
            return known.2.parse().ok();
        }
        let rest = self.cursor.rest();
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
        let longest = rest.bytes().take(LONGEST_ZONE_NAME).take_while(is_in_name).count();
        let is_end =
            |&end: &usize| !rest[end..].starts_with(|next: char| next.is_ascii_alphabetic());
        let (length, zone) = (1..=longest).rev().filter(is_end).find_map(|length| {
            let name = &rest[..length];
            let known = ABBREVIATIONS.iter().find(|known| known.0.eq_ignore_ascii_case(name));
            // An abbreviation such as IST has several meanings; the local one comes first.
            let is_local = !matches!(known, Some(("UTC" | "GMT", ..))) && self.zone.is_called(name);
            let zone = if is_local {
                self.zone.clone()
            } else {
                known.map_or(name, |it| it.2).parse().ok()?
            };
            Some((length, zone))
        })?;
        self.cursor.take(length);
        Some(zone)
    }
}
