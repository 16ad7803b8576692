//! Which field goes to which column.

use std::time::Instant;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use stoplog_api::{LogLevel, ProcessError};
use stoplog_kit::{Context, Pattern};
use stoplog_record::{Quoted, Schema, Text};

use super::properties::*;
use crate::error::Result;
use crate::sql::Dialect;
use crate::table::{Action, Change, Table};

const MOST_WARNINGS: usize = 1000;

/// Where a FlowFile's records go.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Target {
    pub(super) name: Vec<String>,
    pub(super) action: Action,
    pub(super) keys: String,
}

/// How records with these fields become rows.
pub(super) struct Plan {
    pub(super) target: Target,
    names: Vec<Text>,
    /// The field for each of the change's columns.
    pub(super) fields: Vec<usize>,
    pub(super) change: Change,
    pub(super) has_transactions: bool,
    pub(super) made: Instant,
}

impl Plan {
    pub(super) fn suits(&self, target: &Target, schema: &Schema) -> bool {
        self.target == *target && self.names.iter().eq(schema.fields().iter().map(|it| &it.name))
    }
}

pub(super) struct Matcher {
    context: Context,
    /// What is removed from names, if they are translated.
    removed: Option<Pattern>,
    warned: Mutex<HashSet<String>>,
}

impl Matcher {
    pub(super) fn new(context: &Context) -> Result<Self, ProcessError> {
        let pattern = match &*context.get::<String>(STRATEGY.name)? {
            _ if !context.get::<bool>(TRANSLATE.name)? => None,
            "REMOVE_UNDERSCORE" => Some("_".to_owned()),
            "REMOVE_SPACE" => Some(" ".to_owned()),
            "REMOVE_UNDERSCORE_AND_SPACE" => Some("[_ ]".to_owned()),
            "REMOVE_ALL_SPECIAL_CHAR" => Some("[^a-zA-Z0-9]".to_owned()),
            _ => Some(context.get(PATTERN.name)?),
        };
        let removed = pattern.map(|it| Pattern::new(PATTERN.name, &it)).transpose()?;
        Ok(Self { context: context.clone(), removed, warned: Mutex::default() })
    }

    fn warn_once(&self, message: String) {
        let mut warned = self.warned.lock();
        if warned.len() < MOST_WARNINGS && !warned.contains(&message) {
            self.context.log(LogLevel::Warn, &message);
            warned.insert(message);
        }
    }

    fn translated(&self, name: &str) -> Result<String, ProcessError> {
        let Some(pattern) = &self.removed else { return Ok(name.to_owned()) };
        let rest = pattern.regex.replace_all(name, "").map_err(|cause| pattern.gave_up(cause))?;
        Ok(rest.to_uppercase())
    }

    pub(super) fn plan(
        &self,
        dialect: Dialect,
        (target, table): (&Target, &Table),
        schema: &Schema,
    ) -> Result<Plan> {
        let (columns, shown) =
            (&table.columns, table.name.escape_debug().to_string().replace("\\\"", "\""));
        let mut by_name = HashMap::<String, Vec<usize>>::default();
        for (at, column) in columns.iter().enumerate() {
            by_name.entry(self.translated(&column.name)?).or_default().push(at);
        }
        let find = |name: &str| -> Result<Option<usize>> {
            let alike = by_name.get(&self.translated(name)?).map_or(&[][..], Vec::as_slice);
            match (alike.iter().find(|at| columns[**at].name == name), alike) {
                (Some(at), _) | (None, [at]) => Ok(Some(*at)),
                (None, []) => Ok(None),
                _ => Err(format!("{} matches several columns of {shown}", Quoted(name)).into()),
            }
        };

        let mut fields = vec![None; columns.len()];
        for (at, field) in schema.fields().iter().enumerate() {
            let name = Quoted(&field.name);
            let unmatched = || format!("the field {name} has no column in {shown}");
            match find(&field.name)?.map(|column| fields[column].replace(at)) {
                Some(None) => {}
                Some(Some(other)) => {
                    let other = Quoted(&schema.fields()[other].name);
                    return Err(format!("the fields {other} and {name} match one column").into());
                }
                None if self.context.is(UNMATCHED_FIELD.name, FAIL_ON_FIELD) => {
                    return Err(unmatched().into());
                }
                None => self.warn_once(format!("{}, and is left out", unmatched())),
            }
        }
        let matched = || (0..columns.len()).filter(|at| fields[*at].is_some());
        let lacking = |at: usize| {
            format!("the records have no field for the column {}", Quoted(&columns[at].name))
        };
        if matched().next().is_none() {
            return Err(format!("no field of the records has a column in {shown}").into());
        }

        let named = target.keys.split(',').map(str::trim).filter(|it| !it.is_empty());
        let key = |name| -> Result<_> {
            Ok(find(name)?.ok_or_else(|| format!("{shown} has no key column {}", Quoted(name)))?)
        };
        let primary = Vec::from_iter((0..columns.len()).filter(|at| columns[*at].is_key));
        let mut keys: Vec<usize> = match target.action {
            Action::Insert => Vec::new(),
            _ if !target.keys.trim().is_empty() => named.map(key).collect::<Result<_>>()?,
            Action::Delete => matched().collect(),
            Action::InsertIgnore if primary.iter().any(|at| fields[*at].is_none()) => Vec::new(),
            _ => primary,
        };
        keys.sort_unstable();
        keys.dedup();
        if let Some(at) = keys.iter().find(|at| fields[**at].is_none()) {
            return Err(format!("{}, which is a key", lacking(*at)).into());
        }
        if keys.is_empty() && !matches!(target.action, Action::Insert | Action::InsertIgnore) {
            return Err(format!("{shown} has no primary key; set '{}'", UPDATE_KEYS.name).into());
        }

        let others = matched().filter(|at| target.action != Action::Delete && !keys.contains(at));
        let order = Vec::from_iter(others.chain(keys.iter().copied()));
        let change = Change {
            dialect,
            action: target.action,
            table: table.name.clone(),
            allows_copy: table.allows_copy,
            columns: order.iter().map(|at| columns[*at].clone()).collect(),
            first_key: order.len() - keys.len(),
        };
        if target.action == Action::Update && change.first_key == 0 {
            return Err("the records have only keys, so there is nothing to update"
                .to_owned()
                .into());
        }
        for (at, column) in columns.iter().enumerate() {
            if change.inserts()
                && fields[at].is_none()
                && !column.is_nullable
                && !column.has_default
            {
                if self.context.is(UNMATCHED_COLUMN.name, FAIL_ON_COLUMN) {
                    return Err(lacking(at).into());
                } else if self.context.is(UNMATCHED_COLUMN.name, WARN_ON_COLUMN) {
                    self.warn_once(lacking(at));
                }
            }
        }
        Ok(Plan {
            target: target.clone(),
            names: schema.fields().iter().map(|field| field.name.clone()).collect(),
            fields: order.iter().filter_map(|at| fields[*at]).collect(),
            change,
            has_transactions: table.has_transactions,
            made: Instant::now(),
        })
    }
}
