//! Tests, text, searches, arithmetic and subjects with several values.

use crate::check;

const ATTRIBUTES: &[(&str, &str)] = &[
    ("file", "Weir.Log.csv"),
    ("n", " 42 "),
    ("blank", " \t"),
    ("wide", "a😀é"),
    ("row", r#"7,"Ann, Lee",a\,b"#),
    ("list", ",,b,,a,b,"),
    ("part.1", "x"),
    ("part.2", "yy"),
];

#[test]
fn logic() {
    check(
        ATTRIBUTES,
        "${none:isNull()} ${file:notNull()} ${blank:isEmpty()} ${n:isEmpty()} => true true true false
        ${none:equals(${none})} ${n:equals(42)} ${n:trim():equals(42)} => false false true
        ${literal(1):plus(0.5):equals('1.5')} ${literal(true):equals(true)} => true true
        ${wide:equalsIgnoreCase('A😀É')} ${file:equalsIgnoreCase('weir')} => true false
        ${n:gt(41.5)} ${n:ge(42)} ${n:lt(42)} ${n:le('0x2a')} => true true false true
        ${file:gt(0)} ${file:le(0)} ${n:gt(${none})} => false false false
        ${n:lt(0):and(${n:divide(0):gt(1)})} ${n:gt(0):or(${n:divide(0):gt(1)})} => false true
        ${n:gt(0):and(' TRUE')} ${n:lt(0):or('yes')} ${n:gt(0):not()} => true false false
        ${n:gt(0):ifElse('up', ${n:divide(0)})} ${none:ifElse(1, 2)} => up 2
        ${none:replaceNull('a')}${blank:replaceEmpty('b')}${wide:replaceEmpty('c')} => aba😀é",
    );
}

#[test]
fn text() {
    check(
        ATTRIBUTES,
        r"${file:toUpper()} ${file:toLower()} ${wide:toUpper()} => WEIR.LOG.CSV weir.log.csv A😀É
        ${wide:length()} ${none:length()} ${none:toUpper():isNull()} => 4 0 true
        ${file:substring(5)} ${file:substring(1, 3)} ${wide:substring(1, 3)} => Log.csv ei 😀
        [${file:substring(5, 99)}${file:substring(-1)}${file:substring(3, 2)}] => []
        ${file:substring('x')} !! substring(): argument 1 is not a number
        ${file:substringBefore('.')} ${file:substringBeforeLast('.')} => Weir Weir.Log
        ${file:substringAfter('.')} ${file:substringAfterLast('.')} => Log.csv csv
        ${wide:substringAfter('?')} ${wide:substringBefore('')} ${wide:substringAfterLast('')} => a😀é a😀é a😀é
        ${none:append('a'):prepend(1):append(${none})} => 1a
        ${part.1:padLeft(4)} ${part.1:padRight(6, 'ab')} ${file:padLeft(2)} => ___x xababa Weir.Log.csv
        ${part.2:repeat(3)} ${part.1:repeat(2, 2)} => yyyyyy xx
        ${file:repeat(0)} !! at least 1
        ${row:getDelimitedField(3)}|${row:getDelimitedField(4)}|${row:getDelimitedField(0)} => a\,b||
        ${row:getDelimitedField(2, ',', '\u{22}', '\\', true)} !! argument 3 must be one character
        ${list:unique(',')} ${list:compactDelimitedList(',')} ${list:trimDelimitedList(',')} => ,b,a b,a,b b,,a,b",
    );
    check(ATTRIBUTES, r#"${row:getDelimitedField(2, ',', '"', '\\', true)} => Ann, Lee"#);
}

#[test]
fn search() {
    check(
        ATTRIBUTES,
        r"${file:startsWith('We')} ${file:endsWith('We')} ${file:contains('Log')} => true false true
        ${part.1:in('y', ${none}, 'x')} ${none:in('')} => true false
        ${file:find('L.g')} ${file:matches('L.g')} ${file:matches('.*\.csv')} => true false true
        ${part.2:matches(${part.2})} ${part.2:matches(${none})} => true false
        ${wide:indexOf('é')} ${file:lastIndexOf('.')} ${none:indexOf('a')} => 3 8 -1
        ${file:replace('.', '$')} ${part.2:replace('', '-')} => Weir$Log$csv -y-y-
        ${file:replaceFirst('\.', '_')} ${file:replaceAll('(\w+)\.', '$1/')} => Weir_Log.csv Weir/Log/csv
        ${file:replaceAll('.*', 'x')} => xx
        ${file:replaceAll('W', '$2')} !! names no group
        ${file:replaceByPattern('.*json:a, .*csv:b')} ${wide:replaceByPattern('z:a')} => b a😀é",
    );
}

#[test]
fn arithmetic() {
    check(
        ATTRIBUTES,
        "${n:plus(1):multiply(2):minus(1):divide(4):mod(8)} => 5
        ${n:divide(8.0)} ${n:divide(-8)} ${n:toDecimal()} ${literal('-3.9'):toNumber()} => 5.25 -5 42.0 -3
        ${n:multiply(1e6)} ${n:divide(1e6)} ${literal(1e7)} ${n:divide(0.0)} => 4.2E7 4.2E-5 1.0E7 Infinity
        [${file:plus(1)}${none:plus(1)}${n:plus('5.')}${n:plus('inf')}] => []
        ${literal('0x1.8p1'):toDecimal()} ${literal('-0xF'):toNumber()} => 3.0 -15
        ${n:mod(0)} !! mod(): division by zero
        ${n:toRadix(16)} ${n:toRadix(2, 8)} ${literal('zz'):fromRadix(36)} => 2a 00101010 1295
        ${file:fromRadix(10)} !! is not a 64-bit number in base 10
        ${literal(-2.5):math('round')} ${literal(-7):math('floorMod', 3)} ${n:math('max', 7)} => -2 2 42
        ${literal(9):math('sqrt')} ${literal(2.0):math('pow', 3.0)} ${literal(-7):math('abs')} => 3.0 8.0 7
        ${n:math('root')} !! not a known method
        ${random():ge(0)} ${math('random'):lt(1)} ${nextInt():lt(${nextInt()})} => true true true",
    );
}

#[test]
fn several_values() {
    check(
        ATTRIBUTES,
        r"${anyAttribute('none', 'file'):contains('Log')} ${allAttributes('none', 'file'):notNull()} => true false
        ${allAttributes('part.2', 'none', 'part.1'):toUpper():join('+')} => YY++X
        ${allMatchingAttributes('part\..'):join(',')} ${allMatchingAttributes('z.*'):count()} => x,yy 0
        ${anyMatchingAttribute('part.*'):length():gt(1)} ${allMatchingAttributes('part.*'):length():gt(1)} => true false
        ${allMatchingAttributes('z.*'):isNull()} ${allMatchingAttributes('z.*'):equals('')} => true false
        ${allDelineatedValues(${list}, ','):join('|')} => ||b||a|b
        ${allDelineatedValues(${list}, ','):equals('b'):count()} ${anyDelineatedValue('1 2', ' '):gt(1)} => 2 true
        ${allDelineatedValues('abc', ''):count():plus(1)} ${file:count()} ${none:count()} => 4 1 0
        ${allAttributes('a', 'b'):toUpper()} !! end with a test, join() or count()
        ${anyAttribute('a'):count()} !! cannot follow anyAttribute()",
    );
}
