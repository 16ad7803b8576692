//! Compares two of NiFi's JSON flows by what they mean: as tables of paths and plain values.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Map, Value};

/// What says nothing about the flow.
const IGNORED: &[&str] = &[
    "componentType",
    "controllerServiceApis",
    "encodingVersion",
    "flowEncodingVersion",
    "groupIdentifier",
    "instanceIdentifier",
    "latest",
    "propertyDescriptors",
];

/// What a conversion may add where the original is silent, as `field` or `field=value`.
const ADDED: &str = "x y width height group artifact version identifier groupId name type \
    allowRemoteAccess=false backPressureDataSizeThreshold backPressureObjectThreshold \
    backoffMechanism=PENALIZE_FLOWFILE bulletinLevel=WARN concurrentlySchedulableTaskCount=1 \
    defaultBackPressureDataSizeThreshold defaultBackPressureObjectThreshold \
    defaultFlowFileExpiration executionEngine=INHERITED executionNode=ALL flowFileExpiration \
    flowFileConcurrency=UNBOUNDED flowFileOutboundPolicy=STREAM_WHEN_AVAILABLE labelIndex=0 \
    loadBalanceCompression=DO_NOT_COMPRESS loadBalanceStrategy=DO_NOT_LOAD_BALANCE \
    maxBackoffPeriod=600000000000 maxConcurrentTasks=1 penaltyDuration=30000000000 \
    portFunction=STANDARD provided=false retryCount=10 runDurationMillis=0 scheduledState=ENABLED \
    schedulingPeriod schedulingStrategy=TIMER_DRIVEN sensitive statelessFlowTimeout \
    yieldDuration=1000000000 zIndex=0";

const PERIODS: [&str; 4] = ["penaltyDuration", "yieldDuration", "maxBackoffPeriod", "Expiration"];

type Table = BTreeMap<Vec<String>, String>;

/// What `converted` has lost, changed, invented or given away.
pub(crate) fn differences(original: &Value, converted: &Value) -> Vec<String> {
    let mut reader = Reader::default();
    reader.survey(original);
    let (before, secrets) = reader.table(original);
    let (after, leaked) = reader.table(converted);
    let mut found = Vec::from_iter(leaked.iter().map(|path| format!("leaked {}", path.join("/"))));
    for (path, value) in &before {
        match after.get(path) {
            Some(now) if now == value => {}
            Some(_) => found.push(format!("changed {}", path.join("/"))),
            None if path.last().is_some_and(|name| is_named_like_a_secret(name)) => {}
            None => found.push(format!("lost {}", path.join("/"))),
        }
    }
    for (path, value) in after.iter().filter(|(path, _)| !before.contains_key(*path)) {
        let [.., holder, field] = &path[..] else { continue };
        let is_default = |it: &str| it == field || it.split_once('=') == Some((field, value));
        if secrets.contains(path) {
            found.push(format!("leaked {}", path.join("/")));
        } else if holder != "marks" && (holder == "properties" || !ADDED.split(' ').any(is_default))
        {
            found.push(format!("invented {}", path.join("/")));
        }
    }
    found
}

fn is_encrypted(value: &str) -> bool {
    let digits = value.strip_prefix("enc{").and_then(|rest| rest.strip_suffix('}'));
    digits.is_some_and(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// With no descriptor to go by, these may be left out.
pub(crate) fn is_named_like_a_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["password", "passphrase", "secret", "token"].iter().any(|word| name.contains(word))
}

#[derive(Default)]
struct Reader<'a> {
    identifiers: HashSet<&'a str>,
    by_instance: HashMap<&'a str, &'a str>,
    table: Table,
    secrets: Vec<Vec<String>>,
    path: Vec<String>,
    /// Whether the file tells the true state of its services.
    is_flow_json: bool,
}

impl<'a> Reader<'a> {
    fn survey(&mut self, value: &'a Value) {
        if let Some(identifier) = value["identifier"].as_str() {
            self.identifiers.insert(identifier);
            self.by_instance.extend(value["instanceIdentifier"].as_str().zip(Some(identifier)));
        }
        value.as_array().into_iter().flatten().for_each(|item| self.survey(item));
        value.as_object().into_iter().flat_map(Map::values).for_each(|field| self.survey(field));
    }

    /// The table, and the paths of the secrets, which are not in it.
    fn table(&mut self, mut flow: &Value) -> (Table, Vec<Vec<String>>) {
        for wrapper in ["content", "versionedFlowSnapshot", "flowSnapshot", "processGroup"] {
            flow = flow.get(wrapper).unwrap_or(flow);
        }
        self.is_flow_json = flow.get("rootGroup").is_some();
        match self.is_flow_json || flow.get("flowContents").is_some() {
            true => self.value("", flow),
            false => self.at("flowContents", |reader| reader.value("", flow)),
        }
        (std::mem::take(&mut self.table), std::mem::take(&mut self.secrets))
    }

    fn at(&mut self, step: &str, read: impl FnOnce(&mut Self)) {
        self.path.push(step.replace("rootGroup", "flowContents"));
        read(self);
        self.path.pop();
    }

    fn note(&mut self, step: &str, value: &str, is_secret: bool) {
        self.at(step, |reader| match is_secret || is_encrypted(value) {
            true => reader.secrets.push(reader.path.clone()),
            false => drop(reader.table.insert(reader.path.clone(), value.to_owned())),
        });
    }

    fn field(&mut self, name: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::Array(_) | Value::Object(_) => self.at(name, |it| it.value(name, value)),
            Value::String(text) if text.is_empty() && name != "value" => {}
            Value::String(text) => self.note(name, &in_base_units(name, text), false),
            Value::Number(n) => self.note(name, &n.as_f64().unwrap_or(0.0).to_string(), false),
            Value::Bool(flag) => self.note(name, &flag.to_string(), false),
        }
    }

    /// A list or an object, which is under `name`.
    fn value(&mut self, name: &str, value: &Value) {
        for (place, item) in value.as_array().into_iter().flatten().enumerate() {
            let identifier = item["identifier"].as_str().filter(|it| self.identifiers.contains(it));
            let identifier = identifier.filter(|_| name != "parameterContexts");
            let member = item.as_str().filter(|_| name.ends_with("Relationships"));
            let key = identifier.or(item["name"].as_str()).or(member);
            self.field(&key.map_or_else(|| place.to_string(), str::to_owned), item);
        }
        let is_service = self.path.iter().rev().nth(1).is_some_and(|it| it == "controllerServices");
        for (field, inner) in value.as_object().into_iter().flatten() {
            match field.as_str() {
                "properties" => self.properties(value),
                "source" | "destination" => self.at(field, |reader| reader.end(inner)),
                "value" if value["sensitive"] == true && !inner.is_null() => {
                    self.note(field, "", true)
                }
                "labelIndex" if value["bends"][0].is_null() => {}
                "selectedRelationships" if value["source"]["type"] != "PROCESSOR" => {}
                "scheduledState" if is_service && self.path.len() > 2 => {
                    if (self.is_flow_json && inner == "DISABLED") || value["keepDisabled"] == true {
                        self.note("disabled", "", false);
                    }
                }
                _ if field == "keepDisabled" || IGNORED.contains(&field.as_str()) => {}
                _ => self.field(field, inner),
            }
        }
    }

    /// The text, or the identifier that it stands for if it is an instance identifier.
    fn identified(&self, text: &str) -> String {
        let instance = self.by_instance.get(text).filter(|_| !self.identifiers.contains(text));
        instance.unwrap_or(&text).to_string()
    }

    fn end(&mut self, end: &Value) {
        self.note("id", &self.identified(end["id"].as_str().unwrap_or_default()), false);
        self.field("type", &end["type"]);
        if end["groupId"].as_str().is_some_and(|group| self.identifiers.contains(group)) {
            self.field("groupId", &end["groupId"]);
        }
    }

    fn properties(&mut self, component: &Value) {
        for (name, value) in component["properties"].as_object().into_iter().flatten() {
            let text = match value {
                Value::Null => continue,
                Value::String(text) => self.identified(text),
                other => other.to_string(),
            };
            let descriptor = &component["propertyDescriptors"][name];
            let is_sensitive = descriptor["sensitive"] == true;
            let is_secret = is_sensitive && !text.starts_with("#{");
            if is_secret && text.is_empty() {
                continue;
            }
            self.at("properties", |reader| reader.note(name, &text, is_secret));
            let is_service = descriptor["identifiesControllerService"] == true
                && self.identifiers.contains(text.as_str());
            for (mark, is_so) in
                [("sensitive", is_sensitive && !is_secret), ("service", is_service)]
            {
                if is_so {
                    self.at("marks", |reader| reader.note(&format!("{name} {mark}"), "", false));
                }
            }
        }
    }
}

/// A size in bytes or a period in nanoseconds, if the field holds one.
fn in_base_units(field: &str, text: &str) -> String {
    let lower = text.to_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(0));
    let is = |starts: &[&str]| starts.iter().any(|start| unit.starts_with(start));
    let scale = if field.ends_with("DataSizeThreshold") {
        ["b", "k", "m", "g", "t"].iter().position(|it| is(&[it])).map(|n| 1024f64.powi(n as i32))
    } else if PERIODS.iter().any(|period| field.ends_with(period)) {
        let units: [(&[&str], f64); 7] = [
            (&["n"], 1.0),
            (&["ms", "mil"], 1e6),
            (&["s"], 1e9),
            (&["m"], 6e10),
            (&["h"], 36e11),
            (&["d"], 864e11),
            (&["w"], 6048e11),
        ];
        units.iter().find(|(starts, _)| is(starts)).map(|(_, scale)| *scale)
    } else {
        None
    };
    let amount = scale.zip(number.trim().parse::<f64>().ok());
    amount.map_or_else(|| text.to_owned(), |(scale, number)| (scale * number).trunc().to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn flow(processor: Value) -> Value {
        json!({"flowContents": {"identifier": "g", "processors": [processor]}})
    }

    #[test]
    fn tells_a_change_of_meaning_from_one_of_spelling() {
        let original = flow(json!({
            "identifier": "p", "yieldDuration": "60 secs", "retryCount": 3, "custom": {"a": 1},
            "properties": {"kept": "007", "unset": null, "PIN": "1234"},
            "propertyDescriptors": {"PIN": {"sensitive": true}},
        }));
        let same = flow(json!({
            "identifier": "p", "yieldDuration": "1 min", "retryCount": 3, "custom": {"a": 1.0},
            "properties": {"kept": "007"}, "bulletinLevel": "WARN",
        }));
        assert_eq!(differences(&original, &same), [""; 0]);
        let other = flow(json!({
            "identifier": "p", "yieldDuration": "1 sec", "retryCount": 3, "bulletinLevel": "INFO",
            "properties": {"kept": "7", "PIN": "1234"},
        }));
        let found =
            differences(&original, &other).join(", ").replace("flowContents/processors/p/", "");
        let expected = "lost custom/a, changed properties/kept, changed yieldDuration, \
                        invented bulletinLevel, leaked properties/PIN";
        assert_eq!(found, expected);
    }
}
