//! Escapes for JSON, XML, HTML and CSV, with the results of Apache Commons Text, which NiFi uses.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use foldhash::HashMap;

use crate::cursor::Cursor;
use crate::error::Outcome;
use crate::limits::check_size;

/// Writes each character that `is_special` picks with `write`, and copies the rest.
fn escape(
    text: &str,
    is_special: impl Fn(char) -> bool,
    write: impl Fn(char, &mut String),
) -> Outcome<Cow<'_, str>> {
    let Some(first) = text.find(&is_special) else { return Ok(text.into()) };
    let mut out = String::with_capacity(text.len() + 16);
    out.push_str(&text[..first]);
    for character in text[first..].chars() {
        if is_special(character) {
            write(character, &mut out)
        } else {
            out.push(character)
        }
        check_size(out.len())?;
    }
    Ok(out.into())
}

/// Replaces what `read` recognises after each `mark`, and copies the rest.
fn unescape<'t>(
    text: &'t str,
    mark: &str,
    read: impl Fn(&mut Cursor<'t>) -> Option<char>,
) -> Cow<'t, str> {
    if !text.contains(mark) {
        return text.into();
    }
    let (mut cursor, mut out) = (Cursor::new(text), String::with_capacity(text.len()));
    while let Some(before) = cursor.take_until(mark) {
        out.push_str(before);
        let mut ahead = cursor;
        match read(&mut ahead) {
            Some(character) => (cursor, ()) = (ahead, out.push(character)),
            None => out.push_str(mark),
        }
    }
    (out + cursor.rest()).into()
}

const JSON_LETTERS: [(char, char); 5] =
    [('\u{8}', 'b'), ('\t', 't'), ('\n', 'n'), ('\u{c}', 'f'), ('\r', 'r')];

pub(crate) fn write_json_escape(character: char, out: &mut String) {
    if let Some((_, letter)) = JSON_LETTERS.iter().find(|known| known.0 == character) {
        out.extend(['\\', *letter]);
    } else if character.is_ascii_graphic() {
        out.extend(['\\', character]);
    } else {
        character
            .encode_utf16(&mut [0; 2])
            .iter()
            .for_each(|unit| _ = write!(out, "\\u{unit:04X}"));
    }
}

pub(crate) fn escape_json(text: &str) -> Outcome<Cow<'_, str>> {
    escape(text, |it| matches!(it, '"' | '\\' | '/' | ..' ' | '\u{7f}'..), write_json_escape)
}

/// Half of a surrogate pair becomes U+FFFD, and a malformed `\u` stays as it is.
pub(crate) fn unescape_json(text: &str) -> Cow<'_, str> {
    unescape(text, "\\", |cursor| match cursor.next()? {
        'u' => {
            let mut lone = *cursor;
            cursor.take_utf16_escape().or_else(|| {
                lone.take_hex(4)?;
                *cursor = lone;
                Some(char::REPLACEMENT_CHARACTER)
            })
        }
        '0'..='7' => {
            cursor.offset -= 1;
            cursor.take_octal().and_then(char::from_u32)
        }
        other => Some(JSON_LETTERS.iter().find(|known| known.1 == other).map_or(other, |it| it.0)),
    })
}

pub(crate) fn escape_csv(text: &str) -> Cow<'_, str> {
    if !text.contains([',', '"', '\r', '\n']) {
        return text.into();
    }
    format!("\"{}\"", text.replace('"', "\"\"")).into()
}

pub(crate) fn unescape_csv(text: &str) -> Cow<'_, str> {
    let inside = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inside.map_or(text.into(), |inside| inside.replace("\"\"", "\"").into())
}

/// The entities of one markup language.
pub(crate) struct Entities {
    names: HashMap<char, &'static str>,
    characters: HashMap<&'static str, char>,
}

const BASIC_NAMES: &str = "quot amp lt gt";
const LATIN_1_NAMES: &str = "nbsp iexcl cent pound curren yen brvbar sect uml copy ordf laquo not \
    shy reg macr deg plusmn sup2 sup3 acute micro para middot cedil sup1 ordm raquo frac14 frac12 \
    frac34 iquest Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml \
    Igrave Iacute Icirc Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave Uacute \
    Ucirc Uuml Yacute THORN szlig agrave aacute acirc atilde auml aring aelig ccedil egrave eacute \
    ecirc euml igrave iacute icirc iuml eth ntilde ograve oacute ocirc otilde ouml divide oslash \
    ugrave uacute ucirc uuml yacute thorn yuml";
const HTML_4_NAMES: &str = "OElig oelig Scaron scaron Yuml fnof circ tilde Alpha Beta Gamma Delta \
    Epsilon Zeta Eta Theta Iota Kappa Lambda Mu Nu Xi Omicron Pi Rho Sigma Tau Upsilon Phi Chi Psi \
    Omega alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho \
    sigmaf sigma tau upsilon phi chi psi omega thetasym upsih piv ensp emsp thinsp zwnj zwj lrm \
    rlm ndash mdash lsquo rsquo sbquo ldquo rdquo bdquo dagger Dagger bull hellip permil prime \
    Prime lsaquo rsaquo oline frasl euro image weierp real trade alefsym larr uarr rarr darr harr \
    crarr lArr uArr rArr dArr hArr forall part exist empty nabla isin notin ni prod sum minus \
    lowast radic prop infin ang and or cap cup int there4 sim cong asymp ne equiv le ge sub sup \
    nsub sube supe oplus otimes perp sdot lceil rceil lfloor rfloor lang rang loz spades clubs \
    hearts diams";

pub(crate) static XML: LazyLock<Entities> = LazyLock::new(|| Entities::of(&[BASIC_NAMES, "apos"]));
pub(crate) static HTML_3: LazyLock<Entities> =
    LazyLock::new(|| Entities::of(&[BASIC_NAMES, LATIN_1_NAMES]));
pub(crate) static HTML_4: LazyLock<Entities> =
    LazyLock::new(|| Entities::of(&[BASIC_NAMES, LATIN_1_NAMES, HTML_4_NAMES]));

impl Entities {
    /// Picks these names from HTML 5, which has ten times as many.
    fn of(lists: &[&'static str]) -> Self {
        let meaning = |name| match name {
            // HTML 5 gave these two to other characters.
            "lang" => Some('\u{2329}'),
            "rang" => Some('\u{232a}'),
            _ => html_escape::decode_html_entities(&format!("&{name};")).parse().ok(),
        };
        let names = lists.iter().flat_map(|list| list.split(' '));
        let characters: HashMap<_, _> =
            names.filter_map(|name| Some((name, meaning(name)?))).collect();
        Self { names: characters.iter().map(|(name, it)| (*it, *name)).collect(), characters }
    }

    fn has(&self, character: char) -> bool {
        !character.is_ascii_alphanumeric() && self.names.contains_key(&character)
    }

    fn write(&self, character: char, out: &mut String) {
        match self.names.get(&character) {
            Some(name) => out.extend(["&", name, ";"]),
            None => _ = write!(out, "&#{};", u32::from(character)),
        }
    }

    pub(crate) fn escape<'t>(&self, text: &'t str) -> Outcome<Cow<'t, str>> {
        escape(text, |it| self.has(it), |it, out| self.write(it, out))
    }

    pub(crate) fn unescape<'t>(&self, text: &'t str) -> Cow<'t, str> {
        unescape(text, "&", |cursor| {
            let is_number = cursor.eat("#");
            let radix = if is_number && cursor.eat_ignoring_case("x") { 16 } else { 10 };
            let name = cursor.take_while(|next| next.is_ascii_alphanumeric());
            let character = match is_number {
                true => char::from_u32(u32::from_str_radix(name, radix).ok()?),
                false => self.characters.get(name).copied(),
            };
            character.filter(|_| cursor.eat(";"))
        })
    }
}

/// Also drops the characters that XML 1.0 cannot hold.
pub(crate) fn escape_xml(text: &str) -> Outcome<Cow<'_, str>> {
    let is_illegal = |it| matches!(it, ..' ' | '\u{fffe}' | '\u{ffff}') && !"\t\n\r".contains(it);
    let is_discouraged = |it| matches!(it, '\u{7f}'..='\u{84}' | '\u{86}'..='\u{9f}');
    let write = |it, out: &mut String| {
        if !is_illegal(it) {
            XML.write(it, out);
        }
    };
    escape(text, |it| is_illegal(it) || is_discouraged(it) || XML.has(it), write)
}
