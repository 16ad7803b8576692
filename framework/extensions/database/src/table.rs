//! Tables, and the statements that put rows into them.

use crate::sql::Dialect;

/// What a column holds, as far as that decides how a value is checked and sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean,
    Int,
    Long,
    /// With its precision and scale, if it has them.
    Decimal(Option<(u32, i32)>),
    Float,
    Double,
    /// With the most characters. Also any type that the server reads from text, such as a UUID.
    Text(Option<usize>),
    Bytes,
    Date,
    /// With the digits of a second that it keeps, like the next two.
    Time(u8),
    /// A date and a time without a zone.
    Timestamp(u8),
    Instant(u8),
    Array(Box<Kind>),
    /// In SQLite, a column that keeps any value as it is.
    Any,
    /// In SQLite, one that makes a number of any text that spells one.
    Numeric,
}

#[derive(Debug, Clone)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    /// PostgreSQL's name for its type, without a length, as a cast to one would cut values short.
    pub(crate) type_name: String,
    pub(crate) is_nullable: bool,
    /// Whether the database has a value for it when none is given.
    pub(crate) has_default: bool,
    pub(crate) is_key: bool,
}

#[derive(Debug)]
pub(crate) struct Table {
    /// Qualified and quoted.
    pub(crate) name: String,
    pub(crate) columns: Vec<Column>,
    /// Whether PostgreSQL's COPY does what INSERT would.
    pub(crate) allows_copy: bool,
    pub(crate) has_transactions: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Insert,
    InsertIgnore,
    Upsert,
    Update,
    Delete,
}

/// What is done with each row.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) dialect: Dialect,
    pub(crate) action: Action,
    pub(crate) table: String,
    pub(crate) allows_copy: bool,
    /// One for each of a row's values. The keys come last.
    pub(crate) columns: Vec<Column>,
    pub(crate) first_key: usize,
}

impl Change {
    pub(crate) fn inserts(&self) -> bool {
        !matches!(self.action, Action::Update | Action::Delete)
    }

    fn list(
        &self,
        range: std::ops::Range<usize>,
        separator: &str,
        show: impl Fn(usize, String) -> String,
    ) -> String {
        let shown = range.map(|at| show(at, self.dialect.quote(&self.columns[at].name)));
        Vec::from_iter(shown).join(separator)
    }

    fn each(&self, show: impl Fn(usize, String) -> String) -> String {
        self.list(0..self.columns.len(), ", ", show)
    }

    fn marker(&self, at: usize) -> String {
        if self.dialect == Dialect::Postgres { format!("${}", at + 1) } else { "?".to_owned() }
    }

    fn condition(&self, at: usize, name: &str) -> String {
        let (column, marker) = (&self.columns[at], self.marker(at));
        match (self.dialect, &column.kind) {
            // IS NOT DISTINCT FROM would use no index.
            (Dialect::Postgres, _) if column.is_nullable => {
                format!("({name} = {marker} OR {name} IS NULL AND {marker} IS NULL)")
            }
            (Dialect::Postgres, _) => format!("{name} = {marker}"),
            // A decimal is sent as text, and MySQL would compare the two as doubles.
            (Dialect::MySql, Kind::Decimal(Some((_, scale)))) => {
                format!("{name} <=> CAST(? AS DECIMAL(65, {scale}))")
            }
            (Dialect::MySql, _) => format!("{name} <=> ?"),
            (Dialect::Sqlite, _) => format!("{name} IS ?"),
        }
    }

    fn insert(&self, rows: &str) -> String {
        let (first_key, count) = (self.first_key, self.columns.len());
        let keys = self.list(first_key..count, ", ", |_, name| name);
        let updates = self.action == Action::Upsert && first_key > 0;
        let set =
            |show: fn(String) -> String, count| self.list(0..count, ", ", |_, name| show(name));
        let conflict = match self.dialect {
            _ if self.action == Action::Insert => String::new(),
            // INSERT IGNORE would also let values be cut short.
            Dialect::MySql => {
                let set = match updates {
                    true => set(|name| format!("{name} = VALUES({name})"), first_key),
                    false => set(|name| format!("{name} = {name}"), 1),
                };
                format!("ON DUPLICATE KEY UPDATE {set}")
            }
            _ if updates => {
                let set = set(|name| format!("{name} = excluded.{name}"), first_key);
                format!("ON CONFLICT ({keys}) DO UPDATE SET {set}")
            }
            _ if keys.is_empty() => "ON CONFLICT DO NOTHING".to_owned(),
            _ => format!("ON CONFLICT ({keys}) DO NOTHING"),
        };
        format!("INSERT INTO {} ({}) {rows} {conflict}", self.table, self.each(|_, name| name))
    }

    /// The statement for one row, or for several if it [inserts](Self::inserts) into MySQL.
    pub(crate) fn for_rows(&self, rows: usize) -> String {
        if self.inserts() {
            let row = format!("({})", self.each(|at, _| self.marker(at)));
            return self.insert(&format!("VALUES {}", vec![&*row; rows].join(", ")));
        }
        let keys = self.first_key..self.columns.len();
        let condition = self.list(keys, " AND ", |at, name| self.condition(at, &name));
        if self.action == Action::Delete {
            return format!("DELETE FROM {} WHERE {condition}", self.table);
        }
        let set = |at, name| format!("{name} = {}", self.marker(at));
        let set = self.list(0..self.first_key, ", ", set);
        format!("UPDATE {} SET {set} WHERE {condition}", self.table)
    }

    /// PostgreSQL's statement that inserts many rows, from an array of text for each column.
    pub(crate) fn for_arrays(&self) -> String {
        let values = self.each(|at, _| format!("c{at}::{}", self.columns[at].type_name));
        let arrays = self.each(|at, _| format!("${}::text[]", at + 1));
        let names = self.each(|at, _| format!("c{at}"));
        self.insert(&format!("SELECT {values} FROM unnest({arrays}) AS given({names})"))
    }

    pub(crate) fn for_copy(&self) -> String {
        format!("COPY {} ({}) FROM STDIN", self.table, self.each(|_, name| name))
    }
}
