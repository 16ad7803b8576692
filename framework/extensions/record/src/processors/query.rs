use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::PropertyKind::{Boolean, DataSize, Integer};
use stoplog_api::{
    DynamicProperties, FlowFile, ProcessError, ProcessSession, ProcessorDescriptor, Properties,
    PropertyDescriptor as Property, PropertyValue, RelationshipDescriptor,
};
use stoplog_kit::fragments::ORIGINAL;
use stoplog_kit::property::{added, with_default};
use stoplog_kit::{Context, FAILURE, Route, Transform};

use super::input::{Input, with_input};
use super::{Finished, INCLUDE_EMPTY, Output, READER, Records, WRITER, failure};
use crate::error::Quoted;
use crate::query::{self, Database, spill};
use crate::splice::{Escaping, splice};
use crate::{RecordError, Schema};

/// How many idle connections are kept.
const MOST_DATABASES: usize = 8;

const PROPERTIES: Properties = Properties {
    declared: &[
        READER,
        WRITER,
        INCLUDE_EMPTY,
        with_default(
            spill::PROPERTY,
            DataSize,
            "10 GB",
            "The most that one query keeps in temporary files, to sort or to group.",
        ),
        Property::new("Default Decimal Precision", Integer(1, i64::MAX), "No effect.")
            .default("10")
            .expressions()
            .formerly(&["dbf-default-precision"]),
        Property::new("Default Decimal Scale", Integer(0, i64::MAX), "No effect.")
            .default("0")
            .expressions()
            .formerly(&["dbf-default-scale"]),
        Property::new("cache-schema", Boolean, "No effect."),
    ],
    dynamic: Some(DynamicProperties {
        check: Some(query::check),
        ..DynamicProperties::new(
            "A query of the table `FLOWFILE`, and the relationship for its result.",
        )
    }),
};

pub(crate) fn descriptor() -> ProcessorDescriptor {
    let descriptor = QueryRecord::describe(
        "org.apache.nifi.processors.standard.QueryRecord",
        "Filters, reshapes and sums up records with SQL.",
        PROPERTIES.declared,
        |set| {
            (added(set, PROPERTIES.declared).filter(|name| ![ORIGINAL, FAILURE].contains(name)))
                .map(|name| RelationshipDescriptor::new(name, "The result of this query."))
                .chain([
                    RelationshipDescriptor::new(ORIGINAL, "The FlowFile as it came."),
                    failure(),
                ])
                .collect()
        },
    );
    ProcessorDescriptor { properties: PROPERTIES, routes: true, ..descriptor }
}

struct QueryRecord {
    records: Records,
    queries: Vec<(String, Arc<dyn PropertyValue>)>,
    includes_empty: bool,
    spill_size: u64,
    idle: Mutex<Vec<Database>>,
}

impl QueryRecord {
    fn database(&self, schema: &Arc<Schema>) -> Result<Database, String> {
        let mut idle = self.idle.lock();
        let known = idle.iter().position(|database| Arc::ptr_eq(&database.schema, schema));
        let known = known.map(|at| idle.remove(at));
        drop(idle);
        known.map_or_else(|| Database::new(schema), Ok)
    }

    fn answer_all(
        &self,
        session: &mut dyn ProcessSession,
        input: &Input<'_>,
    ) -> Result<Vec<(&str, Finished)>, RecordError> {
        let (mut database, mut results) = (self.database(&input.schema)?, Vec::new());
        for (name, sql) in &self.queries {
            let output = self.answer(session, input, &mut database, &**sql);
            let finished = output.and_then(|output| output.map(Finished::of).transpose());
            let in_query = |error: RecordError| error.at(format_args!("query {}", Quoted(name)));
            results.extend(finished.map_err(in_query)?.map(|finished| (name.as_str(), finished)));
        }
        let mut idle = self.idle.lock();
        idle.truncate(MOST_DATABASES - 1);
        idle.insert(0, database);
        Ok(results)
    }

    fn answer(
        &self,
        session: &mut dyn ProcessSession,
        input: &Input<'_>,
        database: &mut Database,
        sql: &dyn PropertyValue,
    ) -> Result<Option<Output>, RecordError> {
        let flowfile = input.flowfile;
        let (sql, mut output) = (splice(sql, flowfile, Escaping::Doubled)?, None);
        let reader = input.open(session)?;
        let schema =
            database.query((&sql, self.spill_size), reader, &mut |record| match &mut output {
                Some(output) => Output::write(output, record),
                none => none
                    .insert(self.records.output(session, flowfile, &record.schema)?)
                    .write(record),
            })?;
        match output {
            None if self.includes_empty => {
                self.records.output(session, flowfile, &schema).map(Some)
            }
            output => Ok(output),
        }
    }
}

impl Transform for QueryRecord {
    fn start(context: &Context) -> Result<Self, ProcessError> {
        let queries = context.dynamic_properties();
        if let Some((name, _)) =
            queries.iter().find(|(name, _)| [ORIGINAL, FAILURE].contains(&&**name))
        {
            return Err(ProcessError::property(name, "a query needs another name"));
        }
        Ok(Self {
            records: Records::of(context)?,
            queries,
            includes_empty: context.get(INCLUDE_EMPTY.name)?,
            spill_size: context.get::<stoplog_api::DataSize>(spill::PROPERTY)?.bytes(),
            idle: Mutex::default(),
        })
    }

    fn apply(
        &self,
        session: &mut dyn ProcessSession,
        flowfile: &mut FlowFile,
    ) -> Result<Route<'_>, ProcessError> {
        let results = with_input(&self.records.reader, session, flowfile, |session, input| {
            self.answer_all(session, input)
        })?;
        for (name, finished) in results {
            let mut child = session.create_child(flowfile)?;
            finished.give(session, &mut child, &[("QueryRecord.Route", Some(name))])?;
            session.transfer(child, name)?;
        }
        Ok(Route::To(ORIGINAL))
    }
}
