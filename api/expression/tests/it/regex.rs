//! Where Java's regular expressions differ from Rust's.

use stoplog_expression::{JavaRegex, RegexError};

/// The text with each match in angle brackets.
fn marked(pattern: &str, text: &str) -> String {
    JavaRegex::new(pattern).unwrap().replace_all(text, "<$0>").unwrap().into()
}

#[test]
fn matches_are_javas() {
    for (pattern, text, wanted) in [
        (r"\d+", "1٣2", "<1>٣<2>"),
        (r"(?U)\d+", "1٣2", "<1٣2>"),
        (r"\b\w+\b", "café x", "<caf>é <x>"),
        (r"\h", "a \u{a0}", "a< ><\u{a0}>"),
        (r"\p{Punct}", "$¡", "<$>¡"),
        (r"\p{javaUpperCase}\P{Alpha}", "Éé", "<Éé>"),
        (r"\p{IsGreek}|\p{InCyrillic}", "aαя", "a<α><я>"),
        (r"(?i)[a-c]|é", "BÉé", "<B>É<é>"),
        (r"(?iu)é", "É", "<É>"),
        (r"(a(?i)b)c", "aBc aBC", "<aBc> aBC"),
        (r"\Q[a]+\E+", "[a]++", "<[a]++>"),
        (r"[a-f&&[^b-e]]|[]x]", "abf]", "<a>b<f><]>"),
        (r"[[:alpha:]]", "z:", "z<:>"),
        (r"\<\u00e9\0101\x42\ud83d\ude00", "<éAB😀", "<<éAB😀>"),
        ("(?x) a b # note\n \\ c", "ab c", "<ab c>"),
        (r".+", "a\rb\u{2028}c", "<a>\r<b>\u{2028}<c>"),
        (r"a$", "a\na\r\n", "a\n<a>\r\n"),
        (r"(?m)^", "a\r\nb\n", "<>a\r\n<>b\n"),
        (r"(?m)\w$", "a\nb", "<a>\n<b>"),
        (r"a*", "baa", "<>b<aa><>"),
        (r"a*+a|(?<=b)c", "aabc", "aab<c>"),
        (r"(?<q>.)\k<q>|(x)\21", "aaxx1", "<aa><xx>1"),
        (r"(?<=\G..)", "abcde", "ab<>cd<>e"),
        (r"(?=a)*b", "b", "<b>"),
    ] {
        assert_eq!(marked(pattern, text), wanted, "{pattern}");
    }
}

#[test]
fn matches_needs_the_whole_text() {
    let regex = JavaRegex::new("a|ab$").unwrap();
    assert_eq!(
        ["a", "ab", "ab\n", "cab"].map(|it| regex.matches(it).unwrap()),
        [true, true, false, false]
    );
    assert_eq!(regex.find("cab").unwrap().unwrap().range(), 1..2);
}

#[test]
fn replacements_are_javas() {
    let regex = JavaRegex::new("(?<first>a)(b)?").unwrap();
    assert_eq!(regex.replace_all("a", r"${first}$10[$2]\$\\\n").unwrap(), r"aa0[]$\n");
    for bad in ["$", "$3", "$x", "${other}", "\\"] {
        assert!(matches!(regex.replace_all("a", bad), Err(RegexError::Replacement(_))), "{bad}");
    }
    assert_eq!(regex.replace("aaa", "bb", 2, 5).unwrap(), "bbbba");
    assert_eq!(regex.replace("aaa", "bb", 3, 5), Err(RegexError::TooLarge(5)));
}

#[test]
fn a_mistake_is_placed() {
    for (pattern, position) in
        [("*.csv", 1), ("a)", 2), ("é[b-a]", 5), (r"a\p{Nope}", 9), ("a{2,1}", 6)]
    {
        let error = JavaRegex::new(pattern).unwrap_err();
        assert!(
            matches!(error, RegexError::Syntax { position: it, .. } if it == position),
            "{error}"
        );
    }
}

#[test]
fn only_back_references_and_their_like_can_backtrack() {
    let text = "a".repeat(60);
    assert_eq!(JavaRegex::new("^(a|aa)+b$").unwrap().matches(&text), Ok(false));
    let error = JavaRegex::new(r"((a|aa)(?=a?))+\2[^a]").unwrap().matches(&text);
    assert_eq!(error, Err(RegexError::TooMuchBacktracking));
}
