//! Arithmetic. Whole numbers are Java's `long`, and wrap around as it does.

use super::Kind::{Number, Pattern, Text};
use super::{Function, function, on_text};
use crate::arguments::{Arguments, Prepare, erased};
use crate::error::{Excerpt, Failure, Outcome};
use crate::limits::check_size;
use crate::value::Number::{Decimal, Whole};
use crate::value::{self, Value};

pub(super) const ALL: &[Function] = &[
    function(Number, "toNumber", &[], Number, |it, _| Ok(it.whole()?.into())),
    function(Number, "toDecimal", &[], Number, |it, _| {
        Ok(it.number()?.map(value::Number::decimal).into())
    }),
    function(Number, "plus", &[Number], Number, |it, args| {
        calculate(&it, args, |a, b| Some(a.wrapping_add(b)), |a, b| a + b)
    }),
    function(Number, "minus", &[Number], Number, |it, args| {
        calculate(&it, args, |a, b| Some(a.wrapping_sub(b)), |a, b| a - b)
    }),
    function(Number, "multiply", &[Number], Number, |it, args| {
        calculate(&it, args, |a, b| Some(a.wrapping_mul(b)), |a, b| a * b)
    }),
    function(Number, "divide", &[Number], Number, |it, args| {
        calculate(&it, args, |a, b| (b != 0).then(|| a.wrapping_div(b)), |a, b| a / b)
    }),
    function(Number, "mod", &[Number], Number, |it, args| {
        calculate(&it, args, |a, b| (b != 0).then(|| a.wrapping_rem(b)), |a, b| a % b)
    }),
    function(Number, "toRadix", &[Number, Number], Text, to_radix).optional(1),
    function(Text, "fromRadix", &[Number], Number, from_radix),
    function(Number, "math", &[Pattern(erased::<&Method>), Number], Number, math).optional(1),
];

#[inline]
fn calculate<'a>(
    subject: &Value<'a>,
    args: Arguments<'a, '_>,
    whole: impl FnOnce(i64, i64) -> Option<i64>,
    decimal: impl FnOnce(f64, f64) -> f64,
) -> Outcome<Value<'a>> {
    let Some(left) = subject.number()? else { return Ok(Value::Null) };
    Ok(match (left, args.value(0)?.number()?) {
        (_, None) => Value::Null,
        (Whole(left), Some(Whole(right))) => {
            whole(left, right).ok_or_else(|| Failure::new("division by zero"))?.into()
        }
        (_, Some(right)) => decimal(left.decimal(), right.decimal()).into(),
    })
}

fn radix(args: Arguments<'_, '_>) -> Outcome<Option<u32>> {
    match args.whole(0)? {
        Some(radix @ 2..=36) => Ok(Some(radix as u32)),
        Some(other) => Err(Failure::new(format_args!("the radix is {other}, not from 2 to 36"))),
        None => Ok(None),
    }
}

fn to_radix<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    let Some((number, radix)) = subject.whole()?.zip(radix(args)?) else { return Ok(Value::Null) };
    let base = u64::from(radix);
    let quotients = std::iter::successors(Some(number.unsigned_abs()), |rest| {
        Some(rest / base).filter(|&rest| rest > 0)
    });
    let digits = quotients.filter_map(|rest| char::from_digit((rest % base) as u32, radix));
    let mut backwards: Vec<char> = digits.chain((number < 0).then_some('-')).collect();
    let width = args.whole(1)?.and_then(|width| usize::try_from(width).ok()).unwrap_or(0);
    check_size(width)?;
    let mut text = "0".repeat(width.saturating_sub(backwards.len()));
    text.extend(backwards.drain(..).rev());
    Ok(text.into())
}

fn from_radix<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    on_text(subject, |text| {
        let Some(radix) = radix(args)? else { return Ok(None) };
        i64::from_str_radix(&text, radix).map(Some).map_err(|_| {
            Failure::new(format_args!("{} is not a 64-bit number in base {radix}", Excerpt(&text)))
        })
    })
}

/// A method of `java.lang.Math`.
enum Method {
    UnaryDecimal(fn(f64) -> f64),
    BinaryDecimal(fn(f64, f64) -> f64),
    /// `None` is an overflow or a division by zero.
    UnaryWhole(fn(i64) -> Option<i64>),
    BinaryWhole(fn(i64, i64) -> Option<i64>),
    Unary(fn(value::Number) -> value::Number),
    Binary(fn(value::Number, value::Number) -> value::Number),
}

use Method::{Binary, BinaryDecimal, BinaryWhole, Unary, UnaryDecimal, UnaryWhole};

const METHODS: &[(&str, Method)] =
    &[
        (
            "abs",
            Unary(|x| {
                if let Whole(x) = x { Whole(x.wrapping_abs()) } else { Decimal(x.decimal().abs()) }
            }),
        ),
        ("absExact", UnaryWhole(i64::checked_abs)),
        ("acos", UnaryDecimal(f64::acos)),
        ("addExact", BinaryWhole(i64::checked_add)),
        ("asin", UnaryDecimal(f64::asin)),
        ("atan", UnaryDecimal(f64::atan)),
        ("atan2", BinaryDecimal(f64::atan2)),
        ("cbrt", UnaryDecimal(f64::cbrt)),
        ("ceil", UnaryDecimal(f64::ceil)),
        ("ceilDiv", BinaryWhole(|x, y| floor_div(x.checked_neg()?, y)?.checked_neg())),
        ("ceilMod", BinaryWhole(|x, y| floor_mod(x, y.checked_neg()?))),
        ("copySign", BinaryDecimal(f64::copysign)),
        ("cos", UnaryDecimal(f64::cos)),
        ("cosh", UnaryDecimal(f64::cosh)),
        ("decrementExact", UnaryWhole(|x| x.checked_sub(1))),
        ("divideExact", BinaryWhole(i64::checked_div)),
        ("exp", UnaryDecimal(f64::exp)),
        ("expm1", UnaryDecimal(f64::exp_m1)),
        ("floor", UnaryDecimal(f64::floor)),
        ("floorDiv", BinaryWhole(floor_div)),
        ("floorMod", BinaryWhole(floor_mod)),
        ("getExponent", Unary(|x| Whole((x.decimal().to_bits() >> 52 & 0x7ff) as i64 - 1023))),
        ("hypot", BinaryDecimal(f64::hypot)),
        ("IEEEremainder", BinaryDecimal(libm::remainder)),
        ("incrementExact", UnaryWhole(|x| x.checked_add(1))),
        ("log", UnaryDecimal(f64::ln)),
        ("log10", UnaryDecimal(f64::log10)),
        ("log1p", UnaryDecimal(f64::ln_1p)),
        ("max", Binary(|x, y| extreme(x, y, i64::max, libm::fmaximum))),
        ("min", Binary(|x, y| extreme(x, y, i64::min, libm::fminimum))),
        ("multiplyExact", BinaryWhole(i64::checked_mul)),
        ("multiplyHigh", BinaryWhole(|x, y| Some(((i128::from(x) * i128::from(y)) >> 64) as i64))),
        ("negateExact", UnaryWhole(i64::checked_neg)),
        ("nextAfter", BinaryDecimal(libm::nextafter)),
        ("nextDown", UnaryDecimal(f64::next_down)),
        ("nextUp", UnaryDecimal(f64::next_up)),
        ("pow", BinaryDecimal(f64::powf)),
        ("rint", UnaryDecimal(f64::round_ties_even)),
        ("round", Unary(round_half_up)),
        ("scalb", BinaryDecimal(|x, exponent| libm::scalbn(x, exponent as i32))),
        ("signum", UnaryDecimal(|x| if x == 0.0 { x } else { x.signum() })),
        ("sin", UnaryDecimal(f64::sin)),
        ("sinh", UnaryDecimal(f64::sinh)),
        ("sqrt", UnaryDecimal(f64::sqrt)),
        ("subtractExact", BinaryWhole(i64::checked_sub)),
        ("tan", UnaryDecimal(f64::tan)),
        ("tanh", UnaryDecimal(f64::tanh)),
        ("toDegrees", UnaryDecimal(f64::to_degrees)),
        ("toIntExact", UnaryWhole(|x| i32::try_from(x).ok().map(i64::from))),
        ("toRadians", UnaryDecimal(f64::to_radians)),
        ("ulp", UnaryDecimal(|x| x.abs().next_up() - x.abs())),
    ];

fn floor_div(x: i64, y: i64) -> Option<i64> {
    Some(x.checked_div(y)? - i64::from(x % y != 0 && (x < 0) != (y < 0)))
}

fn floor_mod(x: i64, y: i64) -> Option<i64> {
    Some(x.wrapping_sub(floor_div(x, y)?.wrapping_mul(y)))
}

fn round_half_up(number: value::Number) -> value::Number {
    let Decimal(x) = number else { return number };
    Whole(if x - x.floor() >= 0.5 { x.ceil() } else { x.floor() } as i64)
}

fn extreme(
    x: value::Number,
    y: value::Number,
    whole: fn(i64, i64) -> i64,
    decimal: fn(f64, f64) -> f64,
) -> value::Number {
    match (x, y) {
        (Whole(x), Whole(y)) => Whole(whole(x, y)),
        _ => Decimal(decimal(x.decimal(), y.decimal())),
    }
}

impl Prepare for &'static Method {
    fn prepare(name: &str) -> Result<Self, String> {
        let found = METHODS.iter().find(|(known, _)| *known == name).map(|(_, method)| method);
        found.ok_or_else(|| format!("{} is not a known method of java.lang.Math", Excerpt(name)))
    }
}

fn math<'a>(subject: Value<'a>, args: Arguments<'a, '_>) -> Outcome<Value<'a>> {
    let Some((method, x)) = args.prepared::<&Method>(0)?.zip(subject.number()?) else {
        return Ok(Value::Null);
    };
    let y = args.value(1)?.number()?;
    if y.is_none() && args.len() > 1 {
        return Ok(Value::Null);
    }
    let result = match (*method, x, y) {
        (UnaryDecimal(run), x, None) => Some(Decimal(run(x.decimal()))),
        (BinaryDecimal(run), x, Some(y)) => Some(Decimal(run(x.decimal(), y.decimal()))),
        (UnaryWhole(run), Whole(x), None) => run(x).map(Whole),
        (BinaryWhole(run), Whole(x), Some(Whole(y))) => run(x, y).map(Whole),
        (Unary(run), x, None) => Some(run(x)),
        (Binary(run), x, Some(y)) => Some(run(x, y)),
        (UnaryWhole(_), _, None) | (BinaryWhole(_), _, Some(_)) => {
            return Err(Failure::new("this method works on whole numbers"));
        }
        (_, _, None) => return Err(Failure::new("this method needs a second argument")),
        (_, _, Some(_)) => return Err(Failure::new("this method takes no second argument")),
    };
    result.map(Value::from).ok_or_else(|| Failure::new("overflow or division by zero"))
}
