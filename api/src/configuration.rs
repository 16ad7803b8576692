//! A component's properties as far as they are known before it runs, for judging them together.

use std::str::FromStr;

use crate::Properties;

/// Says what is wrong with the property of this name, set or not, in view of the others.
pub type JointCheck = fn(&Configuration<'_>, &str) -> Result<(), String>;

/// The properties that a flow sets for one component. Each is valid by itself.
#[derive(Debug, Clone, Copy)]
pub struct Configuration<'a> {
    properties: Properties,
    set: &'a [(&'a str, Option<&'a str>)],
}

impl<'a> Configuration<'a> {
    /// `set` has current names, and no value where that is known only at run time.
    pub fn new(properties: Properties, set: &'a [(&'a str, Option<&'a str>)]) -> Self {
        Self { properties, set }
    }

    /// The name and the fault of each property whose [`JointCheck`] fails.
    pub fn faults(&self) -> impl Iterator<Item = (&'a str, String)> {
        let declared = self.properties.declared.iter().map(|it| (it.name, it.joint_check));
        let added = self.added().map(|name| (name, self.properties.added().joint_check));
        declared.chain(added).filter_map(|(name, check)| Some((name, check?(self, name).err()?)))
    }

    /// Whether the flow itself gives the property a value.
    pub fn is_set(&self, name: &str) -> bool {
        self.set.iter().any(|pair| pair.0 == name)
    }

    /// The flow's value or else the default; `None` also if it is known only at run time.
    pub fn value(&self, name: &str) -> Option<&'a str> {
        match self.set.iter().find(|pair| pair.0 == name) {
            Some((_, value)) => *value,
            None => self.properties.find(name)?.default,
        }
    }

    /// Whether the property is known to have this value, in any case.
    pub fn is(&self, name: &str, value: &str) -> bool {
        self.value(name).is_some_and(|it| it.eq_ignore_ascii_case(value))
    }

    /// The names of the properties that the user added.
    pub fn added(&self) -> impl Iterator<Item = &'a str> {
        self.set.iter().map(|pair| pair.0).filter(|name| self.properties.find(name).is_none())
    }

    /// Fails if `name` is unset although `other` has this value.
    pub fn require_when(&self, name: &str, other: &str, value: &str) -> Result<(), String> {
        match self.is(other, value) && !self.is_set(name) {
            true => Err(format!("it is required when '{other}' is '{value}'")),
            false => Ok(()),
        }
    }

    /// Fails if `name` is less than `least`, with both read as `T`.
    pub fn require_at_least<T: FromStr + Ord>(
        &self,
        name: &str,
        least: &str,
    ) -> Result<(), String> {
        match [name, least].map(|it| self.value(it)?.parse::<T>().ok()) {
            [Some(value), Some(bound)] if value < bound => {
                Err(format!("it is less than '{least}'"))
            }
            _ => Ok(()),
        }
    }
}
