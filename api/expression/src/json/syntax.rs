//! The form of a compiled JSON path, and its parser.

use super::document::{self, has_next, read_string, read_word};
use super::filter::{Filter, OPERATORS};
use super::functions::{FUNCTIONS, Function};
use super::{Json, JsonError};
use crate::JavaRegex;
use crate::cursor::Cursor;
use crate::error::position;
use crate::limits::MAX_PATTERN_MEMORY;

const MAX_LENGTH: usize = 64 << 10;
const MAX_NESTING: usize = 32;

#[derive(Clone)]
pub(super) struct Path {
    /// Whether it starts at `$` rather than at `@`.
    pub(super) from_root: bool,
    pub(super) steps: Vec<Step>,
    pub(super) call: Option<Box<Call>>,
}

#[derive(Clone)]
pub(super) enum Step {
    /// Several names at the end of a path make an object of just those members.
    Names(Vec<String>),
    Indexes(Vec<i64>),
    Slice(Option<i64>, Option<i64>),
    Children,
    /// The value and every array and object below it.
    Descendants,
    Filter(Filter),
}

#[derive(Clone)]
pub(super) struct Call {
    pub(super) function: Function,
    pub(super) arguments: Vec<Operand>,
    /// Goes on from the function's result.
    pub(super) rest: Path,
}

#[derive(Clone)]
pub(super) enum Operand {
    Literal(Json<'static>),
    Path(Path),
}

impl Step {
    pub(super) fn is_definite(&self, is_last: bool) -> bool {
        match self {
            Self::Names(names) => names.len() == 1 || is_last,
            Self::Indexes(indexes) => indexes.len() == 1,
            _ => false,
        }
    }
}

impl Path {
    pub(super) fn is_definite(&self) -> bool {
        let last = if self.call.is_none() { self.steps.len() } else { 0 };
        let are_steps =
            (1..).zip(&self.steps).all(|(number, step)| step.is_definite(number == last));
        (are_steps || self.gathers()) && self.call.as_ref().is_none_or(|it| it.rest.is_definite())
    }

    /// Whether a function gets all the matches at once, as in `$..price.sum()`.
    pub(super) fn gathers(&self) -> bool {
        self.call.is_some() && matches!(self.steps.first(), Some(Step::Descendants))
    }
}

/// Also returns the estimated memory of the regular expressions in it.
pub(super) fn compile(text: &str) -> Result<(Path, usize), JsonError> {
    if text.len() > MAX_LENGTH {
        return Err(JsonError::Limit("the length of the JSON path"));
    }
    let mut parser = Parser { text, cursor: Cursor::new(text), depth: 0, cost: 0 };
    let mut steps = Vec::new();
    if !parser.cursor.eat_after_space("$")
        && !parser.cursor.eat("@")
        && parser.cursor.peek() != Some('[')
    {
        if parser.cursor.peek() == Some('.') {
            steps.push(Step::Descendants);
        } else {
            steps.push(parser.member()?);
        }
    }
    let path = parser.path(true, steps)?;
    parser.cursor.skip_space();
    if parser.cursor.peek().is_some() {
        return Err(parser.expected("\".\" or \"[\"; a name with spaces is written ['like this']"));
    }
    Ok((path, parser.cost))
}

struct Parser<'t> {
    text: &'t str,
    cursor: Cursor<'t>,
    depth: usize,
    cost: usize,
}

type Parsed<T> = Result<T, JsonError>;

impl Parser<'_> {
    fn expected(&self, expected: &'static str) -> JsonError {
        JsonError::Path { expected, position: position(self.text, self.cursor.offset) }
    }

    fn expect(&mut self, token: &str, expected: &'static str) -> Parsed<()> {
        if self.cursor.eat_after_space(token) { Ok(()) } else { Err(self.expected(expected)) }
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            return Err(JsonError::Limit("the nesting of the JSON path"));
        }
        self.depth += 1;
        parse(self).inspect(|_| self.depth -= 1)
    }

    fn path(&mut self, from_root: bool, mut steps: Vec<Step>) -> Parsed<Path> {
        loop {
            if self.cursor.eat("[") {
                steps.push(self.bracket()?);
                self.expect("]", "\"]\"")?;
                continue;
            } else if !self.cursor.eat(".") {
                return Ok(Path { from_root, steps, call: None });
            }
            if self.cursor.eat(".") {
                steps.push(Step::Descendants);
            }
            let mut ahead = self.cursor;
            let name = ahead.take_while(|next| next.is_ascii_alphabetic());
            if ahead.eat("(") {
                let function = FUNCTIONS.iter().find(|known| known.0 == name);
                let function = function.ok_or_else(|| self.expected("a known function"))?.1;
                self.cursor = ahead;
                let call = self.nested(|parser| parser.call(function))?;
                return Ok(Path { from_root, steps, call: Some(Box::new(call)) });
            } else if self.cursor.peek() != Some('[') {
                steps.push(self.member()?);
            }
        }
    }

    fn member(&mut self) -> Parsed<Step> {
        let ends = if self.depth == 0 { ".[( " } else { ".[( )],<>=!&|\t\r\n" };
        match self.cursor.take_while(|next| !ends.contains(next)) {
            "" => Err(self.expected("a name")),
            "*" => Ok(Step::Children),
            name => Ok(Step::Names(vec![name.into()])),
        }
    }

    fn call(&mut self, function: Function) -> Parsed<Call> {
        let mut arguments = Vec::new();
        while has_next(&mut self.cursor, ")", arguments.is_empty())
            .ok_or_else(|| self.expected("\",\" or \")\""))?
        {
            arguments.push(self.operand()?);
        }
        Ok(Call { function, arguments, rest: self.path(false, Vec::new())? })
    }

    fn bracket(&mut self) -> Parsed<Step> {
        if self.cursor.eat_after_space("*") {
            return Ok(Step::Children);
        } else if self.cursor.eat("?") {
            self.expect("(", "\"(\" after \"?\"")?;
            return self.parenthesized().map(Step::Filter);
        } else if self.cursor.rest().starts_with(['\'', '"']) {
            let name = |it: &mut Self| {
                read_string(&mut it.cursor)
                    .map(String::from)
                    .ok_or_else(|| it.expected("a quoted name"))
            };
            return self.separated(",", name).map(Step::Names);
        }
        let mut ahead = self.cursor;
        let start = index(&mut ahead);
        if ahead.eat_after_space(":") {
            self.cursor = ahead;
            return Ok(Step::Slice(start, index(&mut self.cursor)));
        }
        const WANTED: &str = "an index, a slice, a quoted name, \"*\" or a filter";
        self.separated(",", |it| index(&mut it.cursor).ok_or_else(|| it.expected(WANTED)))
            .map(Step::Indexes)
    }

    fn separated<T>(&mut self, by: &str, parse: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut list = vec![parse(self)?];
        while self.cursor.eat_after_space(by) {
            list.push(parse(self)?);
        }
        Ok(list)
    }

    /// Reads a filter whose `(` has been read.
    fn parenthesized(&mut self) -> Parsed<Filter> {
        let all = |it: &mut Self| it.separated("&&", Self::condition).map(Filter::All);
        let any = self.nested(|it| it.separated("||", all))?;
        self.expect(")", "an operator or \")\"")?;
        Ok(Filter::Any(any))
    }

    fn condition(&mut self) -> Parsed<Filter> {
        if self.cursor.eat_after_space("!") {
            return Ok(Filter::Not(Box::new(self.nested(Self::condition)?)));
        } else if self.cursor.eat("(") {
            return self.parenthesized();
        }
        let left = self.operand()?;
        if self.cursor.eat_after_space("=~") {
            return Ok(Filter::Matches(left, self.regex()?));
        }
        match (OPERATORS.iter().find(|known| self.cursor.eat_ignoring_case(known.0)), left) {
            (Some(known), left) => Ok(Filter::Compare(left, known.1, self.operand()?)),
            (None, Operand::Path(path)) => Ok(Filter::Exists(path)),
            (None, Operand::Literal(_)) => Err(self.expected("an operator")),
        }
    }

    fn operand(&mut self) -> Parsed<Operand> {
        let from_root = self.cursor.eat_after_space("$");
        if from_root || self.cursor.eat("@") {
            return self.path(from_root, Vec::new()).map(Operand::Path);
        }
        let missing = self.expected_later("a path or a JSON value");
        let literal = document::read::<false>(&mut self.cursor, 0, &mut { Json::MAX_VALUES });
        literal.map(|literal| Operand::Literal(literal.detached())).map_err(|_| missing())
    }

    fn regex(&mut self) -> Parsed<JavaRegex> {
        self.cursor.skip_space();
        let missing = self.expected_later("a /regular expression/");
        let pattern =
            if self.cursor.peek() == Some('/') { self.cursor.take_quoted() } else { None };
        let pattern = pattern.ok_or_else(missing)?;
        let flags = self.cursor.take_while(|next| next.is_ascii_alphabetic()).replace('g', "");
        let regex = JavaRegex::new(&format!("(?{flags}){pattern}"))?;
        self.cost += regex.estimated_size();
        if self.cost > MAX_PATTERN_MEMORY {
            return Err(JsonError::Limit("the size of the path's regular expressions"));
        }
        Ok(regex)
    }
}

impl<'t> Parser<'t> {
    /// An error for the present place, to be made if what follows fails.
    fn expected_later(&self, expected: &'static str) -> impl FnOnce() -> JsonError + use<'t> {
        let (text, offset) = (self.text, self.cursor.offset);
        move || JsonError::Path { expected, position: position(text, offset) }
    }
}

fn index(cursor: &mut Cursor<'_>) -> Option<i64> {
    cursor.skip_space();
    let mut ahead = *cursor;
    let Json::Whole(index) = read_word::<false>(&mut ahead)? else { return None };
    *cursor = ahead;
    Some(index)
}
