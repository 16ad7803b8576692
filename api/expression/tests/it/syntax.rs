//! The grammar, its error messages, and where names are looked up.

use std::process::Command;

use stoplog_expression::{Context, Template};

use crate::{check, flowfile, run};

const ATTRIBUTES: &[(&str, &str)] = &[
    ("a", "x"),
    ("x", "found"),
    ("two words", "y"),
    ("hash", "z"),
    ("flowFileId", "hidden"),
    ("query", "id=${a:toUpper()} #{p}"),
];

#[test]
fn names_and_literals() {
    check(
        ATTRIBUTES,
        r#"<${a}${none}${ a }> => <xx>
        ${'two words'} ${"two words":toUpper()} ${hash} => y Y z
        ${${a}} ${'${a}':toUpper()} => found FOUND
        ${flowFileId} ${entryDate} ${fileSize:plus(1)} => 7 1700000000000 1
        ${literal('it\'s "so" \\ \d')} => it's "so" \ \d
        ${literal('a\tb\n'):length()} ${literal(-.5)} ${literal(5.)} ${literal(null):isNull()} => 4 -0.5 5.0 true
        ${a:append('-${a:append(\'}\')}-')} => x-x}-
        ${query:evaluateELString()} => id=X #{p}"#,
    );
    assert_eq!(run("${ a # isn't } read\n\t:toUpper( )\r\n}", ATTRIBUTES).unwrap(), "X");
}

#[test]
fn dollars() {
    check(
        ATTRIBUTES,
        "$$5 and $ => $$5 and $
        $${a} $$${a} $$$${a} => ${a} $x $${a}
        $$5 ${a} $$ {$$} => $5 x $ {$$}
        ${a} ${open => x ${open
        ${literal('$${a} $$')} => ${a} $$",
    );
}

#[test]
fn errors_name_the_cause_and_the_character() {
    check(
        &[],
        r#"é ${a:toUper()} !! unknown function "toUper"; did you mean toUpper()? (at character 7)
        ${a:zzz()} !! unknown function "zzz" (at character 5)
        ${a:substring()} !! substring() takes 1 to 2 arguments, not 0 (at character 14)
        ${a:trim} !! expected "(" after a function's name (at character 9)
        ${two words} !! a name with spaces or punctuation needs quotes (at character 7)
        ${1st} !! starts with a digit
        ${a:equals(b)} !! expected an argument
        ${a:equals('b)} !! a closing quote for this string (at character 12)
        ${a:in('b',)} !! expected an argument
        ${toUpper()} !! toUpper() needs a subject
        ${a:now()} !! now() takes no subject
        ${a:length():not()} !! needs true or false as its subject, not a number
        ${a:plus(true)} !! needs a number as argument 1
        ${a:find('(')} !! a group is not closed
        ${a:append('\'${b:nope()}')} !! (at character 19)"#,
    );
}

#[test]
fn only_text_without_expressions_is_constant() {
    let constant = |text| Template::compile(text).unwrap().constant().map(String::from);
    assert_eq!(constant("").as_deref(), Some(""));
    assert_eq!(constant("a $${b}").as_deref(), Some("a ${b}"));
    assert_eq!(constant("${b}"), None);
    assert_eq!(constant("${UUID()}"), None);
}

#[test]
fn given_values_come_first_and_state_is_optional() {
    let template = Template::compile("${a} ${'$1'} ${x} ${getStateValue(${a})}").unwrap();
    let flowfile = flowfile(ATTRIBUTES);
    let context = Context {
        flowfile: Some(&flowfile),
        values: &[("a", "key"), ("$1", "group")],
        state: Some(&|key| (key == "key").then(|| "kept".into())),
    };
    assert_eq!(template.evaluate_in(context).unwrap(), "key group found kept");
    assert_eq!(template.evaluate(Some(&flowfile)).unwrap(), "x  found ");
}

#[test]
fn a_computed_pattern_follows_its_attribute() {
    let template = Template::compile("${a:matches(${pattern})}").unwrap();
    for (pattern, wanted) in [("x", "true"), ("x", "true"), ("y", "false"), ("x", "true")] {
        let flowfile = flowfile(&[("a", "x"), ("pattern", pattern)]);
        assert_eq!(template.evaluate(Some(&flowfile)).unwrap(), wanted);
    }
}

#[test]
fn the_nodes_credentials_cannot_be_read() {
    const HIDDEN: [&str; 9] = [
        "SINGLE_USER_CREDENTIALS_USERNAME",
        "SINGLE_USER_CREDENTIALS_PASSWORD",
        "NIFI_SENSITIVE_PROPS_KEY",
        "NIFI_SECURITY_USER_OIDC_CLIENT_SECRET",
        "STOPLOG_CLUSTER_SECRET",
        "stoplog.token",
        "KEYSTORE_PASSWORD",
        "LDAP_MANAGER_PASSWORD",
        "LDAP_TLS_TRUSTSTORE_PASSWORD",
    ];
    const READABLE: [&str; 3] = ["STOPLOG_TEST_SITE", "NIFI_WEB_HTTPS_PORT", "SFTP_PASSWORD"];
    // A process cannot safely change its own environment, so the test runs itself in a child.
    if std::env::var_os(READABLE[0]).is_none() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--exact", "syntax::the_nodes_credentials_cannot_be_read"]);
        child.envs(HIDDEN.iter().chain(&READABLE).map(|name| (name, "set")));
        let report = String::from_utf8(child.output().unwrap().stdout).unwrap();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    for name in HIDDEN.into_iter().chain(READABLE) {
        let reference = format!("${{{name}}}");
        let ways = "|${${name}}|${allAttributes(${name}):join('')}|${inner:evaluateELString()}";
        let read = run(&(reference.clone() + ways), &[("name", name), ("inner", &reference)]);
        let wanted = if READABLE.contains(&name) { "set|set|set|set" } else { "|||" };
        assert_eq!(read.unwrap(), wanted, "{name}");
    }
    check(
        &[("SFTP_PASSWORD", "own")],
        "${SFTP_PASSWORD} ${allMatchingAttributes('NIFI.*'):count()} => own 0",
    );
}
