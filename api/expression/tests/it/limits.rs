//! What evaluation allocates, and what it refuses.

use stoplog_expression::{MAX_LENGTH, MAX_NESTING, Template, substitute_parameters};

use crate::{check, flowfile, run};

#[test]
fn evaluation_borrows() {
    let flowfile = flowfile(&[("a", "b"), ("n", "12"), ("uuid", "0123"), ("file", "weir.csv")]);
    for (text, allocations) in [
        ("plain", 0),
        ("${uuid}", 0),
        ("${none}", 0),
        ("${a:equals('b')}", 0),
        ("${n:equals(12):and(${fileSize:lt(5)}):ifElse('yes', 'no')}", 0),
        ("${file:substringBefore('.'):trim():toLower()}", 0),
        ("${file:matches('^.*\\.csv$')}", 0),
        ("${anyAttribute('a', 'n'):in('1', '12')}", 0),
        ("${uuid}.json", 1),
        ("${a}/${entryDate}/${n:plus(1)}", 1),
        ("${entryDate:format('yyyy-MM-dd', 'Europe/Paris')}", 1),
    ] {
        let template = Template::compile(text).unwrap();
        let evaluate = || drop(template.evaluate(Some(&flowfile)).unwrap());
        evaluate();
        assert_eq!(allocation_counter::measure(evaluate).count_total, allocations, "{text}");
    }
}

#[test]
fn a_huge_result_is_refused_before_it_is_made() {
    let long = "x".repeat(1 << 20);
    for text in [
        "${a:repeat(9223372036854775807)}",
        "${a:padLeft(2000000000)}",
        "${literal(1):toRadix(2, 2000000000)}",
        "${a:replace('', ${a})}",
        "${a:replaceAll('x', ${a})}",
        "${allDelineatedValues(${a}, ''):join(${a})}",
        &"${a}".repeat(17),
    ] {
        let memory = allocation_counter::measure(|| {
            let error = run(text, &[("a", &long)]).unwrap_err();
            assert_eq!(error, "the result would be larger than 16 MB", "{text}");
        });
        assert!(memory.bytes_max < 64 << 20, "{text}: {}", memory.bytes_max);
    }
}

#[test]
fn nesting_is_limited_but_chains_are_not() {
    let nested = |depth| "${a:append(".repeat(depth) + "''" + &")}".repeat(depth);
    assert_eq!(run(&nested(MAX_NESTING), &[("a", "x")]).unwrap().len(), MAX_NESTING);
    assert!(run(&nested(MAX_NESTING + 1), &[]).unwrap_err().contains("nested more than 64 deep"));
    assert!(run(&("${".repeat(100_000) + "}"), &[]).unwrap_err().contains("nested"));
    assert_eq!(
        run(&format!("${{a{}}}", ":plus(1)".repeat(20_000)), &[("a", "0")]).unwrap(),
        "20000"
    );
}

#[test]
fn length_is_limited_with_parameters_filled_in() {
    assert!(run(&"x".repeat(MAX_LENGTH + 1), &[]).unwrap_err().contains("longer than 4 MB"));
    let long = "x".repeat(MAX_LENGTH / 2);
    let parameters = [("p", long.as_str())];
    assert!(substitute_parameters("#{p}#{p}#{p}", &parameters).is_err());
    assert!(Template::compile_with("#{p}#{p}#{p}", &parameters).is_err());
    assert!(Template::compile_with("${#{p}:in(#{p}, #{p})}", &parameters).is_err());
}

#[test]
fn expressions_from_data_cannot_run_away() {
    let long = "x".repeat(1 << 20);
    let fan_out = |name| format!("${{{name}:evaluateELString():isNull()}}").repeat(50);
    let (outer, middle, inner) =
        (fan_out("middle"), fan_out("inner"), "${long:isNull()}".repeat(50));
    let held = "${long:repeat(15):append(".repeat(40) + "''" + &"):length()}".repeat(40);
    let attributes = [
        ("itself", "${itself:evaluateELString()}"),
        ("outer", &outer),
        ("middle", &middle),
        ("inner", &inner),
        ("long", &long),
        ("held", &held),
    ];
    let memory = allocation_counter::measure(|| {
        check(
            &attributes,
            r"${itself:evaluateELString()} !! nested more than 64 deep
            ${outer:evaluateELString()} !! more work than one evaluation may take
            ${held:evaluateELString()} !! more work than one evaluation may take
            ${long:find('(\p{L}{999}){999}')} !! repeats too much",
        );
    });
    assert!(memory.bytes_max < 160 << 20, "{}", memory.bytes_max);
}
