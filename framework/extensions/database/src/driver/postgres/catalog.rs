//! What PostgreSQL says about a table, and about an error.

use std::error::Error as _;

use tokio_postgres::types::Type;
use tokio_postgres::{Client, Row};

use super::text::kind_of;
use crate::driver::qualified;
use crate::error::{Error, Fault, Refusal, Result};
use crate::sql::Dialect;
use crate::table::{Column, Kind, Table};

/// A domain is followed down to its base type. COPY skips rules, cannot honour row security, and
/// writes to an identity column that INSERT would protect.
const COLUMNS: &str = "
    WITH RECURSIVE columns AS (
        SELECT attnum, attname, attnotnull, attidentity, atttypid AS base, atttypmod AS modifier,
               atthasdef OR attidentity <> '' AS has_default
        FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT attnum, attname, attnotnull, attidentity, typbasetype, typtypmod,
               has_default OR typdefault IS NOT NULL
        FROM columns JOIN pg_type ON pg_type.oid = base AND typtype = 'd')
    SELECT attname::text, base, modifier, format_type(base, -1), typcategory = 'A',
           NOT attnotnull, has_default,
           EXISTS (SELECT FROM pg_constraint
                   WHERE conrelid = pg_class.oid AND contype = 'p' AND attnum = ANY (conkey)),
           relkind IN ('r', 'p') AND NOT relhasrules AND NOT relrowsecurity AND attidentity <> 'a'
    FROM columns JOIN pg_type ON pg_type.oid = base AND typtype <> 'd'
         JOIN pg_class ON pg_class.oid = to_regclass($1)
    ORDER BY attnum";

fn column(row: &Row) -> Result<Column> {
    let kind = match Type::from_oid(row.try_get(1)?) {
        // Its usual scale. It is not a Decimal in results, where it has a currency's sign.
        Some(Type::MONEY) => Kind::Decimal(Some((19, 2))),
        Some(known) => kind_of(&known, row.try_get(2)?),
        None if row.try_get(4)? => Kind::Array(Box::new(Kind::Text(None))),
        None => Kind::Text(None),
    };
    Ok(Column {
        name: row.try_get(0)?,
        kind,
        type_name: row.try_get(3)?,
        is_nullable: row.try_get(5)?,
        has_default: row.try_get(6)?,
        is_key: row.try_get(7)?,
    })
}

pub(super) async fn table(client: &Client, name: &[String]) -> Result<Table> {
    let name = qualified(Dialect::Postgres, name);
    let rows = client.query_typed(COLUMNS, &[(&name, Type::TEXT)]).await?;
    Ok(Table {
        name,
        columns: rows.iter().map(column).collect::<Result<_>>()?,
        allows_copy: rows.iter().all(|row| matches!(row.try_get(8), Ok(true))),
        has_transactions: true,
    })
}

/// By the manual's appendix of error codes.
fn fault(state: &str) -> Fault {
    match (state.get(..2).unwrap_or_default(), state) {
        (_, "57014") => Fault::Slow,
        // A constraint that failed at the commit; a statement's own file.
        (_, "40002" | "58P01" | "58P02") => Fault::Permanent,
        // The connection, or a server that is stopping or starting. PgBouncer reports a server that
        // it has lost as a protocol violation, which is in the first class.
        ("08" | "57", _) => Fault::Unreachable,
        // Rolled back for a conflict; short of resources; an error of the system.
        ("40" | "53" | "58", _) => Fault::Transient,
        // A lock; an object in use; a standby; a transaction that was idle or open for too long.
        (_, "55P03" | "55006" | "25006" | "25P03" | "25P04") => Fault::Transient,
        _ => Fault::Permanent,
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        if error.is_closed() {
            return Self::closed();
        }
        let Some(report) = error.as_db_error() else {
            let cause = error.source().map(|it| format!(": {it}")).unwrap_or_default();
            let message = format!("{error}{cause}");
            // The client has no other way to tell that it could not encode a statement.
            let is_ours =
                ["expected ", "error encoding", "error serializing", "error deserializing"];
            let is_ours = is_ours.iter().any(|start| message.starts_with(start));
            return Self::new(if is_ours { Fault::Permanent } else { Fault::Unreachable }, message);
        };
        // The line that it names is one of the COPY, not of the FlowFile.
        let column =
            report.where_().and_then(|it| it.strip_prefix("COPY ")?.split_once(", column "));
        let column = column.and_then(|(_, rest)| rest.split(':').next());
        let message = format!(
            "{}{}{}",
            column.map(|name| format!("column '{name}': ")).unwrap_or_default(),
            report.message(),
            report.detail().map(|detail| format!(": {detail}")).unwrap_or_default(),
        );
        let state = report.code().code();
        Refusal { fault: fault(state), message, state: Some(state.to_owned()), code: None }.into()
    }
}
