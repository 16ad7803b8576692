//! The options that say which events are wanted.

use anyhow::{Context, Result, anyhow, ensure};
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use stoplog_api::{FlowFile, Millis, TimePeriod, now};
use stoplog_provenance::EventType;
use stoplog_web::records::Criteria;

#[derive(clap::Args)]
pub(crate) struct Filter {
    /// From this time on: 2027-01-31, "2027-01-31 14:00" (local), 2027-01-31T14:00Z, or "2 hours" ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Millis>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Millis>,
    /// Of these types, such as SEND,DROP
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<EventType>,
    /// At the component with this name or identifier
    #[arg(long, value_name = "NAME")]
    component: Option<String>,
    /// Of the FlowFile with this uuid
    #[arg(long)]
    uuid: Option<String>,
    /// Of FlowFiles with this filename
    #[arg(long, value_name = "NAME")]
    filename: Option<String>,
    /// Of FlowFiles with this attribute; may be repeated
    #[arg(long = "attribute", value_name = "NAME=VALUE", value_parser = attribute)]
    attributes: Vec<(String, String)>,
    /// Of FlowFiles that went to this relationship
    #[arg(long, value_name = "NAME")]
    relationship: Option<String>,
}

impl Filter {
    pub(super) fn criteria(&self) -> Result<Criteria> {
        let times = self.since.unwrap_or(0)..self.until.unwrap_or(Millis::MAX);
        let (since, until) = (super::print::time(times.start), super::print::time(times.end));
        ensure!(!times.is_empty(), "--until ({until}) is not after --since ({since})");
        let filename = self.filename.clone().map(|name| (FlowFile::FILENAME.to_owned(), name));
        Ok(Criteria {
            since: self.since,
            until: self.until,
            types: self.types.iter().map(EventType::to_string).collect(),
            component: self.component.clone(),
            uuid: self.uuid.as_ref().map(|uuid| uuid.trim().to_lowercase()),
            attributes: self.attributes.iter().cloned().chain(filename).collect(),
            relationship: self.relationship.clone(),
            ..Criteria::default()
        })
    }
}

pub(crate) fn attribute(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("an attribute is written NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn time(text: &str) -> Result<Millis> {
    let text = text.trim();
    if let Ok(period) = text.trim_end_matches("ago").trim_end().parse::<TimePeriod>() {
        return Ok(now().saturating_sub(period.millis()));
    }
    let local =
        || text.parse::<civil::DateTime>().and_then(|it| TimeZone::system().to_timestamp(it));
    let time = text.parse::<Timestamp>().or_else(|_| local());
    let hint = "write 2027-01-31, \"2027-01-31 14:00\", 2027-01-31T14:00Z or \"2 hours\"";
    let time = time.map_err(|cause| match cause.is_range() {
        true => anyhow!("there is no such date or time of day; {hint}"),
        false => anyhow!("that is neither a time nor a period; {hint}"),
    })?;
    Ok(time.as_millisecond().try_into().unwrap_or(0))
}
