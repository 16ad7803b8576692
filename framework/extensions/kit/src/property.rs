//! The kinds of property that come up again and again.

use stoplog_api::{LogLevel, PropertyDescriptor as Property, PropertyKind};

/// One or more.
pub const COUNT: PropertyKind = PropertyKind::Integer(1, i32::MAX as i64);
/// None or more.
pub const COUNT_OR_ZERO: PropertyKind = PropertyKind::Integer(0, i32::MAX as i64);

/// NiFi's choice of an encoding.
pub const CHARACTER_SET: Property = Property::new(
    "Character Set",
    PropertyKind::Unsupported("text is always UTF-8"),
    "The encoding of the content's text.",
)
.default("UTF-8")
.formerly(&["character-set"]);

type Text = &'static str;

/// A property that always has a value.
pub const fn with_default(name: Text, kind: PropertyKind, default: Text, about: Text) -> Property {
    Property::new(name, kind, about).required().default(default)
}

/// True or false.
pub const fn flag(name: Text, default: bool, about: Text) -> Property {
    with_default(name, PropertyKind::Boolean, if default { "true" } else { "false" }, about)
}

/// One of these values, and by default the first.
pub const fn choice(name: Text, values: &'static [Text], about: Text) -> Property {
    with_default(name, PropertyKind::OneOf(values), values[0], about)
}

/// Optional text that may hold expressions.
pub const fn template(name: Text, about: Text) -> Property {
    Property::new(name, PropertyKind::Text, about).expressions()
}

/// A setting of NiFi's that changes no result here, so that any value will do.
pub const fn without_effect(name: Text, why: Text) -> Property {
    Property::new(name, PropertyKind::Text, why).expressions()
}

/// Refuses a condition without an expression, unless it is plainly `true` or `false`.
pub fn check_condition(text: &str) -> Result<(), String> {
    match ["true", "false"].iter().any(|word| text.trim().eq_ignore_ascii_case(word)) {
        true => Ok(()),
        false => Err("this can never be true; write a condition such as ${a:equals('b')}".into()),
    }
}

/// The value that a flow sets for a property, among those given to a descriptor's `relationships`.
pub fn given<'a>(set: &[(&'a str, &'a str)], name: &str) -> Option<&'a str> {
    set.iter().find(|pair| pair.0 == name).map(|pair| pair.1)
}

/// The names of the properties that the user has added.
pub fn added<'a>(set: &[(&'a str, &str)], declared: &[Property]) -> impl Iterator<Item = &'a str> {
    set.iter().map(|pair| pair.0).filter(|name| !declared.iter().any(|it| it.is_named(name)))
}

/// The level that a property names, in any case.
pub fn level(text: &str) -> Option<LogLevel> {
    use LogLevel::*;
    let levels =
        [("trace", Trace), ("debug", Debug), ("info", Info), ("warn", Warn), ("error", Error)];
    levels.into_iter().find(|(name, _)| text.trim().eq_ignore_ascii_case(name)).map(|it| it.1)
}
