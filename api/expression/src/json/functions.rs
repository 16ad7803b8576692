//! The functions that a JSON path can call, such as `length()`.

use super::select::Search;
use super::{Json, JsonError};

#[derive(Clone, Copy)]
pub(super) enum Function {
    Length,
    Keys,
    Concat,
    Append,
    /// The item at this index or, if there is none, at the argument's.
    Item(Option<i64>),
    /// Works on a list of numbers that is not empty.
    Aggregate(fn(&[f64]) -> f64),
}

pub(super) const FUNCTIONS: [(&str, Function); 13] = [
    ("length", Function::Length),
    ("size", Function::Length),
    ("keys", Function::Keys),
    ("concat", Function::Concat),
    ("append", Function::Append),
    ("first", Function::Item(Some(0))),
    ("last", Function::Item(Some(-1))),
    ("index", Function::Item(None)),
    ("sum", Function::Aggregate(|numbers| numbers.iter().sum())),
    ("min", Function::Aggregate(|numbers| numbers.iter().copied().fold(f64::INFINITY, f64::min))),
    ("max", Function::Aggregate(|numbers| numbers.iter().copied().fold(-f64::INFINITY, f64::max))),
    ("avg", Function::Aggregate(mean)),
    ("stddev", Function::Aggregate(standard_deviation)),
];

fn mean(numbers: &[f64]) -> f64 {
    numbers.iter().sum::<f64>() / numbers.len() as f64
}

fn standard_deviation(numbers: &[f64]) -> f64 {
    let centre = mean(numbers);
    mean(&numbers.iter().map(|number| (number - centre).powi(2)).collect::<Vec<_>>()).sqrt()
}

impl Function {
    /// The list that a function after a scan works on. `$..a.length()` counts what the matches hold.
    pub(super) fn gather<'d, 'a>(
        self,
        matches: &[&'d Json<'a>],
    ) -> impl Iterator<Item = &'d Json<'a>> {
        let opens = matches!(self, Self::Length);
        matches.iter().flat_map(move |&value| {
            value.children().take_while(move |_| opens).chain((!opens).then_some(value))
        })
    }

    /// `None` if the subject has no such result, such as the sum of no numbers.
    pub(super) fn apply<'a>(
        self,
        search: &Search<'_, 'a>,
        subject: &Json<'a>,
        arguments: &[Json<'a>],
    ) -> Result<Option<Json<'a>>, JsonError> {
        let items = subject.items().unwrap_or_default();
        let spread = arguments.iter().flat_map(|it| it.items().unwrap_or(std::slice::from_ref(it)));
        if matches!(self, Self::Keys | Self::Concat | Self::Append | Self::Aggregate(_)) {
            search.charge(subject.size() / size_of::<Json<'_>>())?;
        }
        Ok(match self {
            Self::Length => {
                let count = arguments.first().unwrap_or(subject).count();
                Some(count.map_or(Json::Null, |count| Json::Whole(count as i64)))
            }
            Self::Keys => Some(match subject {
                Json::Object(members) => {
                    Json::Array(members.iter().map(|it| Json::Text(it.0.clone())).collect())
                }
                _ => Json::Null,
            }),
            Self::Concat => {
                let texts = items.iter().filter(|item| matches!(item, Json::Text(_)));
                Some(Json::Text(
                    texts.chain(spread).map(Json::to_attribute).collect::<String>().into(),
                ))
            }
            Self::Append => {
                let mut result = search.copy(subject)?;
                if let Json::Array(items) = &mut result {
                    items.extend_from_slice(arguments);
                }
                Some(result)
            }
            Self::Item(index) => {
                let index = index.or_else(|| Some(arguments.first()?.decimal()? as i64));
                let index =
                    index.map(|index| if index < 0 { index + items.len() as i64 } else { index });
                let item = index.and_then(|index| items.get(usize::try_from(index).ok()?));
                item.map(|item| search.copy(item)).transpose()?
            }
            Self::Aggregate(aggregate) => {
                let numbers: Vec<_> =
                    items.iter().chain(spread).filter_map(Json::decimal).collect();
                (!numbers.is_empty()).then(|| Json::Decimal(aggregate(&numbers)))
            }
        })
    }
}
