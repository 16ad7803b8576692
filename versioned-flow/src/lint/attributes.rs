//! Processors that copy content into attributes, which live in memory and in the journal.

use stoplog_api::DataSize;

use super::graph::{Graph, Processor};
use super::{Found, Rule};
use crate::wording::Quoted;

/// Attributes are meant for hundreds of characters. Tokens and addresses fit in this.
const LARGE: u64 = 4096;
const COST: &str = "attributes are held in memory and written to the journal";

pub(super) fn check<'a>(graph: &Graph<'a>, found: &mut Vec<Found<'a>>) {
    for processor in &graph.processors {
        found.extend(match processor.type_name {
            "EvaluateJsonPath" => {
                whole_document(processor, &["$", "$.", "@", "$.*", "$..*", "$[*]", "$.[*]"])
            }
            "EvaluateXPath" | "EvaluateXQuery" => whole_document(
                processor,
                &["/", ".", "/*", "//*", "/node()", "string(/)", "string(.)"],
            ),
            "ExtractText" => extracted(processor),
            "InvokeHTTP" => stored(
                processor,
                &["Response Body Attribute Name", "Put Response Body In Attribute"],
                &["Response Body Attribute Size", "Max Length To Put In Attribute"],
            ),
            "ExecuteStreamCommand" => {
                stored(processor, &["Output Destination Attribute"], &["Max Attribute Length"])
            }
            "FetchDistributedMapCache" => stored(
                processor,
                &["Put Cache Value In Attribute"],
                &["Max Length To Put In Attribute"],
            ),
            _ => None,
        });
    }
}

fn warn<'a>(processor: &Processor<'a>, property: &'a str, what: String, fix: &str) -> Found<'a> {
    let finding =
        Rule::ContentInAttributes.warn(processor.component, format!("{what}; {COST}"), fix);
    finding.at("properties", Some(property))
}

fn whole_document<'a>(processor: &Processor<'a>, roots: &[&str]) -> Option<Found<'a>> {
    processor.property(&["Destination"]).filter(|(_, to)| *to == "flowfile-attribute")?;
    let (name, _) =
        processor.model.properties.iter().find(|(_, path)| roots.contains(&path.trim()))?;
    let what = format!("the whole document is copied into the attribute {}", Quoted(name));
    Some(warn(
        processor,
        name,
        what,
        "select only the fields that are needed, and leave the rest in the content",
    ))
}

fn extracted<'a>(processor: &Processor<'a>) -> Option<Found<'a>> {
    const LENGTH: &str = "Maximum Capture Group Length";
    let patterns = || processor.model.properties.iter();
    if let Some((name, _)) = patterns().find(|(_, pattern)| matches_anything(pattern)) {
        let what =
            format!("the pattern copies the content as it is into the attribute {}", Quoted(name));
        let fix = "capture only the part that is needed, and leave the rest in the content";
        return Some(warn(processor, name, what, fix));
    }
    let buffer =
        processor.property(&["Maximum Buffer Size"]).and_then(|(_, size)| size.parse().ok());
    let length = processor.property(&[LENGTH])?.1.parse::<u64>().ok()?;
    let length = length.min(buffer.unwrap_or(DataSize::from_mb(1)).bytes());
    let is_open = |pattern: &str| [".*", ".+", "]*", "]+"].iter().any(|run| pattern.contains(run));
    let (name, _) = patterns().find(|(_, pattern)| length > LARGE && is_open(pattern))?;
    let what =
        format!("up to {length} characters of content go into the attribute {}", Quoted(name));
    Some(warn(processor, LENGTH, what, &format!("lower '{LENGTH}' to {LARGE} or less")))
}

/// Whether a regular expression is `.*` in one of its spellings.
fn matches_anything(pattern: &str) -> bool {
    const NOISE: [&str; 11] =
        ["(?s)", "(?m)", "(?sm)", "(?ms)", "?s:", "?:", "\\A", "\\z", "\\Z", "^", "$"];
    let bare = NOISE.iter().fold(pattern.trim().to_owned(), |text, noise| text.replace(noise, ""));
    let bare = bare.replace(['(', ')'], "");
    let repeated = bare.strip_suffix(['*', '+']);
    matches!(
        repeated,
        Some("." | r"[\s\S]" | r"[\S\s]" | r"[\w\W]" | r"[\d\D]" | r".|\n" | r".|\s")
    )
}

/// A result that goes to an attribute in place of the content, cut at a length.
fn stored<'a>(
    processor: &Processor<'a>,
    target: &[&'static str],
    limit: &[&'static str],
) -> Option<Found<'a>> {
    let ((target, _), (limit, length)) = (processor.property(target)?, processor.property(limit)?);
    let length = length.parse::<u64>().ok().filter(|length| *length > LARGE)?;
    let what = format!("up to {length} characters of the result go into an attribute");
    let fix = format!(
        "unset '{target}' to keep the result as content, or lower '{limit}' to {LARGE} or less"
    );
    Some(warn(processor, limit, what, &fix))
}
