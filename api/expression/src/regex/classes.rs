//! Java's flags and named character classes, each written as a set that may stand in a class.

pub(super) const ASCII_WORD: &str = "[0-9A-Za-z_]";
const CASED: &str = r"[\p{Lowercase}\p{Uppercase}\p{Lt}]";

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub(super) ignore_case: bool,
    pub(super) unicode_case: bool,
    pub(super) unicode_classes: bool,
    pub(super) unix_lines: bool,
    pub(super) multiline: bool,
    pub(super) dot_all: bool,
    pub(super) comments: bool,
}

impl Flags {
    /// Applies letters such as `im-s`.
    pub(super) fn change(&mut self, letters: &str) {
        let mut on = true;
        for letter in letters.chars() {
            match letter {
                'i' => self.ignore_case = on,
                'u' => self.unicode_case = on,
                'U' => (self.unicode_classes, self.unicode_case) = (on, on),
                'd' => self.unix_lines = on,
                'm' => self.multiline = on,
                's' => self.dot_all = on,
                'x' => self.comments = on,
                _ => on = false,
            }
        }
    }

    pub(super) fn folds_ascii(self) -> bool {
        self.ignore_case && !self.unicode_case
    }

    pub(super) fn folds_unicode(self) -> bool {
        self.ignore_case && self.unicode_case
    }
}

/// The set for `\d` and its like.
pub(super) fn shorthand(letter: char, flags: Flags) -> Option<&'static str> {
    Some(match (letter, flags.unicode_classes) {
        ('d', false) => "[0-9]",
        ('d', true) => r"\d",
        ('s', false) => r"[\x{20}\t-\r]",
        ('s', true) => r"\s",
        ('w', false) => ASCII_WORD,
        ('w', true) => r"\w",
        ('h', _) => r"[\t\x{180E}\p{Zs}]",
        ('v', _) => r"[\n-\r\x{85}\x{2028}\x{2029}]",
        _ => return None,
    })
}

/// POSIX names, with their ASCII and their Unicode meaning.
const POSIX: [(&str, &str, &str); 13] = [
    ("Lower", "[a-z]", r"\p{Lowercase}"),
    ("Upper", "[A-Z]", r"\p{Uppercase}"),
    ("ASCII", r"[\x{0}-\x{7F}]", r"[\x{0}-\x{7F}]"),
    ("Alpha", "[A-Za-z]", r"\p{Alphabetic}"),
    ("Digit", "[0-9]", r"\p{Nd}"),
    ("Alnum", "[0-9A-Za-z]", r"[\p{Alphabetic}\p{Nd}]"),
    ("Punct", r"[\x{21}-\x{2F}\x{3A}-\x{40}\x{5B}-\x{60}\x{7B}-\x{7E}]", r"\p{P}"),
    ("Graph", r"[\x{21}-\x{7E}]", r"[^\p{White_Space}\p{Cc}\p{Cn}]"),
    ("Print", r"[\x{20}-\x{7E}]", r"[^\p{Zl}\p{Zp}\p{Cc}\p{Cn}]"),
    ("Blank", r"[\x{20}\t]", r"[\p{Zs}\t]"),
    ("Cntrl", r"[\x{0}-\x{1F}\x{7F}]", r"\p{Cc}"),
    ("XDigit", "[0-9A-Fa-f]", r"[\p{Nd}\p{Hex_Digit}]"),
    ("Space", r"[\x{20}\t-\r]", r"\p{White_Space}"),
];

const OTHERS: [(&str, &str); 19] = [
    ("all", r"[\x{0}-\x{10FFFF}]"),
    ("L1", r"[\x{0}-\x{FF}]"),
    ("LD", r"[\p{L}\p{Nd}]"),
    ("javaAlphabetic", r"\p{Alphabetic}"),
    ("javaDefined", r"\P{Cn}"),
    ("javaDigit", r"\p{Nd}"),
    ("javaIdeographic", r"\p{Ideographic}"),
    ("javaISOControl", r"\p{Cc}"),
    (
        "javaJavaIdentifierPart",
        r"[\p{L}\p{Nl}\p{Sc}\p{Pc}\p{Nd}\p{Mc}\p{Mn}\p{Cf}\x{0}-\x{8}\x{E}-\x{1B}\x{7F}-\x{9F}]",
    ),
    ("javaJavaIdentifierStart", r"[\p{L}\p{Nl}\p{Sc}\p{Pc}]"),
    ("javaLetter", r"\p{L}"),
    ("javaLetterOrDigit", r"[\p{L}\p{Nd}]"),
    ("javaLowerCase", r"\p{Lowercase}"),
    ("javaMirrored", r"\p{Bidi_Mirrored}"),
    ("javaSpaceChar", r"\p{Z}"),
    ("javaTitleCase", r"\p{Lt}"),
    ("javaUnicodeIdentifierStart", r"\p{ID_Start}"),
    ("javaUpperCase", r"\p{Uppercase}"),
    ("javaWhitespace", r"[\t-\r\x{1C}-\x{1F}[\p{Z}&&[^\x{A0}\x{2007}\x{202F}]]]"),
];

/// The Unicode blocks that patterns commonly name. The regex engine has no table of blocks.
const BLOCKS: [(&str, u32, u32); 20] = [
    ("basiclatin", 0x0000, 0x007f),
    ("latin1supplement", 0x0080, 0x00ff),
    ("latinextendeda", 0x0100, 0x017f),
    ("latinextendedb", 0x0180, 0x024f),
    ("combiningdiacriticalmarks", 0x0300, 0x036f),
    ("greek", 0x0370, 0x03ff),
    ("cyrillic", 0x0400, 0x04ff),
    ("hebrew", 0x0590, 0x05ff),
    ("arabic", 0x0600, 0x06ff),
    ("devanagari", 0x0900, 0x097f),
    ("thai", 0x0e00, 0x0e7f),
    ("generalpunctuation", 0x2000, 0x206f),
    ("currencysymbols", 0x20a0, 0x20cf),
    ("cjksymbolsandpunctuation", 0x3000, 0x303f),
    ("hiragana", 0x3040, 0x309f),
    ("katakana", 0x30a0, 0x30ff),
    ("cjkunifiedideographs", 0x4e00, 0x9fff),
    ("hangulsyllables", 0xac00, 0xd7af),
    ("halfwidthandfullwidthforms", 0xff00, 0xffef),
    ("emoticons", 0x1f600, 0x1f64f),
];

/// The set for `\p{name}`.
pub(super) fn property(name: &str, flags: Flags) -> Option<String> {
    let after = |prefixes: &[&str]| prefixes.iter().find_map(|prefix| name.strip_prefix(prefix));
    if let Some(block) = after(&["In", "blk=", "block="]) {
        let block = block.replace([' ', '_', '-'], "").to_ascii_lowercase();
        let (_, first, last) = BLOCKS.iter().find(|known| known.0 == block)?;
        return Some(format!(r"[\x{{{first:X}}}-\x{{{last:X}}}]"));
    }
    let unprefixed = after(&["Is", "sc=", "script=", "gc=", "general_category="]);
    let bare = unprefixed.unwrap_or(name);
    let set = if let Some((_, ascii, unicode)) = POSIX.iter().find(|known| known.0 == bare) {
        if flags.unicode_classes || unprefixed.is_some() { unicode } else { ascii }.to_string()
    } else if let Some((_, set)) = OTHERS.iter().find(|known| known.0 == bare) {
        set.to_string()
    } else {
        // Without a prefix, Java knows only the general categories.
        let is_plain = bare.chars().all(|next| next.is_ascii_alphabetic() || next == '_');
        let set = format!(r"\p{{{bare}}}");
        let is_known = is_plain && (unprefixed.is_some() || bare.len() <= 2);
        Some(set).filter(|set| is_known && regex_syntax::parse(set).is_ok())?
    };
    Some(match set.as_str() {
        "[a-z]" | "[A-Z]" if flags.ignore_case => "[A-Za-z]".into(),
        r"\p{Lowercase}" | r"\p{Uppercase}" if flags.ignore_case => CASED.into(),
        r"\p{Ll}" | r"\p{Lu}" | r"\p{Lt}" if flags.ignore_case => r"\p{LC}".into(),
        _ => set,
    })
}

/// Roughly the bytes that a translated set compiles to. Unicode tables are what is large.
pub(super) fn estimated_size(set: &str) -> usize {
    let tables = [r"\p", r"\P", r"\w", r"\d"].iter().filter(|name| set.contains(**name)).count();
    let is_wide = set.contains("[^") || set.contains('.');
    tables * 40_000 + if is_wide { 2000 } else { 0 } + 16 * set.len()
}
