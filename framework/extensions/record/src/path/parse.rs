use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::str::FromStr;

use super::functions::Function;
use super::{RecordPath, Step};
use crate::error::Quoted;
use crate::limits::MOST_DEPTH;
use crate::model::number::Syntax;
use crate::{Text, Value};

const OPERATORS: [(&str, &[Ordering]); 6] = [
    ("!=", &[Less, Greater]),
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
    ("=", &[Equal]),
];

impl FromStr for RecordPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parser = Parser { rest: text, depth: 0 };
        let parsed = parser.expression().and_then(|path| match parser.rest.trim() {
            "" => Ok(path),
            _ => Err("expected the end".to_owned()),
        });
        parsed.map_err(|cause| {
            let position = text[..text.len() - parser.rest.len()].chars().count() + 1;
            format!("{} is not a RecordPath: {cause}, at character {position}", Quoted(text))
        })
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn takes(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.takes(token) { Ok(()) } else { Err(format!("expected '{token}'")) }
    }

    fn list<T>(
        &mut self,
        item: impl Fn(&mut Self) -> Result<T, String>,
        closing: &str,
    ) -> Result<Vec<T>, String> {
        let mut items = vec![item(self)?];
        while self.takes(",") {
            items.push(item(self)?);
        }
        self.expect(closing).map(|()| items)
    }

    fn word(&mut self) -> &'a str {
        let ends = |c: char| c.is_whitespace() || "/[](),'\"=<>!*".contains(c);
        let word;
        (word, self.rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
        word
    }

    fn string(&mut self) -> Result<Text, String> {
        self.rest = self.rest.trim_start();
        let (mut characters, mut text) = (self.rest.chars(), Text::default());
        let quote = characters.next().filter(|it| "'\"".contains(*it)).ok_or("expected a quote")?;
        loop {
            match characters.next().ok_or("the quote is not closed")? {
                closing if closing == quote => break,
                '\\' => match characters.next().ok_or("the quote is not closed")? {
                    'n' => text.push('\n'),
                    'r' => text.push('\r'),
                    't' => text.push('\t'),
                    plain @ ('\\' | '\'' | '"') => text.push(plain),
                    other => text.extend(['\\', other]),
                },
                other => text.push(other),
            }
        }
        self.rest = characters.as_str();
        Ok(text)
    }

    fn expression(&mut self) -> Result<RecordPath, String> {
        self.depth += 1;
        if self.depth > MOST_DEPTH {
            return Err(format!("it is more than {MOST_DEPTH} levels deep"));
        }
        let mut path = self.operand()?;
        if let Some((_, orders)) = OPERATORS.iter().find(|(sign, _)| self.takes(sign)) {
            path = RecordPath::Comparison(orders, Box::new([path, self.operand()?]));
        }
        self.depth -= 1;
        Ok(path)
    }

    fn operand(&mut self) -> Result<RecordPath, String> {
        self.rest = self.rest.trim_start();
        if self.rest.starts_with(['/', '.']) {
            return self.steps();
        } else if self.rest.starts_with(['\'', '"']) {
            return Ok(RecordPath::Literal(Value::String(self.string()?)));
        }
        match self.word() {
            number if Syntax::of(number).is_some() => {
                Ok(RecordPath::Literal(Value::number(number)))
            }
            name if !name.is_empty() && self.takes("(") => {
                let arguments = self.list(Self::expression, ")")?;
                Ok(RecordPath::Call(Function::new(name, &arguments)?, arguments))
            }
            _ => Err("expected a path that begins with / or ., a literal or a function".to_owned()),
        }
    }

    fn steps(&mut self) -> Result<RecordPath, String> {
        let (is_absolute, mut steps) = (self.rest.starts_with('/'), Vec::new());
        if !is_absolute {
            self.step(&mut steps)?;
        }
        loop {
            if self.takes("[") {
                steps.push(self.brackets()?);
            } else if self.takes("//") {
                steps.push(Step::AnyLevel);
                self.step(&mut steps)?;
            } else if self.takes("/") {
                self.step(&mut steps)?;
            } else {
                return Ok(RecordPath::Steps { is_absolute, steps });
            }
        }
    }

    fn step(&mut self, steps: &mut Vec<Step>) -> Result<(), String> {
        if self.rest.starts_with(['\'', '"']) {
            steps.push(Step::Named(vec![self.string()?]));
            return Ok(());
        }
        match self.word() {
            "" if self.takes("*") => steps.push(Step::Every),
            "" if steps.is_empty() => {}
            "" => return Err("expected a field's name".to_owned()),
            "." => {}
            ".." => steps.push(Step::Parent),
            name => steps.push(Step::Named(vec![name.into()])),
        }
        Ok(())
    }

    fn brackets(&mut self) -> Result<Step, String> {
        if self.takes("*") {
            return self.expect("]").map(|()| Step::Every);
        } else if self.rest.starts_with(['\'', '"']) {
            return self.list(Self::string, "]").map(Step::Named);
        } else if self.rest.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            return self.list(Self::range, "]").map(Step::Ranges);
        }
        let filter = self.expression()?;
        self.expect("]").map(|()| Step::Filter(filter))
    }

    fn range(&mut self) -> Result<(i64, i64), String> {
        self.rest = self.rest.trim_start();
        let word = self.word();
        let (first, last) = word.split_once("..").unwrap_or((word, word));
        Ok(first.parse().ok().zip(last.parse().ok()).ok_or("expected an index or a range")?)
    }
}
