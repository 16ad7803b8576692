//! Reads what stands between `${` and `}`, and checks each call against its function.

use super::{Parsed, Parser};
use crate::arguments::Argument;
use crate::error::{CompileCause, Fault};
use crate::functions::{self, Function, Kind, Signature};
use crate::limits::MAX_NESTING;
use crate::multiple::{Multiple, Reduction, SELECTORS, Selection, Selector};
use crate::tree::{Call, Node, last_kind};
use crate::value::Value;
use crate::{java, parameters};

enum Subject {
    One(Node),
    Several(&'static Selector, Vec<Argument>),
}

impl<'t> Parser<'t, '_> {
    pub(super) fn expression(&mut self) -> Parsed<Node> {
        let start = self.cursor.offset;
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(CompileCause::TooDeep.at(start));
        }
        self.expect("$", "\"$\"")?;
        self.expect("{", "\"{\" after \"$\"")?;
        let mut calls = Vec::new();
        let mut subject = self.subject(&mut calls)?;
        while self.accept(":") {
            let (offset, name) = self.word("a function's name after \":\"")?;
            if let Some((name, reduction)) = self.reduction(name)? {
                let calls = std::mem::take(&mut calls);
                subject = Subject::One(reduce(subject, calls, name, reduction, offset)?);
                continue;
            }
            let kind = if let Subject::One(node) = &subject { node.kind() } else { Kind::Text };
            calls.push(self.call(name, offset, Some(last_kind(&calls, kind)))?);
        }
        self.expect("}", "\":\" or \"}\"; a name with spaces or punctuation needs quotes")?;
        self.depth -= 1;
        match subject {
            Subject::One(node) => Ok(Node::chain(node, calls)),
            Subject::Several(selector, _) if last_kind(&calls, Kind::Text) != Kind::Boolean => {
                let ending = if selector.any { "a test" } else { "a test, join() or count()" };
                Err(misused(
                    selector.name,
                    format!("gives several values: end with {ending}"),
                    start,
                ))
            }
            Subject::Several(&Selector { name, selection, any }, arguments) => {
                let reduction = if any { Reduction::Any } else { Reduction::All };
                let multiple = Multiple { name, selection, arguments, calls, reduction };
                Ok(Node::Multiple(Box::new(multiple)))
            }
        }
    }

    /// A function that takes no subject becomes the first of `calls`.
    fn subject(&mut self, calls: &mut Vec<Call>) -> Parsed<Subject> {
        self.skip_space();
        let node = match self.cursor.peek() {
            Some('$') => Node::reference(self.expression()?),
            Some('\'' | '"') => Node::reference(self.quoted()?),
            Some('#') if self.cursor.rest().starts_with("#{") => self.parameter()?,
            Some('0'..='9') => {
                return Err(self.expected("quotes around a name that starts with a digit"));
            }
            _ => {
                let (offset, name) = self.word("an attribute's name or a function")?;
                self.skip_space();
                if self.cursor.peek() != Some('(') {
                    Node::reference(Node::text(name))
                } else if let Some(selector) = SELECTORS.iter().find(|it| it.name == name) {
                    let arguments =
                        self.arguments(selector.name, selector.selection.signature())?;
                    return Ok(Subject::Several(selector, arguments));
                } else {
                    calls.push(self.call(name, offset, None)?);
                    Node::NULL
                }
            }
        };
        Ok(Subject::One(node))
    }

    fn reduction(&mut self, name: &str) -> Parsed<Option<(&'static str, Reduction)>> {
        let (name, signature) = match name {
            "count" => ("count", Signature::of(&[])),
            "join" => ("join", Signature::of(&[Kind::Text])),
            _ => return Ok(None),
        };
        let delimiter = self.arguments(name, signature)?.pop();
        Ok(Some((name, delimiter.map_or(Reduction::Count, |it| Reduction::Join(it.node)))))
    }

    fn call(&mut self, name: &str, offset: usize, subject: Option<Kind>) -> Parsed<Call> {
        let function = resolve(name, subject).map_err(|cause| cause.at(offset))?;
        Ok(Call { function, arguments: self.arguments(function.name, function.signature)? })
    }

    fn arguments(&mut self, name: &'static str, signature: Signature) -> Parsed<Vec<Argument>> {
        self.expect("(", "\"(\" after a function's name")?;
        let opening = self.cursor.offset - 1;
        let mut arguments = Vec::new();
        while !self.accept(")") {
            if !arguments.is_empty() {
                self.expect(",", "\",\" or \")\"")?;
                self.skip_space();
            }
            let (offset, node) = (self.cursor.offset, self.argument()?);
            let (wanted, number) = (signature.kind(arguments.len()), arguments.len() + 1);
            if !wanted.accepts(node.kind()) {
                let problem = format!("needs {wanted} as argument {number}, not {}", node.kind());
                return Err(misused(name, problem, offset));
            }

            let unusable =
                |why| misused(name, format!("cannot use argument {number}: {why}"), offset);
            let argument = Argument::new(node, wanted.preparer()).map_err(unusable)?;
            self.compilation.count_pattern(argument.prepared_size, offset)?;
            arguments.push(argument);
        }
        if !signature.allows(arguments.len()) {
            let problem = format!("takes {signature}, not {}", arguments.len());
            return Err(misused(name, problem, opening));
        }
        Ok(arguments)
    }

    fn argument(&mut self) -> Parsed<Node> {
        const WANTED: &str = "an argument: quoted text, a number, true, false, null or ${…}";
        match self.cursor.peek() {
            Some('$') => return self.expression(),
            Some('\'' | '"') => return self.quoted(),
            Some('#') if self.cursor.rest().starts_with("#{") => return self.parameter(),
            _ => {}
        }
        let (offset, word) = self.word(WANTED)?;
        let value = match word {
            "true" => true.into(),
            "false" => false.into(),
            "null" => Value::Null,
            _ => number(word).ok_or(CompileCause::Expected(WANTED).at(offset))?,
        };
        Ok(Node::Constant(value))
    }

    fn parameter(&mut self) -> Parsed<Node> {
        let offset = self.cursor.offset;
        self.cursor.take("#{".len());
        let written = self.cursor.take_until("}").ok_or_else(|| self.expected("\"}\""))?;
        let unquote = |quote| written.strip_prefix(quote)?.strip_suffix(quote);
        let name = unquote('\'').or_else(|| unquote('"')).unwrap_or(written);
        let parameter =
            parameters::look_up(self.compilation.parameters.unwrap_or(&[]), name, offset)?;
        if parameter.sensitive {
            return Err(CompileCause::SensitiveParameter(name.into()).at(offset));
        }
        self.compilation.count_text(parameter.value.unwrap_or_default(), offset)?;
        Ok(parameter.value.map_or(Node::NULL, Node::text))
    }

    fn word(&mut self, wanted: &'static str) -> Parsed<(usize, &'t str)> {
        self.skip_space();
        let offset = self.cursor.offset;
        match self.cursor.take_while(|next| !"${}()[],:;/*' \t\r\n".contains(next)) {
            "" => Err(self.expected(wanted)),
            word => Ok((offset, word)),
        }
    }

    fn accept(&mut self, token: &str) -> bool {
        self.skip_space();
        self.cursor.eat(token)
    }

    fn expect(&mut self, token: &str, wanted: &'static str) -> Parsed<()> {
        if self.accept(token) { Ok(()) } else { Err(self.expected(wanted)) }
    }

    fn expected(&self, wanted: &'static str) -> Fault {
        CompileCause::Expected(wanted).at(self.cursor.offset)
    }

    /// Skips white space and comments.
    fn skip_space(&mut self) {
        loop {
            self.cursor.skip_space();
            let rest = self.cursor.rest();
            let is_comment = rest.starts_with('#') && !rest.starts_with("#{");
            if !is_comment || self.cursor.offset > self.last_line_break {
                return;
            }
            self.cursor.take_while(|next| next != '\n');
        }
    }
}

fn number(word: &str) -> Option<Value<'static>> {
    // An argument may also be written as `5.` or `1e3`, though an attribute's value may not.
    let is_decimal = word.contains(['.', 'e', 'E']);
    let decimal = || word.parse::<f64>().ok().filter(|_| is_decimal).map(Value::from);
    java::parse_number(word).map(Value::from).or_else(decimal)
}

/// Finds a function that can be called on `subject`, or on none.
fn resolve(name: &str, subject: Option<Kind>) -> Result<&'static Function, CompileCause> {
    let named = |function: &&Function| function.name == name;
    let fits = |function: &&Function| function.subject.is_some() == subject.is_some();
    let Some(function) = functions::all().filter(named).find(fits) else {
        return Err(match (functions::names().find(|known| *known == name), subject) {
            (Some(function), Some(_)) => {
                CompileCause::Misused { function, problem: "takes no subject: put it first".into() }
            }
            (Some(function), None) => {
                let problem = format!("needs a subject, as in ${{name:{function}(…)}}");
                CompileCause::Misused { function, problem }
            }
            (None, _) => {
                let name = &name[..name.floor_char_boundary(64)];
                let suggestion = functions::closest(name);
                CompileCause::UnknownFunction { name: name.into(), suggestion }
            }
        });
    };
    match function.subject.zip(subject) {
        Some((wanted, given)) if !wanted.accepts(given) => Err(CompileCause::Misused {
            function: function.name,
            problem: format!("needs {wanted} as its subject, not {given}"),
        }),
        _ => Ok(function),
    }
}

fn reduce(
    subject: Subject,
    calls: Vec<Call>,
    reducer: &'static str,
    reduction: Reduction,
    offset: usize,
) -> Parsed<Node> {
    let refuse = |problem| misused(reducer, problem, offset);
    let (name, selection, arguments) = match subject {
        // Each would nest the tree one level deeper, and none could change the result much.
        Subject::One(Node::Multiple(_)) => {
            return Err(refuse("cannot follow join() or count()".into()));
        }
        Subject::One(node) => {
            (reducer, Selection::Single, vec![Argument::new(node, None).map_err(refuse)?])
        }
        Subject::Several(Selector { name, any: true, .. }, _) => {
            return Err(refuse(format!("cannot follow {name}(); use its \"all\" form")));
        }
        Subject::Several(selector, arguments) => (selector.name, selector.selection, arguments),
    };
    Ok(Node::Multiple(Box::new(Multiple { name, selection, arguments, calls, reduction })))
}

fn misused(function: &'static str, problem: String, offset: usize) -> Fault {
    CompileCause::Misused { function, problem }.at(offset)
}
