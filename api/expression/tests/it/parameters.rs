//! `#{parameters}`, inside and outside expressions.

use std::sync::Arc;

use stoplog_expression::{
    ParameterValue, Parameters, Template, Variables, parameter_references, substitute_parameters,
};

use crate::flowfile;

struct Sample;

impl Parameters for Sample {
    fn get(&self, name: &str) -> Option<ParameterValue<'_>> {
        let value = match name {
            "dir" => Some("/in"),
            "batch size" => Some("5"),
            "unset" => None,
            "dynamic" => Some("${a:toUpper()} #{dir}"),
            "broken" => Some("${a:nope()}"),
            "secret" => Some("hunter2$$"),
            "secret broken" => Some("${a:hunter2()}"),
            "secret failing" => Some("${literal('hunter2'):fromRadix(2)}"),
            _ => return None,
        };
        Some(ParameterValue { value, sensitive: name.starts_with("secret") })
    }

    fn variables(&self) -> Variables {
        let groups = [[("a", "hidden"), ("region", "north")], [("b", "x"), ("region", "south")]];
        groups.map(|group| Arc::new(group.map(|(k, v)| (k.into(), v.into())).into())).into()
    }
}

fn run(text: &str) -> Result<String, String> {
    let describe = |error: &dyn std::error::Error| format!("{error} {error:?}");
    let template = Template::compile_with(text, &Sample).map_err(|error| describe(&error))?;
    let flowfile = flowfile(&[("a", "x"), ("sneaky", "${#{dir}}")]);
    template.evaluate(Some(&flowfile)).map(String::from).map_err(|error| describe(&error))
}

#[test]
fn references_and_escapes_are_alike_with_and_without_expressions() {
    for (text, wanted) in [
        ("#{dir}/#{'batch size'}/#{batch size}#{unset}", "/in/5/5"),
        ("##{dir} ###{dir} ####{dir}", "#{dir} #/in ##{dir}"),
        ("## #1 #{it's} #{dir", "## #1 #{it's} #{dir"),
        ("#{secret}", "hunter2$$"),
    ] {
        assert_eq!(substitute_parameters(text, &Sample).unwrap(), wanted);
        assert_eq!(Template::compile_with(text, &Sample).unwrap().constant(), Some(wanted));
    }
}

#[test]
fn inside_an_expression_a_reference_is_a_value() {
    assert_eq!(
        run("${#{dir}:append(#{\"batch size\"})} ${#{unset}:isNull()}").unwrap(),
        "/in5 true"
    );
    assert_eq!(
        run("${a:append('#{dir}')} ${#{dynamic}}").unwrap(),
        "x#{dir} ${a:toUpper()} #{dir}"
    );
    assert_eq!(substitute_parameters("${#{dir}}", &Sample).unwrap(), "${/in}");
}

#[test]
fn outside_an_expression_a_value_may_hold_expressions_but_no_references() {
    assert_eq!(run("#{dynamic}").unwrap(), "X #{dir}");
    assert!(run("#{broken}").unwrap_err().contains("parameter \"broken\" is not valid: unknown"));
}

#[test]
fn data_cannot_reach_parameters() {
    assert!(run("${sneaky:evaluateELString()}").unwrap_err().contains("is not defined"));
}

#[test]
fn variables_come_after_attributes() {
    assert_eq!(run("${a} ${region}").unwrap(), "x north");
}

#[test]
fn an_undefined_parameter_is_named() {
    const WANTED: &str = "parameter \"nope\" is not defined (at character 3)";
    assert_eq!(substitute_parameters("é #{nope}", &Sample).unwrap_err().to_string(), WANTED);
    assert!(run("é #{nope}").unwrap_err().starts_with(WANTED));
    assert!(run("${#{nope}}").unwrap_err().starts_with(WANTED));
}

#[test]
fn references_are_listed() {
    let text = "#{a} ##{b} ${#{c}:append('#{d}')}";
    assert_eq!(parameter_references(text), ["a", "c", "d"]);
    assert_eq!(Template::parameter_references(text), ["a", "c"]);
}

#[test]
fn a_sensitive_value_is_never_shown() {
    let errors =
        ["${#{secret}}", "#{secret broken}", "#{secret failing}"].map(|it| run(it).unwrap_err());
    let template = Template::compile_with("#{secret}", &Sample);
    for shown in errors.into_iter().chain([format!("{template:?} {:?}", Sample.get("secret"))]) {
        assert!(shown.contains("sensitive") && !shown.contains("hunter2"), "{shown}");
    }
}
