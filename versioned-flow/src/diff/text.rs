//! A diff as people read it.

use std::fmt;
use std::time::{Duration, Instant};

use similar::{ChangeTag, TextDiff};

use super::{Action, Change, FieldChange, FlowDiff, Shown, Subject};
use crate::outline::printable;

/// Longer values are shown one above the other.
const LONGEST_INLINE: usize = 60;
/// After this, long texts are shown with more lines marked than need be.
const PATIENCE: Duration = Duration::from_secs(2);

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Component(kind) => kind.fmt(f),
            Self::ParameterContext => f.pad("parameter context"),
            Self::File => f.pad("file"),
        }
    }
}

impl serde::Serialize for Subject {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The changes and a line that sums up. The alternate form, `{:#}`, also lists what is only drawn
/// or identified differently.
impl fmt::Display for FlowDiff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (deadline, lists_all) = (Instant::now() + PATIENCE, f.alternate());
        let lists = [
            ("", &self.changes, true),
            ("On the canvas only:\n", &self.canvas, lists_all),
            ("Identifiers:\n", &self.identifiers, lists_all),
        ];
        for (title, list, _) in
            lists.iter().filter(|(_, list, is_shown)| *is_shown && !list.is_empty())
        {
            f.write_str(title)?;
            list.iter().try_for_each(|change| write_change(f, change, deadline))?;
            writeln!(f)?;
        }
        let counted = |(count, what): (usize, &str)| (count > 0).then(|| format!("{count} {what}"));
        let count = |action| self.changes.iter().filter(|it| it.action == action).count();
        let counts =
            [(Action::Added, "added"), (Action::Removed, "removed"), (Action::Changed, "changed")];
        let counts = Vec::from_iter(
            counts.iter().filter_map(|(action, what)| counted((count(*action), what))),
        );
        let mut parts =
            vec![if self.is_same() { "no differences".to_owned() } else { counts.join(", ") }];
        parts.extend(counted((self.canvas.len(), "moved or redrawn on the canvas")));
        parts.extend(counted((
            self.identifiers.len(),
            "with a new identifier, which a node takes for new",
        )));
        writeln!(f, "{}", parts.join("; "))
    }
}

fn write_change(f: &mut fmt::Formatter<'_>, change: &Change, deadline: Instant) -> fmt::Result {
    let sign = match change.action {
        Action::Added => '+',
        Action::Removed => '-',
        Action::Changed => '~',
    };
    match change.kind {
        Subject::File => writeln!(f, "{sign} the rest of the file")?,
        kind => writeln!(f, "{sign} {kind} '{}'", printable(&change.path))?,
    }
    for FieldChange { field, before, after } in &change.fields {
        write!(f, "    {}:", printable(&field.join(".")))?;
        let (old, new) = (text(before), text(after));
        let is_long = [old, new].iter().any(|text| text.chars().nth(LONGEST_INLINE).is_some());
        if old.contains('\n')
            || new.contains('\n')
            || is_long && before.is_some() && after.is_some()
        {
            writeln!(f)?;
            write_lines(f, old, new, deadline)?;
            continue;
        }
        match (change.action, before, after) {
            (Action::Added, _, only) | (Action::Removed, only, _) => {
                writeln!(f, " {}", inline(only))?
            }
            (_, Some(Shown::Secret), Some(Shown::Secret)) => {
                writeln!(f, " (secret) → (another secret)")?
            }
            _ => writeln!(f, " {} → {}", inline(before), inline(after))?,
        }
    }
    Ok(())
}

fn text(value: &Option<Shown>) -> &str {
    if let Some(Shown::Text(text)) = value { text } else { "" }
}

fn inline(value: &Option<Shown>) -> String {
    match value {
        None => "(unset)".to_owned(),
        Some(Shown::Secret) => "(secret)".to_owned(),
        Some(Shown::Text(text)) if text.is_empty() || text.trim() != text => {
            format!("'{}'", printable(text))
        }
        Some(Shown::Text(text)) => printable(text),
    }
}

/// The lines that differ, each with one beside it.
fn write_lines(f: &mut fmt::Formatter<'_>, old: &str, new: &str, deadline: Instant) -> fmt::Result {
    let [old, new] =
        [old, new].map(|text| Vec::from_iter(text.split('\n').filter(|_| !text.is_empty())));
    let lines = TextDiff::configure().deadline(deadline).diff_slices(&old, &new);
    for (place, steps) in lines.grouped_ops(1).iter().enumerate() {
        if place > 0 {
            writeln!(f, "      …")?;
        }
        for line in steps.iter().flat_map(|step| lines.iter_changes(step)) {
            let sign = match line.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            writeln!(f, "{}", format!("      {sign} {}", printable(line.value())).trim_end())?;
        }
    }
    Ok(())
}
