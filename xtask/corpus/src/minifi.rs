//! Checks that a conversion has the processors, properties and wiring of a `config.yml`.

use serde_json::Value;

use crate::meaning::is_named_like_a_secret;

pub(crate) fn differences(config: &Value, converted: &Value) -> Vec<String> {
    let mut found = Vec::new();
    // Stoplog's own YAML has no other form to be compared with.
    if config.get("flowContents").is_none() {
        compare(config, &converted["flowContents"], &mut found);
    }
    found
}

fn list<'a>(group: &'a Value, key: &str) -> &'a [Value] {
    group[key].as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Whether a value that YAML may have read as a number or a boolean is this text.
fn is(value: &Value, converted: &Value) -> bool {
    match value.as_f64() {
        Some(number) => text(converted).parse() == Ok(number),
        None if value.is_boolean() => text(value).eq_ignore_ascii_case(&text(converted)),
        None => text(value) == text(converted),
    }
}

fn compare(group: &Value, converted: &Value, found: &mut Vec<String>) {
    for (theirs, ours) in [
        ("Processors", "processors"),
        ("Controller Services", "controllerServices"),
        ("Connections", "connections"),
        ("Funnels", "funnels"),
        ("Input Ports", "inputPorts"),
        ("Output Ports", "outputPorts"),
        ("Process Groups", "processGroups"),
    ] {
        if list(group, theirs).len() != list(converted, ours).len() {
            found.push(format!("changed the number of {ours}"));
        }
        for original in list(group, theirs) {
            let (key, field) =
                if original["id"].is_null() { ("name", "name") } else { ("id", "identifier") };
            let name = text(&original[key]);
            let Some(now) = list(converted, ours).iter().find(|it| it[field] == *name) else {
                found.push(format!("lost {name}"));
                continue;
            };
            let properties = original["Properties"].as_object().into_iter().flatten();
            let properties = properties.filter(|(key, _)| !is_named_like_a_secret(key));
            let fields = [
                ("source id", &now["source"]["id"]),
                ("destination id", &now["destination"]["id"]),
                ("max work queue size", &now["backPressureObjectThreshold"]),
                ("max concurrent tasks", &now["concurrentlySchedulableTaskCount"]),
            ];
            let pairs = (properties.map(|(key, was)| (&**key, was, &now["properties"][key])))
                .chain(fields.map(|(key, now)| (key, &original[key], now)));
            for (key, was, now) in pairs {
                if !was.is_null() && !is(was.pointer("/0/value").unwrap_or(was), now) {
                    found.push(format!("changed {key} of {name}"));
                }
            }
            compare(original, now, found);
        }
    }
}
