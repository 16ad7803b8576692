//! Functions that take no subject, and `evaluateELString`.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};

use uuid::Uuid;

use super::Kind::{Any, Boolean, Number, Pattern, Text};
use super::{Function, Kind, Run, function, on_text_or};
use crate::arguments::{Arguments, Prepare, erased};
use crate::error::{Excerpt, Failure, Outcome};
use crate::limits::{MAX_NESTING, compile_work};
use crate::parser::{self, Compilation};
use crate::scope::Scope;
use crate::value::Value;

pub(super) const fn standalone(
    name: &'static str,
    arguments: &'static [Kind],
    result: Kind,
    run: Run,
) -> Function {
    Function { subject: None, ..function(Any, name, arguments, result, run) }
}

pub(super) const ALL: &[Function] = &[
    standalone("literal", &[Any], Text, |_, args| Ok(args.text(0)?.into())),
    standalone("UUID", &[], Text, |_, _| Ok(uuid_text(Uuid::new_v4()).into())),
    standalone("nextInt", &[], Number, |_, _| Ok(NEXT_INT.fetch_add(1, Ordering::Relaxed).into())),
    standalone("random", &[], Number, |_, _| Ok(fastrand::i64(0..).into())),
    standalone("math", &[Pattern(erased::<Random>)], Number, |_, args| {
        Ok(args.prepared::<Random>(0)?.map(|_| fastrand::f64()).into())
    }),
    standalone("thread", &[], Text, |_, _| {
        Ok(std::thread::current().name().unwrap_or("unnamed").to_owned().into())
    }),
    standalone("hostname", &[Boolean], Text, |_, args| {
        let in_full = args.value(0)?.boolean() == Some(true);
        Ok(if in_full { FULL_HOST_NAME.as_str() } else { HOST_NAME.as_str() }.into())
    })
    .optional(1),
    standalone("ip", &[], Text, |_, _| Ok(ADDRESS_TEXT.as_str().into())),
    standalone("getStateValue", &[Text], Text, |_, args| {
        Ok(args.text(0)?.and_then(|key| (args.scope.state)(&key)).into())
    }),
    function(Text, "evaluateELString", &[], Text, evaluate_text),
];

static NEXT_INT: AtomicI64 = AtomicI64::new(0);

static HOST_NAME: LazyLock<String> =
    LazyLock::new(|| dns_lookup::get_hostname().unwrap_or_else(|_| "localhost".into()));
static ADDRESS: LazyLock<Option<IpAddr>> =
    LazyLock::new(|| dns_lookup::lookup_host(&HOST_NAME).ok()?.min_by_key(IpAddr::is_ipv6));
static ADDRESS_TEXT: LazyLock<String> =
    LazyLock::new(|| ADDRESS.unwrap_or(Ipv4Addr::LOCALHOST.into()).to_string());
static FULL_HOST_NAME: LazyLock<String> = LazyLock::new(|| {
    let name = ADDRESS.and_then(|address| dns_lookup::lookup_addr(&address).ok());
    name.unwrap_or_else(|| HOST_NAME.clone())
});

pub(super) fn uuid_text(uuid: Uuid) -> String {
    uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()).to_owned()
}

/// The one method of `java.lang.Math` that takes no operand.
struct Random;

impl Prepare for Random {
    fn prepare(name: &str) -> Result<Self, String> {
        if name == "random" { Ok(Self) } else { Err(format!("{} needs a subject", Excerpt(name))) }
    }
}

/// The text comes from data, so it gets no parameters and shares the caller's limits.
fn evaluate_text<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    /// The levels that each call sets aside for its caller, which bounds the recursion.
    const LEVELS: usize = MAX_NESTING / 8;
    on_text_or(subject, "", |text| {
        if !text.contains("${") {
            return Ok(text);
        }
        let outer = args.scope;
        let compilation = Compilation::new(None);
        let depth = outer.depth + LEVELS;
        let inner = parser::parse(&text, &compilation, depth).map_err(Failure::new)?;
        outer.charge(compile_work(&text, compilation.pattern_size.get()))?;
        let scope = Scope { depth, state: &|key| (outer.state)(key), ..*outer };
        Ok(inner.text_in(&scope)?.unwrap_or_default().into_owned().into())
    })
}
