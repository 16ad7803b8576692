//! JSON paths in the dialect of Jayway JsonPath, which NiFi uses.

mod document;
mod filter;
mod functions;
mod select;
mod syntax;

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use foldhash::HashSet;

pub use document::Json;
pub(crate) use document::check;
use select::Search;
use syntax::{Path, Step};

use crate::RegexError;

/// Why a JSON document or path cannot be read, or a path cannot be applied.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum JsonError {
    #[error("not valid JSON: {0}")]
    Document(String),
    #[error("expected {expected} at character {position} of the JSON path")]
    Path { expected: &'static str, position: usize },
    #[error("the path selects something that is not {0}")]
    WrongType(&'static str),
    #[error("{0} is over the limit")]
    Limit(&'static str),
    #[error(transparent)]
    Regex(#[from] RegexError),
}

/// A change to each value that a path selects.
#[derive(Debug, Clone)]
pub enum JsonChange<'a> {
    /// Removes it.
    Delete,
    /// Replaces it.
    Set(Json<'a>),
    /// Appends to it, which must be an array.
    Add(Json<'a>),
    /// Sets a member of it, which must be an object.
    Put(Cow<'a, str>, Json<'a>),
}

/// A compiled JSON path.
///
/// ```
/// # fn main() -> Result<(), stoplog_expression::JsonError> {
/// use stoplog_expression::{Json, JsonPath};
///
/// let gates = Json::parse(r#"[{"id": "a", "level": 3}, {"id": "b", "level": 9}]"#)?;
/// let high = JsonPath::new("$[?(@.level > 5)].id")?.select(&gates)?;
/// assert_eq!(high.map(|ids| ids.to_string()).as_deref(), Some(r#"["b"]"#));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct JsonPath {
    source: Box<str>,
    path: Path,
    pub(crate) cost: usize,
}

impl JsonPath {
    /// Compiles a path. One that starts with neither `$` nor `@` is taken to start with `$.`.
    pub fn new(path: &str) -> Result<Self, JsonError> {
        syntax::compile(path).map(|(compiled, cost)| Self {
            source: path.into(),
            path: compiled,
            cost,
        })
    }

    /// The path as it was written.
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// Whether the path names one value. Otherwise it gives an array of all that it selects.
    pub fn is_definite(&self) -> bool {
        self.path.is_definite()
    }

    /// If the path is only member names, perhaps with a wildcard after them: those names, and
    /// whether it has the wildcard. Such a path can be followed in a stream.
    pub fn plain_names(&self) -> Option<(Vec<&str>, bool)> {
        let (steps, has_wildcard) = match &self.path.steps[..] {
            _ if self.path.call.is_some() => return None,
            [before @ .., Step::Children] => (before, true),
            all => (all, false),
        };
        let names = steps.iter().map(|step| match step {
            Step::Names(names) if names.len() == 1 => Some(names[0].as_str()),
            _ => None,
        });
        Some((names.collect::<Option<_>>()?, has_wildcard))
    }

    /// What the path selects. `None` means that it is not found: the value of a definite path is
    /// missing, or so is the place where an indefinite one starts to search.
    pub fn select<'d, 'a>(
        &self,
        document: &'d Json<'a>,
    ) -> Result<Option<Cow<'d, Json<'a>>>, JsonError> {
        Search::new(document).value(&self.path, document)
    }

    /// Changes every value that the path selects, and returns how many there were. On an error the
    /// document is as it was.
    pub fn change<'a>(
        &self,
        document: &mut Json<'a>,
        change: &JsonChange<'a>,
    ) -> Result<usize, JsonError> {
        let search = Search::new(document);
        let mut targets = HashSet::default();
        for target in search.targets(&self.path)? {
            let (problem, addition) = match (change, target) {
                (JsonChange::Delete | JsonChange::Set(_), _) if std::ptr::eq(target, document) => {
                    (Some("inside the document"), 0)
                }
                (JsonChange::Delete, _)
                | (JsonChange::Add(_) | JsonChange::Put(..), Json::Null) => (None, 0),
                (JsonChange::Set(value), _) | (JsonChange::Add(value), Json::Array(_)) => {
                    (None, value.size())
                }
                (JsonChange::Put(name, value), Json::Object(_)) => {
                    (None, name.len() + value.size())
                }
                (JsonChange::Add(_), _) => (Some("an array"), 0),
                (JsonChange::Put(..), _) => (Some("an object"), 0),
            };
            problem.map_or(Ok(()), |wanted| Err(JsonError::WrongType(wanted)))?;
            search.charge_copy(addition)?;
            targets.insert(address(target));
        }
        apply(document, &targets, change);
        Ok(targets.len())
    }
}

/// Identifies a value across the step from a shared borrow of its document to a mutable one.
fn address(value: &Json<'_>) -> usize {
    std::ptr::from_ref(value).addr()
}

/// Works from the leaves up, so that no value moves before it is looked at.
fn apply<'a>(value: &mut Json<'a>, targets: &HashSet<usize>, change: &JsonChange<'a>) {
    fn children<'a, T>(
        entries: &mut Vec<T>,
        child: for<'e> fn(&'e mut T) -> &'e mut Json<'a>,
        targets: &HashSet<usize>,
        change: &JsonChange<'a>,
    ) {
        entries.iter_mut().for_each(|entry| apply(child(entry), targets, change));
        if matches!(change, JsonChange::Delete) {
            let doomed = entries.iter_mut().map(|entry| targets.contains(&address(child(entry))));
            let mut doomed = doomed.collect::<Vec<_>>().into_iter();
            entries.retain(|_| doomed.next() != Some(true));
        }
    }
    match value {
        Json::Array(items) => children(items, |item| item, targets, change),
        Json::Object(members) => children(members, |member| &mut member.1, targets, change),
        _ => {}
    }
    if !targets.contains(&address(value)) {
        return;
    }
    match (change, value) {
        (JsonChange::Set(new), value) => *value = new.clone(),
        (JsonChange::Add(new), Json::Array(items)) => items.push(new.clone()),
        (JsonChange::Put(name, new), Json::Object(members)) => {
            match members.iter_mut().find(|member| member.0 == *name) {
                Some(member) => member.1 = new.clone(),
                None => members.push((name.clone(), new.clone())),
            }
        }
        _ => {}
    }
}

impl FromStr for JsonPath {
    type Err = JsonError;

    fn from_str(path: &str) -> Result<Self, JsonError> {
        Self::new(path)
    }
}

impl fmt::Debug for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JsonPath").field(&self.source).finish()
    }
}
