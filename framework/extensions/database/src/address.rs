//! JDBC URLs. No message quotes one, nor a parameter's value, as either may hold a password.

use std::time::Duration;

use jiff::tz::{Offset, TimeZone};
use percent_encoding::percent_decode_str;
use stoplog_record::Quoted;

use crate::sql::Dialect;

/// Parameters that tune a Java driver and change no result, in lower case.
const WITHOUT_EFFECT: &[&str] = &[
    "allowmultiqueries",
    "allowpublickeyretrieval",
    "assumeminserverversion",
    "autoreconnect",
    "binarytransfer",
    "cacheprepstmts",
    "characterencoding",
    "charactersetresults",
    "defaultfetchsize",
    "defaultrowfetchsize",
    "enabledtlsprotocols",
    "failoverreadonly",
    "loggerlevel",
    "maxreconnects",
    "nullcatalogmeanscurrent",
    "permitmysqlscheme",
    "preparethreshold",
    "prepstmtcachesize",
    "prepstmtcachesqllimit",
    "rewritebatchedinserts",
    "rewritebatchedstatements",
    "sockettimeout",
    "stringtype",
    "tcpkeepalive",
    "useaffectedrows",
    "usebulkstmts",
    "usecursorfetch",
    "usejdbccomplianttimezoneshift",
    "uselegacydatetimecode",
    "useserverprepstmts",
    "useunicode",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tls {
    Off,
    /// Used if the server offers it, with any certificate.
    Preferred,
    /// With any certificate.
    Required,
    Verified,
}

/// Where a database is, and how to connect to it.
#[derive(Clone)]
pub(crate) struct Address {
    pub(crate) dialect: Dialect,
    pub(crate) hosts: Vec<(String, u16)>,
    /// For SQLite, the file.
    pub(crate) database: String,
    pub(crate) user: Option<String>,
    pub(crate) password: Option<String>,
    pub(crate) root_certificates: Option<String>,
    pub(crate) connect_timeout: Duration,
    /// The zone of times that name none.
    pub(crate) zone: TimeZone,
    /// Of several hosts, only one that takes writes will do.
    pub(crate) needs_primary: bool,
    /// PostgreSQL's session variables, or SQLite's pragmas.
    pub(crate) settings: Vec<(&'static str, String)>,
    /// PostgreSQL's command-line options for the session.
    pub(crate) options: Option<String>,
    /// Whether MySQL's `0000-00-00` is read as null.
    pub(crate) zero_dates_are_null: bool,
    /// The URL without its parameters, for messages and provenance.
    pub(crate) shown: String,
    mode: Option<Tls>,
    /// What the older parameters for TLS say.
    use_tls: Option<bool>,
    require_tls: bool,
    verify: Option<bool>,
}

fn decode(text: &str) -> Result<String, String> {
    let text = text.replace('+', " ");
    let decoded = percent_decode_str(&text).decode_utf8();
    Ok(decoded.map_err(|_| "it is not UTF-8 once it is decoded")?.into_owned())
}

fn host(text: &str, default_port: u16) -> Result<(String, u16), String> {
    let (name, port) = match text.rsplit_once(':') {
        Some((name, port)) if !port.ends_with(']') => {
            (name, port.parse().map_err(|_| "its port is not a number up to 65535")?)
        }
        _ => (text, default_port),
    };
    let name = name.trim_start_matches('[').trim_end_matches(']');
    Ok((if name.is_empty() { "localhost" } else { name }.to_owned(), port))
}

/// A zone's name, or an offset as Java takes it, such as `GMT+8` or `-03:30`.
fn zone(text: &str) -> Option<TimeZone> {
    let offset = text.trim_start_matches("GMT").trim_start_matches("UTC");
    if !offset.starts_with(['+', '-']) {
        return TimeZone::get(text).ok();
    }
    let (hours, minutes) = offset[1..].split_once(':').unwrap_or((&offset[1..], "0"));
    let count = |digits: &str| digits.parse::<u8>().ok().map(i32::from);
    let seconds = count(hours)? * 3600 + count(minutes)? * 60;
    let offset = Offset::from_seconds(if offset.starts_with('-') { -seconds } else { seconds });
    offset.ok().map(TimeZone::fixed)
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        let (shown, parameters) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let (scheme, rest) = (shown.strip_prefix("jdbc:").and_then(|it| it.split_once(':')))
            .ok_or("it must begin like jdbc:postgresql://")?;
        let (dialect, port) = match scheme {
            "postgresql" => (Dialect::Postgres, 5432),
            "mysql" | "mariadb" => (Dialect::MySql, 3306),
            "sqlite" => (Dialect::Sqlite, 0),
            _ => {
                let known = "postgresql, mysql, mariadb and sqlite";
                return Err(format!("{} is not supported, only {known}", Quoted(scheme)));
            }
        };
        let (hosts, database) = match (dialect, rest.strip_prefix("//")) {
            (Dialect::Sqlite, _) => (Vec::new(), rest.trim_start_matches("file:").to_owned()),
            _ if rest.contains(['@', ';', '&', '=']) => {
                return Err("give the user, the password and other parameters after a ?".into());
            }
            (_, Some(rest)) => {
                let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
                let hosts = hosts.split(',').map(|it| host(it, port));
                (hosts.collect::<Result<Vec<_>, _>>()?, decode(database)?)
            }
            (Dialect::Postgres, None) => (vec![host("", port)?], decode(rest)?),
            (Dialect::MySql, None) => return Err(format!("// must follow jdbc:{scheme}:")),
        };
        if dialect == Dialect::MySql && hosts.len() > 1 {
            return Err("several hosts are supported only for PostgreSQL".into());
        }
        let mut this = Self {
            dialect,
            hosts,
            database,
            user: None,
            password: None,
            root_certificates: None,
            connect_timeout: Duration::from_secs(10),
            zone: TimeZone::system(),
            needs_primary: false,
            settings: Vec::new(),
            options: None,
            zero_dates_are_null: false,
            shown: shown.to_owned(),
            mode: None,
            use_tls: None,
            require_tls: false,
            verify: None,
        };
        for parameter in parameters.split('&').filter(|it| !it.is_empty()) {
            // A word alone is more likely the end of a password than a name that may be shown.
            let (name, value) = (parameter.split_once('='))
                .or((parameter == "ssl").then_some(("ssl", "true")))
                .ok_or("a parameter has no =; write an & in a value as %26")?;
            this.set(name, decode(value)?)?;
        }
        Ok(this)
    }

    /// Takes a parameter of the URL, or a property that was added to the service.
    pub(crate) fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        use Dialect::{MySql, Postgres, Sqlite};
        let wrong = |wanted: &str| format!("the parameter {} must be {wanted}", Quoted(name));
        let word = value.to_ascii_lowercase().replace('_', "-");
        let truth = || word.parse::<bool>().map_err(|_| wrong("true or false"));
        match (self.dialect, &*name.to_ascii_lowercase()) {
            (_, "user") => self.user = Some(value),
            (_, "password") => self.password = Some(value),
            (_, "servertimezone" | "connectiontimezone") if word == "local" => {}
            (_, "servertimezone" | "connectiontimezone") => {
                self.zone =
                    zone(&value).ok_or_else(|| wrong("a zone such as UTC or Europe/Berlin"))?;
            }
            (Postgres | MySql, "sslmode") => {
                self.mode = Some(match &*word {
                    "disable" | "disabled" => Tls::Off,
                    "allow" | "prefer" | "preferred" => Tls::Preferred,
                    "require" | "required" | "trust" => Tls::Required,
                    "verify-ca" | "verify-full" | "verify-identity" => Tls::Verified,
                    _ => return Err(wrong("disable, prefer, require or verify-full")),
                });
            }
            // For its JDBC driver, false is the same as saying nothing.
            (Postgres, "ssl") => self.use_tls = truth()?.then_some(true),
            (Postgres, "sslfactory") if value == "org.postgresql.ssl.NonValidatingFactory" => {
                self.verify = Some(false);
            }
            (MySql, "usessl") => self.use_tls = Some(truth()?),
            (MySql, "requiressl") => self.require_tls = truth()?,
            (MySql, "verifyservercertificate") => self.verify = Some(truth()?),
            (MySql, "trustservercertificate") => self.verify = Some(!truth()?),
            (Postgres, "sslrootcert") | (MySql, "serversslcert") => {
                self.root_certificates = Some(value);
            }
            (Postgres | MySql, "connecttimeout" | "logintimeout") => {
                let unit = if self.dialect == Postgres { 1000 } else { 1 };
                let count = word.parse::<u32>().map_err(|_| wrong("a whole number"))?;
                if count > 0 {
                    self.connect_timeout = Duration::from_millis(u64::from(count) * unit);
                }
            }
            (Postgres, "targetservertype") => match &*word {
                "primary" | "master" | "any" => self.needs_primary = word != "any",
                _ => return Err(wrong("primary or any")),
            },
            (MySql, "zerodatetimebehavior") => match &*word.replace('-', "") {
                "converttonull" => self.zero_dates_are_null = true,
                _ => return Err(wrong("CONVERT_TO_NULL")),
            },
            // That is what happens anyway.
            (MySql, "tinyint1isbit") if word == "false" => {}
            (Postgres, "options") => self.options = Some(value),
            (Postgres, "currentschema") => self.settings.push(("search_path", value)),
            (Postgres, "applicationname") => self.settings.push(("application_name", value)),
            (Sqlite, "foreign_keys") => self.settings.push(("foreign_keys", value)),
            (Sqlite, "journal_mode") => self.settings.push(("journal_mode", value)),
            (Sqlite, "synchronous") => self.settings.push(("synchronous", value)),
            (_, name) if WITHOUT_EFFECT.contains(&name) => {}
            _ => return Err(format!("the parameter {} is not supported", Quoted(name))),
        }
        Ok(())
    }

    pub(crate) fn tls(&self) -> Tls {
        // Only Connector/J takes useSSL to mean that any certificate will do.
        let verifies_by_default = !self.shown.starts_with("jdbc:mysql:");
        // Whoever names certificates to trust does not mean any other to pass.
        let verify = self.verify.or(self.root_certificates.is_some().then_some(true));
        self.mode.unwrap_or(match (self.use_tls, verify) {
            (Some(false), _) => Tls::Off,
            (_, Some(true)) => Tls::Verified,
            (Some(true), None) if verifies_by_default => Tls::Verified,
            (Some(true), _) => Tls::Required,
            (None, _) if self.require_tls => Tls::Required,
            (None, _) => Tls::Preferred,
        })
    }

    /// Whether each connection would have a database of its own.
    pub(crate) fn is_in_memory(&self) -> bool {
        self.dialect == Dialect::Sqlite && matches!(&*self.database, "" | ":memory:")
    }
}
