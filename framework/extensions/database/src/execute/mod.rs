//! ExecuteSQL and ExecuteSQLRecord, which differ only in their writer.

mod output;
mod properties;
mod typing;

use std::sync::Arc;

use stoplog_api::{
    Activation, DynamicProperties, FlowFile, ProcessError, ProcessSession, Processor,
    ProcessorDescriptor, Properties, TimePeriod,
};
use stoplog_kit::{Context, FAILURE, SUCCESS, bad_input, reject, relationships, try_later};
use stoplog_record::WriterService;

use self::output::Output;
use self::properties::*;
use self::typing::Typing;
use crate::driver::{Connection, Results, Timeouts};
use crate::error::{Error, Fault, Result};
use crate::pool::Pool;
use crate::{arguments, sink, sql};

const ERROR_MESSAGE: &str = "executesql.error.message";

pub(crate) fn descriptors() -> [ProcessorDescriptor; 2] {
    let added =
        DynamicProperties::new("`sql.args.N.type`, `.value` or `.format`, like the attribute.");
    let dynamic = Some(DynamicProperties { may_be_sensitive: true, ..added });
    let describe = |type_name, description, declared, is_avro| ProcessorDescriptor {
        type_name,
        description,
        properties: Properties { declared, dynamic },
        relationships: |_| {
            relationships(&[
                (SUCCESS, "The rows."),
                (FAILURE, "A FlowFile whose query was refused or took too long."),
            ])
        },
        activation: Activation::InputOrSchedule,
        supports_batching: false,
        serial: false,
        routes: false,
        start: Arc::new(move |it| Ok(Box::new(ExecuteSql::start(Context(it), is_avro)?))),
    };
    [
        describe(
            "org.apache.nifi.processors.standard.ExecuteSQL",
            "Runs a query, and streams its rows into Avro.",
            FOR_AVRO,
            true,
        ),
        describe(
            "org.apache.nifi.processors.standard.ExecuteSQLRecord",
            "Runs a query, and streams its rows to a record writer.",
            FOR_RECORDS,
            false,
        ),
    ]
}

struct ExecuteSql {
    context: Context,
    pool: Pool,
    writer: WriterService,
    normalizes: bool,
}

impl ExecuteSql {
    fn start(context: Context, is_avro: bool) -> Result<Self, ProcessError> {
        let (writer, normalize) = if is_avro {
            let writer = WriterService::avro(&context.get::<String>(COMPRESSION.name)?);
            let unknown = || ProcessError::property(COMPRESSION.name, "it is not supported");
            (writer.ok_or_else(unknown)?, NORMALIZE)
        } else {
            (WriterService::of(&*context, WRITER.name)?, NORMALIZE_FOR_RECORDS)
        };
        let (pool, normalizes) = (Pool::of(&*context, POOL.name)?, context.get(normalize.name)?);
        Ok(Self { context, pool, writer, normalizes })
    }

    /// Says whether the input has been replaced.
    fn query(&self, session: &mut dyn ProcessSession, input: Option<&FlowFile>) -> Result<bool> {
        let (context, address) = (&self.context, self.pool.address());
        let query = sql::of(session, &context.setting(&QUERY), input)?;
        let mut added = Vec::new();
        for (name, value) in context.dynamic_properties() {
            added.push((name, value.evaluate(input)?.into_owned()));
        }
        let added = added.iter().map(|(name, value)| (&**name, &**value));
        let attributes = input.iter().flat_map(|it| it.attributes.iter());
        let arguments = arguments::collect(added.chain(attributes), address)?;

        let timeout = context.setting(&TIMEOUT).parse::<TimePeriod>(input)?;
        let statements =
            |property| context.setting(property).text(input).map(|it| sql::statements(&it));
        let (before, after) = (statements(&BEFORE)?, statements(&AFTER)?);
        // The database must not let go of rows before they are safe here.
        let consumes = after.iter().any(|it| sql::may_consume(it))
            || sql::begins_with(&query, &["DELETE", "UPDATE", "WITH"])
                && sql::has_word(&query, "RETURNING");
        let auto_commit = context.is(AUTO_COMMIT.name, "true") && !consumes;
        let mode = (Timeouts::of(timeout.duration()), auto_commit);
        let typing = Typing {
            zone: &address.zone,
            has_logical_types: context.is(LOGICAL.name, "true"),
            normalizes: self.normalizes,
            default_decimal: (
                context.setting(&PRECISION).parse::<u16>(input)?.into(),
                context.setting(&SCALE).parse::<u16>(input)?.into(),
            ),
        };
        let sizes =
            (context.setting(&MOST_ROWS).parse(input)?, context.setting(&BATCH).parse(input)?);
        let run = |connection: &mut dyn Connection, statements: &[String], property: &str| {
            let done = statements.iter().try_for_each(|it| connection.execute(it, &[]));
            done.map_err(|error| error.at(property))
        };
        let mut output = Output::new(self, (session, input), typing, sizes, consumes);
        let is_replaced = self.pool.run(mode, |connection| {
            run(connection, &before, BEFORE.name)?;
            connection.query(&query, &arguments, &mut output)?;
            let keeps_content = input.is_some() && context.is(NO_RESULT.name, "ORIGINAL");
            if !output.has_result() && !keeps_content {
                output.begin(Vec::new())?;
            }
            output.end_set()?;
            run(connection, &after, AFTER.name)?;
            if consumes {
                output.make_safe().map_err(|error| Error::Node(Box::new(error)))?;
            }
            Ok(output.has_result())
        })?;
        output.pass_on().map_err(|error| Error::Node(Box::new(error)))?;
        Ok(is_replaced)
    }
}

impl Processor for ExecuteSql {
    fn on_trigger(&self, session: &mut dyn ProcessSession) -> Result<(), ProcessError> {
        let input = session.get()?;
        if input.is_none() && self.context.is_fed() {
            return Ok(());
        }
        let (refusal, mut input) = match (self.query(session, input.as_ref()), input) {
            (Ok(_), None) => return Ok(()),
            (Ok(true), Some(input)) => return session.remove(input),
            (Ok(false), Some(input)) => return session.transfer(input, SUCCESS),
            (Err(Error::Node(error)), _) => return Err(*error),
            (Err(error), None) => return Err(bad_input(error)),
            (Err(Error::Refused(refusal)), Some(input)) => (refusal, input),
        };
        let message = sink::message(&self.context, &refusal);
        if refusal.fault == Fault::Unreachable {
            self.context.yield_now();
        }
        if matches!(refusal.fault, Fault::Transient | Fault::Unreachable) {
            return try_later(&*self.context, session, input, bad_input(message));
        }
        session.put_attribute(&mut input, ERROR_MESSAGE, &message)?;
        session.penalize(&mut input);
        reject(&*self.context, session, input, &message)
    }
}
