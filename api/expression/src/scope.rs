//! What one evaluation can read, and how much work it has left.

use std::borrow::Cow;
use std::cell::Cell;

use stoplog_api::FlowFile;

use crate::environment;
use crate::error::{EvaluationError, Outcome};
use crate::parameters::Variables;
use crate::value::Value;

/// A fact about a FlowFile that reads like an attribute, and hides one of the same name.
#[derive(Clone, Copy)]
pub(crate) struct Property {
    name: &'static str,
    read: fn(&FlowFile) -> u64,
}

const PROPERTIES: [Property; 6] = [
    Property { name: "entryDate", read: |flowfile| flowfile.entry_date },
    Property { name: "fileSize", read: FlowFile::size },
    Property { name: "flowFileId", read: |flowfile| flowfile.id },
    Property { name: "lastQueueDate", read: |flowfile| flowfile.placement.date },
    Property { name: "lineageStartDate", read: |flowfile| flowfile.lineage_start_date },
    Property { name: "queueDateIndex", read: |flowfile| flowfile.placement.index },
];

impl Property {
    pub(crate) fn named(name: &str) -> Option<Self> {
        PROPERTIES.into_iter().find(|property| property.name == name)
    }
}

/// Results may borrow for `'a`; `'w` is the evaluation itself.
pub(crate) struct Scope<'a, 'w> {
    pub(crate) flowfile: Option<&'a FlowFile>,
    pub(crate) values: &'a [(&'a str, &'a str)],
    pub(crate) state: &'w dyn Fn(&str) -> Option<Cow<'a, str>>,
    pub(crate) variables: &'a Variables,
    pub(crate) work_left: &'w Cell<usize>,
    /// How many levels of nesting the enclosing `evaluateELString` calls have used.
    pub(crate) depth: usize,
}

impl<'a> Scope<'a, '_> {
    pub(crate) fn look_up(&self, name: &str) -> Value<'a> {
        Property::named(name).map_or_else(|| self.named(name).into(), |it| self.property(it))
    }

    /// The value of a name that is not a [`Property`].
    #[inline]
    pub(crate) fn named(&self, name: &str) -> Option<&'a str> {
        self.given(name)
            .or_else(|| self.flowfile?.attribute(name))
            .or_else(|| self.variables.iter().find_map(|group| group.get(name)).map(String::as_str))
            .or_else(|| environment::variable(name))
    }

    pub(crate) fn property(&self, Property { name, read }: Property) -> Value<'a> {
        match self.flowfile {
            Some(flowfile) if self.given(name).is_none() => read(flowfile).cast_signed().into(),
            _ => self.named(name).into(),
        }
    }

    #[inline]
    fn given(&self, name: &str) -> Option<&'a str> {
        self.values.iter().find(|pair| pair.0 == name).map(|pair| pair.1)
    }

    /// What a pattern over names can select. The environment is left out.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> {
        let properties = self.flowfile.into_iter().flat_map(|_| PROPERTIES);
        let attributes = self.flowfile.into_iter().flat_map(|flowfile| flowfile.attributes.iter());
        let of_flowfile = attributes
            .filter(|(name, _)| Property::named(name).is_none())
            .map(|(name, value)| (name, value.into()))
            .chain(properties.map(|property| (property.name, self.property(property))));
        let given = self.values.iter().map(|&(name, value)| (name, value.into()));
        given.chain(of_flowfile.filter(|(name, _)| self.given(name).is_none()))
    }

    #[inline]
    pub(crate) fn charge(&self, work: usize) -> Outcome<()> {
        let left = self.work_left.get().checked_sub(work);
        self.work_left.set(left.unwrap_or(0));
        left.map(drop).ok_or_else(|| EvaluationError::TooMuchWork.into())
    }
}
