//! The rules of NiFi's advanced editor, which a flow keeps as XML in `annotationData`.

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Criteria {
    pub(super) flow_file_policy: Policy,
    pub(super) rules: Vec<Rule>,
}

#[derive(Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(super) enum Policy {
    #[default]
    UseClone,
    UseOriginal,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Rule {
    pub(super) name: String,
    pub(super) conditions: Vec<Condition>,
    pub(super) actions: Vec<Action>,
}

#[derive(Deserialize)]
pub(super) struct Condition {
    expression: String,
}

#[derive(Deserialize)]
pub(super) struct Action {
    pub(super) attribute: String,
    #[serde(default)]
    value: String,
}

pub(super) fn parse(xml: &str) -> Result<Criteria, String> {
    if xml.trim().is_empty() {
        return Ok(Criteria::default());
    }
    quick_xml::de::from_str(xml).map_err(|cause| format!("they cannot be read: {cause}"))
}

/// Rule by rule, the conditions and then the values of the actions.
pub(super) fn expressions(xml: &str) -> Result<Vec<String>, String> {
    let of_rule = |rule: Rule| {
        let conditions = rule.conditions.into_iter().map(|condition| condition.expression);
        conditions.chain(rule.actions.into_iter().map(|action| action.value))
    };
    Ok(parse(xml)?.rules.into_iter().flat_map(of_rule).collect())
}
