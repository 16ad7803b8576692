use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use jiff::SignedDuration;

use super::{Text, Value};

/// How finely a time is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default)]
#[allow(missing_docs)]
pub enum TimeUnit {
    #[default]
    Millis,
    Micros,
    Nanos,
}

impl TimeUnit {
    pub(crate) fn nanos(self) -> i64 {
        match self {
            Self::Millis => 1_000_000,
            Self::Micros => 1000,
            Self::Nanos => 1,
        }
    }

    /// The coarsest that holds `time`.
    pub(crate) fn of(time: SignedDuration) -> Self {
        let holds = |unit: &Self| i64::from(time.subsec_nanos()) % unit.nanos() == 0;
        [Self::Millis, Self::Micros].into_iter().find(holds).unwrap_or(Self::Nanos)
    }

    /// The length of `count` of them.
    pub(crate) fn times(self, count: i64) -> SignedDuration {
        match self {
            Self::Millis => SignedDuration::from_millis(count),
            Self::Micros => SignedDuration::from_micros(count),
            Self::Nanos => SignedDuration::from_nanos(count),
        }
    }
}

/// A named type of byte strings of one length.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Fixed {
    pub name: String,
    pub size: usize,
}

/// A named type of strings from a list.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Enumeration {
    pub name: String,
    pub symbols: Vec<Text>,
}

/// What a field may hold. The types are Avro's, as schemas are given in its language.
#[derive(Debug, Clone, PartialEq, Hash)]
#[allow(missing_docs)]
pub enum DataType {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    /// `precision` digits, of which `scale` follow the point. Avro stores it as bytes or `fixed`.
    Decimal {
        precision: u32,
        scale: u32,
        fixed: Option<Arc<Fixed>>,
    },
    String,
    Enum(Arc<Enumeration>),
    Bytes,
    Fixed(Arc<Fixed>),
    Date,
    Time(TimeUnit),
    Timestamp(TimeUnit),
    Array(Box<DataType>),
    Map(Box<DataType>),
    Record(Arc<Schema>),
    /// Any of these, none of which is a choice itself.
    Choice(Vec<DataType>),
}

impl DataType {
    pub(crate) fn decimal(whole_digits: u32, scale: u32) -> Self {
        Self::Decimal { precision: whole_digits.saturating_add(scale).max(1), scale, fixed: None }
    }

    /// NiFi's name for it, whether or not it holds null.
    pub fn name(&self) -> &'static str {
        match self.non_null() {
            Self::Null => "NULL",
            Self::Boolean => "BOOLEAN",
            Self::Int => "INT",
            Self::Long => "LONG",
            Self::Float => "FLOAT",
            Self::Double => "DOUBLE",
            Self::Decimal { .. } => "DECIMAL",
            Self::String => "STRING",
            Self::Enum(_) => "ENUM",
            Self::Bytes | Self::Fixed(_) => "BYTES",
            Self::Date => "DATE",
            Self::Time(_) => "TIME",
            Self::Timestamp(_) => "TIMESTAMP",
            Self::Array(_) => "ARRAY",
            Self::Map(_) => "MAP",
            Self::Record(_) => "RECORD",
            Self::Choice(_) => "CHOICE",
        }
    }

    /// The types of a choice, or else this one.
    pub fn members(&self) -> &[Self] {
        match self {
            Self::Choice(members) => members,
            _ => std::slice::from_ref(self),
        }
    }

    /// The other type of a choice between null and one other, or else this one.
    #[inline]
    pub fn non_null(&self) -> &Self {
        match self.members() {
            [Self::Null, other] | [other, Self::Null] | [other] => other,
            _ => self,
        }
    }

    /// A type that holds null as well.
    pub fn nullable(&self) -> Self {
        Self::Null.merge(self)
    }

    /// Whether `value` is of this kind as it is. What it contains is not looked at.
    #[inline]
    pub(crate) fn admits(&self, value: &Value) -> bool {
        match (self, value) {
            (Self::Int, Value::Integer(whole)) => i32::try_from(*whole).is_ok(),
            (Self::Enum(known), Value::String(text)) => known.symbols.contains(text),
            (Self::Fixed(fixed), Value::Bytes(bytes)) => fixed.size == bytes.len(),
            (Self::Record(schema), Value::Record(record)) => {
                Arc::ptr_eq(schema, &record.schema) || *schema == record.schema
            }
            (Self::Choice(members), _) => members.iter().any(|member| member.admits(value)),
            (Self::Null, Value::Null | Value::Missing)
            | (Self::Boolean, Value::Boolean(_))
            | (Self::Long, Value::Integer(_))
            | (Self::Float | Self::Double, Value::Float(_))
            | (Self::Double, Value::Double(_))
            | (Self::Float | Self::Double, Value::Integer(_) | Value::Number(_))
            | (Self::Decimal { .. }, Value::Integer(_) | Value::Number(_))
            | (Self::String, Value::String(_))
            | (Self::Bytes, Value::Bytes(_))
            | (Self::Date, Value::Date(_))
            | (Self::Time(_), Value::Time(_))
            | (Self::Timestamp(_), Value::Timestamp(_))
            | (Self::Array(_), Value::Array(_))
            | (Self::Map(_), Value::Map(_)) => true,
            _ => false,
        }
    }

    /// A type that holds the values of both.
    pub(crate) fn merge(&self, other: &Self) -> Self {
        let mut members = self.members().to_vec();
        for added in other.members() {
            let merged = (members.iter().enumerate())
                .find_map(|(at, member)| Some((at, member.merge_alike(added)?)));
            match merged {
                _ if members.contains(added) => {}
                Some((at, merged)) => members[at] = merged,
                None => members.push(added.clone()),
            }
        }
        match <[Self; 1]>::try_from(members) {
            Ok([only]) => only,
            Err(members) => Self::Choice(members),
        }
    }

    fn merge_alike(&self, other: &Self) -> Option<Self> {
        let digits = |it: &Self| match *it {
            Self::Int => Some((10, 0)),
            Self::Long => Some((19, 0)),
            Self::Decimal { precision, scale, .. } => Some((precision - scale, scale)),
            _ => None,
        };
        Some(match (self, other) {
            (Self::Int, Self::Long) | (Self::Long, Self::Int) => Self::Long,
            (Self::Int | Self::Float, Self::Double) | (Self::Double, Self::Int | Self::Float) => {
                Self::Double
            }
            (Self::Time(a), Self::Time(b)) => Self::Time(*a.max(b)),
            (Self::Timestamp(a), Self::Timestamp(b)) => Self::Timestamp(*a.max(b)),
            (Self::Array(a), Self::Array(b)) => Self::Array(Box::new(a.merge(b))),
            (Self::Map(a), Self::Map(b)) => Self::Map(Box::new(a.merge(b))),
            (Self::Record(a), Self::Record(b)) => Self::Record(Schema::merge(a, b)),
            _ => {
                let (a, b) = (digits(self)?, digits(other)?);
                Self::decimal(a.0.max(b.0), a.1.max(b.1))
            }
        })
    }
}

/// Shows its [name](Self::name) in lower case.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name().to_lowercase())
    }
}

/// One field of a schema.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    /// Its name.
    pub name: Text,
    /// What it may hold.
    pub data_type: DataType,
    /// Its value where the input does not mention it.
    pub default: Option<Value>,
    /// Other names that the input may use.
    pub aliases: Vec<Text>,
}

impl Field {
    /// A field that may be null.
    pub fn new(name: &str, data_type: &DataType) -> Self {
        let data_type = data_type.nullable();
        Self { name: name.into(), data_type, default: None, aliases: Vec::new() }
    }
}

/// The fields of a kind of record.
#[derive(Debug, Clone, Default)]
pub struct Schema {
    fields: Vec<Field>,
    positions: HashMap<Text, usize>,
    defaulted: Vec<usize>,
    /// Its full name in Avro.
    pub(crate) name: Option<String>,
    /// The name under which a registry has it.
    pub(crate) registered_as: Option<String>,
    /// It in Avro's language: as it was given, or else made when first needed.
    pub(crate) avro_text: OnceLock<Result<String, String>>,
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.fields == other.fields
    }
}

/// Covers the names and types of the fields.
impl Hash for Schema {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fields.len().hash(state);
        self.fields.iter().for_each(|field| (&field.name, &field.data_type).hash(state));
    }
}

impl Schema {
    /// A schema of these fields, whose names must differ.
    pub fn new(fields: Vec<Field>) -> Self {
        let numbered = || fields.iter().zip(0..);
        let aliases =
            numbered().flat_map(|(field, at)| field.aliases.iter().map(move |it| (it.clone(), at)));
        let names = numbered().map(|(field, at)| (field.name.clone(), at));
        let positions = aliases.chain(names).collect();
        let has_default = |field: &Field| field.default.as_ref().is_some_and(|it| !it.is_null());
        let defaulted = numbered().filter(|(it, _)| has_default(it)).map(|(_, at)| at).collect();
        Self { fields, positions, defaulted, ..Self::default() }
    }

    /// Its fields.
    #[inline]
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Where the field with this name or alias is.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// Like [`position`](Self::position), but quick if the field is at `guess`.
    #[inline]
    pub(crate) fn position_near(&self, name: &str, guess: usize) -> Option<usize> {
        match self.fields.get(guess) {
            Some(field) if field.name == name => Some(guess),
            _ => self.position(name),
        }
    }

    /// A name that two of its fields have.
    pub(crate) fn repeated_name(&self) -> Option<&str> {
        let mut names = self.fields.iter().map(|field| field.name.as_str()).enumerate();
        names.find(|(at, name)| self.position(name) != Some(*at)).map(|(_, name)| name)
    }

    pub(super) fn defaulted(&self) -> &[usize] {
        &self.defaulted
    }

    /// A schema of the same name with other fields.
    pub(crate) fn with_fields(&self, fields: Vec<Field>) -> Arc<Self> {
        Arc::new(Self { name: self.name.clone(), ..Self::new(fields) })
    }

    /// A schema that holds the records of both.
    pub(crate) fn merge(first: &Arc<Self>, second: &Arc<Self>) -> Arc<Self> {
        if Arc::ptr_eq(first, second) || first == second {
            return first.clone();
        }
        let known = first.fields.iter().map(|field| {
            let other = second.position(&field.name).map(|at| &second.fields[at].data_type);
            let data_type = field.data_type.merge(other.unwrap_or(&DataType::Null));
            Field { data_type, ..field.clone() }
        });
        let added = (second.fields.iter().filter(|field| first.position(&field.name).is_none()))
            .map(|field| Field { data_type: field.data_type.nullable(), ..field.clone() });
        first.with_fields(known.chain(added).collect())
    }
}
