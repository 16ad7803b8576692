//! Follows a path through a document, within limits of work and memory.

use std::borrow::Cow;
use std::cell::Cell;

use smallvec::{SmallVec, smallvec};

use super::syntax::{Call, Operand, Path, Step};
use super::{Json, JsonError};

/// Values looked at. A filter inside a scan can make this grow with the square of the document.
const MAX_VISITS: usize = 200_000_000;
/// Values selected at once.
const MAX_SELECTED: usize = 4 << 20;
/// Bytes copied into results.
const MAX_COPIED: usize = 64 << 20;

type Selected<'d, 'a> = SmallVec<[&'d Json<'a>; 4]>;
pub(super) type Found<'d, 'a> = Result<Option<Cow<'d, Json<'a>>>, JsonError>;

pub(super) struct Search<'d, 'a> {
    root: &'d Json<'a>,
    visits: Cell<usize>,
    copied: Cell<usize>,
}

impl<'d, 'a> Search<'d, 'a> {
    pub(super) fn new(root: &'d Json<'a>) -> Self {
        Self { root, visits: Cell::new(0), copied: Cell::new(0) }
    }

    pub(super) fn charge(&self, visits: usize) -> Result<(), JsonError> {
        self.visits.update(|sum| sum + visits);
        let is_over = self.visits.get() > MAX_VISITS;
        if is_over { Err(JsonError::Limit("the work of the JSON path")) } else { Ok(()) }
    }

    pub(super) fn charge_copy(&self, bytes: usize) -> Result<(), JsonError> {
        self.copied.update(|sum| sum + bytes);
        if self.copied.get() > MAX_COPIED {
            return Err(JsonError::Limit("the size of the JSON path's result"));
        }
        self.charge(bytes / size_of::<Json<'_>>())
    }

    /// Runs `work`, whose copies are all gone when it returns.
    pub(super) fn briefly<T>(&self, work: impl FnOnce() -> T) -> T {
        let copied = self.copied.get();
        let result = work();
        self.copied.set(copied);
        result
    }

    pub(super) fn copy(&self, value: &Json<'a>) -> Result<Json<'a>, JsonError> {
        self.charge_copy(value.size()).map(|()| value.clone())
    }

    pub(super) fn operand<'v>(&self, operand: &'v Operand, current: &'v Json<'a>) -> Found<'v, 'a>
    where
        'd: 'v,
    {
        match operand {
            Operand::Literal(literal) => Ok(Some(Cow::Borrowed(literal))),
            Operand::Path(path) => self.value(path, current),
        }
    }

    /// The values of the document that a change applies to.
    pub(super) fn targets(&self, path: &Path) -> Result<Selected<'d, 'a>, JsonError> {
        if path.call.is_some() {
            return Err(JsonError::WrongType("part of the document"));
        }
        Ok(self.follow(&path.steps, self.root)?.unwrap_or_default())
    }

    pub(super) fn value<'v>(&self, path: &Path, current: &'v Json<'a>) -> Found<'v, 'a>
    where
        'd: 'v,
    {
        let (steps, merged) = match (&path.call, path.steps.split_last()) {
            (None, Some((Step::Names(names), before))) if names.len() > 1 => (before, Some(names)),
            _ => (&path.steps[..], None),
        };
        let start = if path.from_root { self.root } else { current };
        let Some(selected) = self.follow(steps, start)? else { return Ok(None) };
        if let Some(call) = path.call.as_ref().filter(|_| path.gathers()) {
            let gathered = call.function.gather(&selected).map(|value| self.copy(value));
            return self.call(call, &Json::Array(gathered.collect::<Result<_, _>>()?));
        }
        let finish = |value: &'v Json<'a>| match (&path.call, merged) {
            (Some(call), _) => self.call(call, value),
            (_, Some(names)) => {
                self.merge(names, value, matches!(steps.last(), Some(Step::Descendants)))
            }
            _ => Ok(Some(Cow::Borrowed(value))),
        };
        if steps.iter().all(|step| step.is_definite(false)) {
            return selected.first().map_or(Ok(None), |only| finish(only));
        }
        let mut results = Vec::new();
        for value in selected {
            match finish(value)? {
                Some(Cow::Borrowed(result)) => results.push(self.copy(result)?),
                Some(Cow::Owned(result)) => results.push(result),
                None if path.call.is_some() => return Ok(None),
                None => {}
            }
        }
        Ok(Some(Cow::Owned(Json::Array(results))))
    }

    fn call<'v>(&self, call: &Call, subject: &Json<'a>) -> Found<'v, 'a> {
        let mut arguments = Vec::new();
        for argument in &call.arguments {
            let Some(value) = self.operand(argument, self.root)? else { return Ok(None) };
            arguments.push(self.copy(&value)?);
        }
        let Some(result) = call.function.apply(self, subject, &arguments)? else { return Ok(None) };
        self.value(&call.rest, &result)?.map(|value| self.copy(&value).map(Cow::Owned)).transpose()
    }

    fn merge<'v>(&self, names: &[String], value: &Json<'a>, needs_all: bool) -> Found<'v, 'a> {
        let Json::Object(members) = value else { return Ok(None) };
        self.charge(names.len() * members.len())?;
        let mut merged = Vec::new();
        for name in names {
            match members.iter().find(|member| member.0 == *name) {
                Some((name, value)) => {
                    self.charge_copy(name.len())?;
                    merged.push((name.clone(), self.copy(value)?));
                }
                None if needs_all => return Ok(None),
                None => {}
            }
        }
        Ok(Some(Cow::Owned(Json::Object(merged))))
    }

    /// `None` if the path breaks off while it still names one value.
    fn follow<'v>(
        &self,
        steps: &[Step],
        start: &'v Json<'a>,
    ) -> Result<Option<Selected<'v, 'a>>, JsonError>
    where
        'd: 'v,
    {
        let mut selected: Selected<'v, 'a> = smallvec![start];
        let (mut is_definite, mut is_scanning) = (true, false);
        for step in steps {
            self.charge(1)?;
            let mut next = Selected::new();
            for value in selected {
                if !self.step(step, value, is_scanning, &mut next)? && is_definite {
                    return Ok(None);
                } else if next.len() > MAX_SELECTED {
                    return Err(JsonError::Limit(
                        "the number of values that the JSON path selects",
                    ));
                }
            }
            is_definite &= step.is_definite(false);
            is_scanning = matches!(step, Step::Descendants);
            selected = next;
        }
        Ok(Some(selected))
    }

    /// Adds what one step selects in one value, and returns whether the step applies to it.
    fn step<'v>(
        &self,
        step: &Step,
        value: &'v Json<'a>,
        is_scanning: bool,
        out: &mut Selected<'v, 'a>,
    ) -> Result<bool, JsonError>
    where
        'd: 'v,
    {
        let (before, length) = (out.len(), value.count().unwrap_or(0));
        let from_end = |index: i64| if index < 0 { index + length as i64 } else { index };
        match (step, value) {
            (Step::Names(names), Json::Object(_)) => {
                self.charge(names.len() * length)?;
                out.extend(names.iter().filter_map(|name| value.get(name)));
                return Ok(names.len() > 1 || out.len() > before);
            }
            (Step::Indexes(indexes), Json::Array(items)) => {
                self.charge(indexes.len())?;
                let item = |&index| items.get(usize::try_from(from_end(index)).ok()?);
                out.extend(indexes.iter().filter_map(item));
            }
            (&Step::Slice(start, end), Json::Array(items)) => {
                let bound = |index| from_end(index).clamp(0, length as i64) as usize;
                out.extend(
                    items.get(start.map_or(0, bound)..end.map_or(length, bound)).unwrap_or(&[]),
                );
            }
            (Step::Children, _) => out.extend(value.children()),
            (Step::Descendants, _) => self.descend(value, out)?,
            // The scan reaches the items by itself.
            (Step::Filter(_), Json::Array(_)) if is_scanning => {}
            (Step::Filter(filter), Json::Array(_) | Json::Object(_)) => {
                for candidate in value.items().unwrap_or(std::slice::from_ref(value)) {
                    if self.briefly(|| filter.accepts(self, candidate))? {
                        out.push(candidate);
                    }
                }
            }
            _ => return Ok(false),
        }
        self.charge(1 + out.len() - before).map(|()| true)
    }

    fn descend<'v>(
        &self,
        value: &'v Json<'a>,
        out: &mut Selected<'v, 'a>,
    ) -> Result<(), JsonError> {
        let Some(length) = value.count() else { return Ok(()) };
        self.charge(length)?;
        out.push(value);
        value.children().try_for_each(|child| self.descend(child, out))
    }
}
