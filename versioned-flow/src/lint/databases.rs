//! Sinks that store a record again when a FlowFile is delivered again.

use super::graph::{Graph, Processor};
use super::{Found, Rule};

const CAUSE: &str = "delivery is at least once, and nothing here says which record a FlowFile is, \
                     so one that is replayed after a crash is stored twice or fails";
const SQL_FIX: &str = "give the table a unique key, and add ON CONFLICT or ON DUPLICATE KEY to the \
                       INSERT, or use MERGE";

pub(super) fn check<'a>(graph: &Graph<'a>, found: &mut Vec<Found<'a>>) {
    for processor in &graph.processors {
        if let Some((property, fix)) = keyless(processor, graph) {
            let finding = Rule::UnsafeReplay.warn(processor.component, CAUSE, fix);
            found.push(finding.at("properties", Some(property)));
        }
    }
}

/// The property to look at, and the fix.
fn keyless(processor: &Processor<'_>, graph: &Graph<'_>) -> Option<(&'static str, String)> {
    const STATEMENT: &[&str] = &["SQL Statement", "putsql-sql-statement"];
    let set_to = |names, is_it: fn(&str) -> bool, fix: &str| {
        let (name, _) = processor.property(names).filter(|(_, value)| is_it(value))?;
        Some((name, fix.to_owned()))
    };
    let unset = |names: &[&'static str]| {
        let fix = format!("set '{}', so that a replay replaces the same document", names[0]);
        processor.property(names).is_none().then_some((names[0], fix))
    };
    let is_insert = |value: &str| value.eq_ignore_ascii_case("INSERT");
    let writes_statements = || {
        let mut next =
            graph.out_of(processor.identifier()).filter_map(|it| graph.processor(it.destination()));
        next.any(|next| next.type_name == "PutSQL" && next.property(STATEMENT).is_none())
    };
    match processor.type_name {
        "PutDatabaseRecord" => set_to(
            &["Statement Type", "put-db-record-statement-type"],
            is_insert,
            "give the table a unique key, name it in 'Update Keys', and set 'Statement Type' to \
             UPSERT or INSERT_IGNORE",
        ),
        "PutSQL" => set_to(STATEMENT, is_plain_insert, SQL_FIX),
        "ReplaceText" if writes_statements() => {
            set_to(&["Replacement Value"], is_plain_insert, SQL_FIX)
        }
        "ConvertJSONToSQL" => set_to(
            &["Statement Type"],
            is_insert,
            "give the table a unique key, and use PutDatabaseRecord with UPSERT or INSERT_IGNORE",
        ),
        "PutMongo" if processor.property(&["Mode"]).is_none_or(|(_, mode)| is_insert(mode)) => {
            let fix =
                "set 'Mode' to update and 'Upsert' to true, and name the key in 'Update Query Key'";
            Some(("Mode", fix.to_owned()))
        }
        "PutMongoRecord" => unset(&["Update Key Fields", "update-key-fields"]),
        "PutElasticsearchJson" => {
            unset(&["Identifier Attribute", "put-es-json-id-attr", "Identifier Field"])
        }
        "PutElasticsearchRecord" => unset(&["ID Record Path", "put-es-record-id-path"]),
        _ => None,
    }
}

/// Whether SQL inserts rows, and says nothing of those that are there already.
fn is_plain_insert(sql: &str) -> bool {
    let code = sql.lines().map(|line| line.split_once("--").map_or(line, |(code, _)| code));
    let words = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()).map(str::to_ascii_uppercase));
    let has = |phrase: &[&str; 2]| words.windows(2).any(|pair| pair == phrase);
    let guards = [
        ["ON", "CONFLICT"],
        ["DUPLICATE", "KEY"],
        ["NOT", "EXISTS"],
        ["MERGE", "INTO"],
        ["DELETE", "FROM"],
        ["TRUNCATE", "TABLE"],
    ];
    has(&["INSERT", "INTO"]) && !guards.iter().any(has)
}
