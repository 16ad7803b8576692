//! A document that can be changed by key, and the limit on how much a transformation may make.

use std::borrow::Cow;
use std::cell::Cell;

use indexmap::IndexMap;
use stoplog_api::ProcessError;
use stoplog_expression::Json;

const MOST_MADE: usize = 128 << 20;
const MOST_STEPS: usize = 200_000_000;
const VALUE_SIZE: usize = 80;
const DEEPEST: usize = 256;

pub(super) type Key<'a> = Cow<'a, str>;
pub(super) type Map<'a> = IndexMap<Key<'a>, Tree<'a>, foldhash::fast::RandomState>;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) enum Tree<'a> {
    #[default]
    Null,
    /// Never null, an array or an object.
    Scalar(Json<'a>),
    List(Vec<Tree<'a>>),
    Map(Box<Map<'a>>),
}

impl<'a> From<Json<'a>> for Tree<'a> {
    fn from(json: Json<'a>) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Json::Object(members) => {
                Self::Map(Box::new(members.into_iter().map(|(key, it)| (key, it.into())).collect()))
            }
            scalar => Self::Scalar(scalar),
        }
    }
}

impl<'a> From<Tree<'a>> for Json<'a> {
    fn from(tree: Tree<'a>) -> Self {
        match tree {
            Tree::Null => Self::Null,
            Tree::Scalar(scalar) => scalar,
            Tree::List(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            Tree::Map(members) => {
                Self::Object(members.into_iter().map(|(key, it)| (key, it.into())).collect())
            }
        }
    }
}

impl<'a> Tree<'a> {
    pub(super) fn text(text: impl Into<Key<'a>>) -> Self {
        Self::Scalar(Json::Text(text.into()))
    }

    pub(super) fn empty_map() -> Self {
        Self::Map(Box::default())
    }

    pub(super) fn as_text(&self) -> Option<&Key<'a>> {
        if let Self::Scalar(Json::Text(text)) = self { Some(text) } else { None }
    }

    /// A scalar as a key.
    pub(super) fn to_key(&self) -> Option<Key<'a>> {
        match self {
            Self::Scalar(Json::Text(text)) => Some(text.clone()),
            Self::Scalar(other) => Some(other.to_string().into()),
            _ => None,
        }
    }

    /// How many members or items it has.
    pub(super) fn len(&self) -> usize {
        match self {
            Self::List(items) => items.len(),
            Self::Map(members) => members.len(),
            _ => 0,
        }
    }

    /// The place of a member, or of the item whose index is this key.
    pub(super) fn place_of(&self, key: &str) -> Option<usize> {
        match self {
            Self::List(items) => key.parse().ok().filter(|index| *index < items.len()),
            Self::Map(members) => members.get_index_of(key),
            _ => None,
        }
    }

    pub(super) fn key_at(&self, place: usize) -> Key<'a> {
        let member = if let Self::Map(members) = self { members.get_index(place) } else { None };
        member.map_or_else(|| place.to_string().into(), |(key, _)| key.clone())
    }

    pub(super) fn at(&self, place: usize) -> Option<&Self> {
        match self {
            Self::List(items) => items.get(place),
            Self::Map(members) => members.get_index(place).map(|member| member.1),
            _ => None,
        }
    }

    pub(super) fn at_mut(&mut self, place: usize) -> Option<&mut Self> {
        match self {
            Self::List(items) => items.get_mut(place),
            Self::Map(members) => members.get_index_mut(place).map(|member| member.1),
            _ => None,
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        self.at(self.place_of(key)?)
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Self> {
        (0..self.len()).filter_map(|place| self.at(place))
    }

    /// Roughly its bytes in memory or as text.
    pub(super) fn size(&self) -> usize {
        VALUE_SIZE
            + match self {
                Self::Scalar(Json::Text(text) | Json::Huge(text)) => text.len(),
                Self::Map(members) => {
                    members.iter().map(|(key, member)| key.len() + member.size()).sum()
                }
                other => other.children().map(Self::size).sum(),
            }
    }

    fn is_deeper_than(&self, levels: usize) -> bool {
        self.children().any(|child| levels == 0 || child.is_deeper_than(levels - 1))
    }

    /// Refuses a value that is to lie `above` levels down and would be too deep to work on.
    pub(super) fn check_depth(&self, above: usize) -> Result<(), ProcessError> {
        match self.is_deeper_than(DEEPEST.saturating_sub(above)) {
            true => {
                Err(ProcessError::OverLimit(format!("the result has more than {DEEPEST} levels")))
            }
            false => Ok(()),
        }
    }
}

/// What one transformation has used.
#[derive(Default)]
pub(super) struct Budget {
    made: Cell<usize>,
    steps: Cell<usize>,
}

impl Budget {
    pub(super) fn make(&self, bytes: usize) -> Result<(), ProcessError> {
        self.made.update(|made| made.saturating_add(bytes));
        match self.made.get() > MOST_MADE {
            true => {
                Err(ProcessError::OverLimit("the transformation makes more than 128 MB".to_owned()))
            }
            false => self.work(bytes / VALUE_SIZE),
        }
    }

    pub(super) fn work(&self, steps: usize) -> Result<(), ProcessError> {
        self.steps.update(|done| done.saturating_add(steps));
        match self.steps.get() > MOST_STEPS {
            true => {
                Err(ProcessError::OverLimit("the transformation takes too much work".to_owned()))
            }
            false => Ok(()),
        }
    }

    pub(super) fn copy<'a>(&self, tree: &Tree<'a>) -> Result<Tree<'a>, ProcessError> {
        self.make(tree.size()).map(|()| tree.clone())
    }

    /// Fills a list with nulls until it has this index.
    pub(super) fn reach(
        &self,
        items: &mut Vec<Tree<'_>>,
        index: usize,
    ) -> Result<(), ProcessError> {
        if index >= items.len() {
            self.make((index - items.len()).saturating_add(1).saturating_mul(VALUE_SIZE))?;
            items.resize(index + 1, Tree::Null);
        }
        Ok(())
    }

    /// Starts on a new document, which will replace all that was made before.
    pub(super) fn restart(&self) {
        self.made.set(0);
    }
}
