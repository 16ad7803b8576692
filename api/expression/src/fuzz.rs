//! Seeded random input, well-formed and damaged, must never panic or pass a limit.
//!
//! `STOPLOG_FUZZ_CASES` sets the length of the run.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

use crate::functions::{self, Function};
use crate::multiple::SELECTORS;
use crate::{Context, MAX_RESULT, Template, substitute_parameters};

/// Pieces of each small language, separated by two spaces.
const SYNTAX: &str = "$  ${  $${  }  {  #{  ##{  #{p}  #  '  \"  \\  :  ,  (  )  a  é  😀  \n   ";
const NUMBERS: &str = "0  1  -1  2  3  16  40  -2.5  1.e308  0x7f  0x1.8p9  NaN  2147483648  \
    9223372036854775807  -9223372036854775808  253402300799999  -377705116800000";
const REGEX: &str = r"(  )  (?:  (?=  (?<=  (?<n>  (?>  (?i)  (?m)  (?x)  [  ]  [^  &&  -  ^  $  .  *  +  ?  {2}  {0,3}  |  \  \1  \k<n>  \b  \G  \R  \Q  \E  \d  \p{Lu}  \x4  \ud83d  \0  a  é  $1";
const DATES: &str = "yyyy  yy  uuuu  YYYY  G  MM  MMM  d  DDD  w  W  e  EEE  g  a  HH  h  k  mm  ss  \
    SSS  n  N  A  z  zzzz  VV  XXX  x  O  pp  Q  [  ]  '  -  :";
const TIMES: &str = "2024  9999  -9999  02  31  0  -  :  T  Z  +18:00  GMT  UTC  PST  Europe/Paris  \
    Feb  Mon  PM  999999999999999999  1 month  9000 years  9223372036854775807 seconds  é";
const PATHS: &str = r"$  $  @  .a  .b  ..  .*  [0]  [-1]  [1:]  [-9223372036854775808]  ['a','b']  [  ]  [?(  )]  [?(@.a)]  [?(@ > 1)]  ==  in  =~  /a/  !  &&  1  'é'  .length()  .sum(  .first()  .append($)  .keys()  )";
const WORDS: &str = r#"{"a":[1,{"a":2.5,"b":"é"},[]],"b":null}  [1,2]  abs  round  floorMod  scalb  MD5  %  %C3  &#  &amp;  ;  \u  YQ  ,  ""#;
const LANGUAGES: [&str; 7] = [SYNTAX, NUMBERS, REGEX, DATES, TIMES, PATHS, WORDS];
const NAMES: [&str; 7] = ["syntax", "number", "regex", "pattern", "time", "path", "word"];

struct Generator {
    rng: Rng,
    functions: Vec<&'static Function>,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn text(&mut self, language: &str) -> String {
        let pieces: Vec<_> = language.split("  ").collect();
        (0..self.pick(&[1, 1, 1, 2, 3, 4, 7])).map(|_| self.pick(&pieces)).collect()
    }

    fn argument(&mut self, depth: usize) -> String {
        match self.rng.u8(..8) {
            0 if depth < 3 => self.expression(depth + 1),
            1 => self.pick(&["true", "null", "#{p}", "-1", "2", "1e9"]).into(),
            2 => {
                let language = self.pick(&LANGUAGES);
                format!("'{}'", self.text(language).replace('\'', "\\'"))
            }
            _ => format!("${{{}}}", self.pick(&NAMES)),
        }
    }

    fn call(&mut self, has_subject: bool, depth: usize) -> String {
        let fitting = self.functions.iter().filter(|it| it.subject.is_some() == has_subject);
        let function = self.pick(&fitting.copied().collect::<Vec<_>>());
        let counts: Vec<_> = (0..8).filter(|&count| function.signature.allows(count)).collect();
        let arguments: Vec<_> = (0..self.pick(&counts)).map(|_| self.argument(depth)).collect();
        format!("{}({})", function.name, arguments.join(", "))
    }

    fn expression(&mut self, depth: usize) -> String {
        let (mut text, ending) = match self.rng.u8(..8) {
            0 => (self.call(false, depth), ""),
            1 => {
                let selector = SELECTORS[self.rng.usize(..SELECTORS.len())].name;
                let subject =
                    format!("{selector}({}, {})", self.argument(depth), self.argument(depth));
                (subject, self.pick(&[":count()", ":join(',')", ":isEmpty()"]))
            }
            _ => (self.pick(&NAMES).into(), ""),
        };
        for _ in 0..self.rng.u8(1..3) {
            text = text + ":" + &self.call(true, depth);
        }
        format!("${{{text}{ending}}}")
    }

    fn value(&mut self) -> String {
        // Random calls seldom pair a pattern with a subject that gets far into it.
        const PAIRINGS: [&str; 7] = [
            "${word:append(${time}):replaceAll(${regex}, '<$0>')}",
            "${number:format(${pattern}, 'Europe/Paris'):toDate(${pattern})}",
            "${time:toInstant(${pattern}, 'UTC')}",
            "${number:toDate():minusDuration(${time})}",
            r#"${literal('{"a":[1,{"a":2,"b":"x"}],"b":{}}'):jsonPath(${path})}"#,
            r#"${literal('{"a":[1,{"a":2,"b":"x"}],"b":{}}'):jsonPathDelete(${path})}"#,
            "${number:math(${word}, ${number})}",
        ];
        let mut text =
            if self.rng.bool() { self.expression(0) } else { self.pick(&PAIRINGS).into() };
        while self.rng.u8(..4) == 0 {
            let start = text.floor_char_boundary(self.rng.usize(..=text.len()));
            let end = text.floor_char_boundary(start + self.rng.usize(..4));
            text.replace_range(start..end, &self.text(SYNTAX));
        }
        text
    }
}

#[test]
fn nothing_panics() {
    let cases = std::env::var("STOPLOG_FUZZ_CASES").map_or(10_000, |cases| cases.parse().unwrap());
    // These two ask the system's resolver.
    let functions = functions::all().filter(|it| !matches!(it.name, "ip" | "hostname")).collect();
    let mut generator = Generator { rng: Rng::new(), functions };
    let mut evaluated = 0;
    for seed in 0..cases {
        generator.rng.seed(seed);
        let (text, parameter) = (generator.value(), generator.text(SYNTAX));
        let texts = LANGUAGES.map(|language| generator.text(language));
        let values: Vec<_> = NAMES.into_iter().zip(texts.iter().map(String::as_str)).collect();
        let size = catch_unwind(AssertUnwindSafe(|| {
            let parameters = [("p", parameter.as_str())];
            _ = substitute_parameters(&text, &parameters);
            let template = Template::compile_with(&text, &parameters).inspect_err(|error| {
                assert!((1..=text.chars().count() + 1).contains(&error.position));
            });
            let context = Context { values: &values, ..Context::default() };
            Some(template.ok()?.evaluate_in(context).ok()?.len())
        }));
        let size = size.unwrap_or_else(|_| panic!("seed {seed}: {text:?} with {values:?}"));
        assert!(size.is_none_or(|size| size <= MAX_RESULT), "seed {seed}");
        evaluated += u64::from(size.is_some());
    }
    assert!(evaluated > cases / 5, "only {evaluated} of {cases} cases gave a result");
}
