//! JoltTransformJSON. In these documents `'` stands for a double quote and `` ` `` for a single one.

use stoplog_api::ProcessError;
use stoplog_testing::TestRunner;

use crate::{start, try_start};

fn json(text: &str) -> String {
    text.replace('\'', "\"").replace('`', "'")
}

fn jolt(operation: &str, spec: &str) -> Result<TestRunner, ProcessError> {
    let properties =
        [("jolt-transform", &*format!("jolt-transform-{operation}")), ("jolt-spec", &json(spec))];
    try_start("org.apache.nifi.processors.standard.JoltTransformJSON", &properties)
}

#[track_caller]
fn check(operation: &str, cases: &[[&str; 3]]) {
    for [spec, input, expected] in cases {
        let output = jolt(operation, spec).unwrap().process(&[], json(input)).take_one("success");
        assert_eq!(output.text(), json(expected), "{spec}");
    }
}

#[test]
fn shift_moves_values_by_keys_wildcards_and_references() {
    check(
        "shift",
        &[
            [
                "{'b':'x.y','a':['z','w[1]']}",
                "{'a':1.10,'b':null,'c':3}",
                "{'x':{'y':null},'z':1.10,'w':[null,1.10]}",
            ],
            [
                "{'gate':{'id':'&1','*':'rest.&'}}",
                "{'gate':{'x':1,'id':7}}",
                "{'rest':{'x':1},'gate':7}",
            ],
            [
                "{'*-*':'&(0,2).&(0,1)','t*':'t.&(0,1)','*':'other[]'}",
                "{'a-b-c':1,'top':2,'t':3}",
                "{'b-c':{'a':1},'t':{'op':2},'other':[3]}",
            ],
            ["{'a|b':'both'}", "{'a':1,'b':2}", "{'both':[1,2]}"],
            [
                "{'*':{'$':'[#2].name','@':'[#2].value','#m':'[#2].unit'}}",
                "{'x':1,'y':2}",
                "[{'name':'x','value':1,'unit':'m'},{'name':'y','value':2,'unit':'m'}]",
            ],
            ["{'*':{'v':'@(1,k)'}}", "[{'k':'a','v':1},{'k':2,'v':2},{'v':3}]", "{'a':1,'2':2}"],
            [
                "{'rows':{'*':{'n':'[&1].n','@(2,site.id)':'[&1].site'}}}",
                "{'site':{'id':9},'rows':[{'n':1},{}]}",
                "[{'site':9,'n':1},{'site':9}]",
            ],
            [
                "{'*':{'open':{'true':{'@(2,id)':'open[]'}}}}",
                "[{'id':1,'open':true},{'id':2,'open':false}]",
                "{'open':[1]}",
            ],
            [r"{'\\@id':'a\\.b','skip':null,'*':''}", "{'skip':1,'@id':2}", "{'a.b':2}"],
            ["{'a':{'&':'same'}}", "{'a':{'a':1,'b':2}}", "{'same':1}"],
            ["{'no':'x'}", "{'a':1}", "null"],
        ],
    );
}

#[test]
fn the_simple_operations_change_a_document_in_place() {
    check(
        "default",
        &[
            [
                "{'a':1,'b':2,'c':{'d':[]},'e|f':{'g':0}}",
                "{'a':null,'b':0,'e':{}}",
                "{'a':1,'b':0,'e':{'g':0},'c':{'d':[]}}",
            ],
            [
                "{'l[]':{'2':{'x':1},'*':{'y':2}}}",
                "{'l':[{'y':0}]}",
                "{'l':[{'y':0},{'y':2},{'x':1,'y':2}]}",
            ],
        ],
    );
    check(
        "remove",
        &[[
            "{'a':'','t*':'','l':{'0':'','*':{'x':''}}}",
            "{'a':1,'top':2,'l':[1,{'x':1,'y':2}],'z':3}",
            "{'l':[{'y':2}],'z':3}",
        ]],
    );
    check(
        "card",
        &[[
            "{'a':'ONE','b':{'@':'MANY','*':{'c':'MANY'}},'*':'MANY'}",
            "{'a':[1,2],'b':{'c':3},'d':null}",
            "{'a':1,'b':[{'c':[3]}],'d':[]}",
        ]],
    );
    check(
        "sort",
        &[["", "{'b':[{'z':1,'y':2}],'~id':1,'a':2}", "{'~id':1,'a':2,'b':[{'y':2,'z':1}]}"]],
    );
}

#[test]
fn modify_sets_what_its_mode_allows() {
    let (spec, input) =
        ("{'a':1,'b':1,'c':1,'d?':1,'+e':'@(1,a)','f':{'[1]':1}}", "{'a':0,'b':null,'e':5}");
    check("modify-overwrite", &[[spec, input, "{'a':1,'b':1,'e':1,'c':1,'f':[null,1]}"]]);
    check("modify-define", &[["{'l':{'[2]':1,'*':0}}", "{'l':[null]}", "{'l':[null,0,1]}"]]);
    check("modify-default", &[[spec, input, "{'a':0,'b':1,'e':0,'c':1,'f':[null,1]}"]]);
    check("modify-define", &[[spec, input, "{'a':0,'b':null,'e':0,'c':1,'f':[null,1]}"]]);
    check(
        "modify-overwrite",
        &[[
            "{'*':{'n':['=toInteger',-1]}}",
            "[{'n':'7'},{'n':'x'},{}]",
            "[{'n':7},{'n':-1},{'n':-1}]",
        ]],
    );
}

#[test]
fn functions_give_a_value_or_leave_things_alone() {
    let cases = [
        ("concat(@(1,s),`, `,@(1,no),1.5)", "' Ab , 1.5'"),
        ("join(`-`,@(1,l))", "'3-1-2.5'"),
        ("split(`,`,`a,,b,`)", "['a','','b']"),
        ("toUpper(@(1,s))", "' AB '"),
        ("trim(@(1,s))", "'Ab'"),
        ("substring(@(1,s),1,2)", "'A'"),
        ("leftPad(`7`,3,`0`)", "'007'"),
        ("toDouble(@(1,l))", "[3.0,null,1.0,2.5]"),
        ("toBoolean(`TRUE`)", "true"),
        ("toString(1.5)", "'1.5'"),
        ("min(@(1,l))", "1"),
        ("max(@(1,l))", "3"),
        ("avg(1,2)", "1.5"),
        ("abs(-2)", "2"),
        ("intSum(@(1,l))", "6"),
        ("doubleSubtract(3,0.5)", "2.5"),
        ("divideAndRound(2,2,3)", "0.67"),
        ("size(@(1,l))", "4"),
        ("squashNulls(@(1,l))", "[3,'1',2.5]"),
        ("squashDuplicates(1,2,1)", "[1,2]"),
        ("lastElement(@(1,l))", "2.5"),
        ("elementAt(2,@(1,l))", "'1'"),
        ("sort(3,1.5,2)", "[1.5,2,3]"),
        ("toList", "['same']"),
        ("divide(1,0)", "'same'"),
        ("substring(@(1,s),2,99)", "'same'"),
        ("longSum(9223372036854775807,1)", "'same'"),
    ];
    for (call, expected) in cases {
        let spec = format!(
            "[{{'operation':'modify-overwrite-beta','spec':{{'x':'={call}'}}}}, // why\n {{'operation':'shift','spec':{{'x':''}}}}]"
        );
        check("chain", &[[&spec, "{'x':'same','s':' Ab ','l':[3,null,'1',2.5]}", expected]]);
    }
}

#[test]
fn a_faulty_specification_is_refused_with_its_place() {
    let refusal = |spec: &str| jolt("chain", spec).err().unwrap().to_string();
    assert!(
        refusal("[{'operation':'sort'},{'operation':'shift','spec':{'a':{'b':'*'}}}]")
            .contains("step 2, 'shift': 'a': 'b': ")
    );
    assert!(
        refusal("[{'operation':'modify-default-beta','spec':{'a':'=shout'}}]")
            .contains("no function 'shout'")
    );
    assert!(refusal("[{'operation':'com.example.Mine','spec':{}}]").contains("no such operation"));
    assert!(refusal("/* a\nb */ [\n}").contains("line 3"));
    let doubling =
        format!("[{{'operation':'shift','spec':{}'x'{}}}]", "{'a|b':".repeat(60), "}".repeat(60));
    assert!(refusal(&doubling).contains("100000 rules"));
}

#[test]
fn a_document_cannot_make_the_result_grow_without_bound() {
    let wide = format!("{{'big':'{}','l':[{}0]}}", "x".repeat(1 << 20), "0,".repeat(200));
    for (spec, input) in
        [("{'*':'[&]'}", "{'4000000000':1}"), ("{'l':{'*':{'@(2,big)':'[]'}}}", &wide)]
    {
        let runner = jolt("shift", spec).unwrap();
        runner.enqueue(&[], json(input).as_bytes());
        assert!(matches!(runner.trigger(), Err(ProcessError::OverLimit(_))));
    }
}

#[test]
fn no_specification_makes_it_panic() {
    let pieces = [
        "a", "é", "0", "1", "*", "&", "@", "$", "#", "(", ")", "[", "]", ",", ".", "|", r"\\", "`",
        "=", "?", "=size(", "+",
    ];
    let (mut random, mut started) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..3000 {
        let [a, b, c] = [(); 3].map(|()| {
            (0..random.usize(..5)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>()
        });
        let operation = ["shift", "modify-overwrite", "default"][round % 3];
        if let Ok(runner) = jolt(operation, &format!("{{'{a}':{{'{b}':'{c}'}}}}")) {
            runner
                .process(&[], json("{'a':{'a':[1],'é':'0'},'0':[{'a':null}],'éa':2}"))
                .take_one("success");
            started += 1;
        }
    }
    assert!(started > 1000);
}

#[test]
fn the_source_can_be_lines_or_an_attribute_and_the_specification_an_expression() {
    let common =
        [("Jolt Transform", "jolt-transform-shift"), ("Jolt Specification", r#"{"a":"${to}"}"#)];
    let lines = start("JoltTransformJSON", &[common[0], common[1], ("JSON Source", "JSON_LINES")]);
    let output = lines.process(&[("to", "b")], "{\"a\":1}\r\n\r\n{\"a\":2}").take_one("success");
    assert_eq!(
        (&*output.text(), output.attribute("mime.type")),
        ("{\"b\":1}\n{\"b\":2}\n", Some("application/jsonl"))
    );
    lines.process(&[("to", "b")], "{}\n{").take_failure("line 2: not valid JSON");
    lines.process(&[("to", "*")], "{}").take_failure("Jolt Specification");
    let attribute = start(
        "JoltTransformJSON",
        &[common[0], common[1], ("JSON Source", "ATTRIBUTE"), ("JSON Source Attribute", "j")],
    );
    assert_eq!(
        attribute
            .process(&[("to", "c"), ("j", r#"{"a":1}"#)], "")
            .take_one("success")
            .values(&["j"]),
        r#"{"c":1}"#
    );
}

#[test]
fn long_numbers_are_not_rounded_to_be_compared() {
    let (low, high, long) = ("9007199254740992", "9007199254740993", "123456789012345678901234");
    check(
        "modify-overwrite",
        &[[
            "{'a':'=max','b':'=min','c':'=sort','d':'=abs'}",
            &format!("{{'a':[{high},{low}],'b':[{low},{high}],'c':[{high},{low}],'d':-{long}}}"),
            &format!("{{'a':{high},'b':{low},'c':[{low},{high}],'d':{long}}}"),
        ]],
    );
}

#[test]
fn a_specification_is_judged_for_its_operation() {
    let refusal =
        |properties| try_start("JoltTransformJSON", properties).err().unwrap().to_string();
    assert!(refusal(&[]).contains("required, except for sorting"));
    assert!(refusal(&[("jolt-spec", "{}")]).contains("a chain must be an array"));
}
