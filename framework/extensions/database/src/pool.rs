//! DBCPConnectionPool and HikariCPConnectionPool.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use stoplog_api::PropertyKind::{self, Integer, Text, Unsupported};
use stoplog_api::{
    ComponentContext, DynamicProperties, ProcessError, Properties, PropertyDescriptor as Property,
    Service, ServiceDescriptor, TimePeriod,
};
use stoplog_kit::property::{template, with_default, without_effect};

use crate::address::Address;
use crate::driver::{self, Connection, Timeouts};
use crate::error::{Error, Fault, Result};

const INTERFACE: &str = "DBCPService";
/// The kind of a property that refers to a pool.
pub(crate) const POOL: PropertyKind = PropertyKind::Service(INTERFACE);
/// A connection that has been idle for longer is tried before it is used.
const TRUSTED_FOR: Duration = Duration::from_millis(500);
const IRREVERSIBLE: &str = "a table without transactions has kept what was written before this";

const fn period(name: &'static str, default: &'static str, about: &'static str) -> Property {
    with_default(name, Text, default, about).expressions().checked(|it| limit(it).map(drop))
}

const fn kerberos(name: &'static str) -> Property {
    Property::new(name, Unsupported("there is no Kerberos"), "For Kerberos.")
}

const URL: Property = template(
    "Database Connection URL",
    "A JDBC URL for `postgresql`, `mysql`, `mariadb` or `sqlite`.",
)
.required()
.checked(|url| Address::parse(url).map(drop))
.formerly(&["hikaricp-connection-url"]);
const USER: Property = template("Database User", "Who logs in.").formerly(&["hikaricp-username"]);
const PASSWORD: Property =
    template("Password", "The user's password.").sensitive().formerly(&["hikaricp-password"]);
const WAIT: Property =
    period("Max Wait Time", "500 millis", "How long to wait for a free connection, or -1.")
        .formerly(&["hikaricp-max-wait-time"]);
const COUNT: PropertyKind = Integer(-1, i32::MAX as i64);
const MOST: Property =
    with_default("Max Total Connections", COUNT, "8", "The most that are open at once, or -1.")
        .expressions()
        .formerly(&["hikaricp-max-total-conns"]);
const VALIDATION: Property =
    template("Validation Query", "Tries an idle connection before it is used, after a ping.")
        .formerly(&["Validation-query", "hikaricp-validation-query"]);
const MOST_IDLE: Property =
    with_default("Maximum Idle Connections", COUNT, "8", "The most that are kept unused, or -1.")
        .expressions()
        .formerly(&["dbcp-max-idle-conns"]);
const LIFETIME: Property =
    period("Maximum Connection Lifetime", "-1", "An older connection is not used again.").formerly(
        &["dbcp-max-conn-lifetime", "Max Connection Lifetime", "hikaricp-max-conn-lifetime"],
    );
const IDLE_TIME: Property = period(
    "Minimum Evictable Idle Time",
    "30 mins",
    "One that was idle for longer is not, either.",
)
.formerly(&["dbcp-min-evictable-idle-time"]);

const BUILT_IN: &str = "No effect: the drivers are built in.";
const ON_DEMAND: &str = "No effect: connections are opened and closed when one is needed.";
const PROPERTIES: &[Property] = &[
    URL,
    USER,
    PASSWORD,
    WAIT,
    MOST,
    VALIDATION,
    MOST_IDLE,
    LIFETIME,
    IDLE_TIME,
    without_effect("Database Driver Class Name", BUILT_IN).formerly(&["hikaricp-driver-classname"]),
    without_effect("Database Driver Locations", BUILT_IN).formerly(&[
        "database-driver-locations",
        "Database Driver Location(s)",
        "hikaricp-driver-locations",
    ]),
    without_effect("Minimum Idle Connections", ON_DEMAND)
        .formerly(&["dbcp-min-idle-conns", "hikaricp-min-idle-conns"]),
    without_effect("Time Between Eviction Runs", ON_DEMAND)
        .formerly(&["dbcp-time-between-eviction-runs"]),
    without_effect("Soft Minimum Evictable Idle Time", ON_DEMAND)
        .formerly(&["dbcp-soft-min-evictable-idle-time"]),
    Property::new("Password Source", Unsupported("set Password"), "Where the password is.")
        .default("PASSWORD"),
    Property::new("Database Password Provider", Unsupported("set Password"), "Gives a password."),
    kerberos("Kerberos User Service")
        .formerly(&["kerberos-user-service", "hikaricp-kerberos-user-service"]),
    kerberos("kerberos-credentials-service"),
    kerberos("kerberos-principal"),
    kerberos("kerberos-password").sensitive(),
];

pub(crate) fn descriptors() -> [ServiceDescriptor; 2] {
    let added = DynamicProperties::new("A parameter, as in the URL.");
    let dynamic = Some(DynamicProperties { may_be_sensitive: true, ..added });
    ["org.apache.nifi.dbcp.DBCPConnectionPool", "org.apache.nifi.dbcp.HikariCPConnectionPool"].map(
        |type_name| ServiceDescriptor {
            type_name,
            description: "Keeps connections to PostgreSQL, MySQL, MariaDB or SQLite.",
            properties: Properties { declared: PROPERTIES, dynamic },
            provides: &[INTERFACE],
            enable: Arc::new(|context| Ok(Arc::new(Pool(Arc::new(Shared::enable(&*context)?))))),
        },
    )
}

/// A period, or -1 for no limit.
fn limit(text: &str) -> Result<Option<Duration>, String> {
    let period = (text.trim() != "-1").then(|| text.parse().map(TimePeriod::duration));
    period.transpose().map_err(|cause| cause.to_string())
}

#[derive(Clone)]
pub(crate) struct Pool(Arc<Shared>);

impl Service for Pool {}

struct Shared {
    address: Address,
    validation: Option<String>,
    wait: Option<Duration>,
    lifetime: Option<Duration>,
    idle_time: Option<Duration>,
    most: usize,
    most_idle: usize,
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    leased: usize,
    idle: Vec<Idle>,
}

struct Idle {
    connection: Box<dyn Connection>,
    opened: Instant,
    since: Instant,
}

impl Shared {
    fn enable(context: &dyn ComponentContext) -> Result<Self, ProcessError> {
        let text = |property: &Property| {
            context.parse::<String>(property.name).map(|text| text.filter(|it| !it.is_empty()))
        };
        let period = |property: &Property| {
            let text = context.parse_required::<String>(property.name)?;
            limit(&text).map_err(|cause| ProcessError::property(property.name, cause))
        };
        let count = |property: &Property| {
            let count = context.parse_required::<i64>(property.name);
            count.map(|it| usize::try_from(it).unwrap_or(usize::MAX))
        };
        let address = Address::parse(&context.parse_required::<String>(URL.name)?);
        let mut address = address.map_err(|cause| ProcessError::property(URL.name, cause))?;
        for (name, value) in context.dynamic_properties() {
            let value = value.evaluate(None)?.into_owned();
            let set = address.set(name.trim_start_matches("SENSITIVE."), value);
            set.map_err(|cause| ProcessError::property(&name, cause))?;
        }
        address.user = text(&USER)?.or(address.user);
        address.password = text(&PASSWORD)?.or(address.password);
        let is_lasting = address.is_in_memory();
        let expiry = |limit: Option<Duration>| limit.filter(|it| !it.is_zero() && !is_lasting);
        Ok(Self {
            validation: text(&VALIDATION)?,
            wait: period(&WAIT)?,
            lifetime: expiry(period(&LIFETIME)?),
            idle_time: expiry(period(&IDLE_TIME)?),
            most: if is_lasting { 1 } else { count(&MOST)?.max(1) },
            most_idle: if is_lasting { 1 } else { count(&MOST_IDLE)? },
            address,
            state: Mutex::default(),
            returned: Condvar::new(),
        })
    }

    fn reserve(&self) -> Result<()> {
        let (mut state, is_full) = (self.state.lock(), |it: &mut State| it.leased >= self.most);
        match self.wait {
            Some(wait) => _ = self.returned.wait_while_for(&mut state, is_full, wait),
            None => self.returned.wait_while(&mut state, is_full),
        }
        if is_full(&mut state) {
            let cause = format!("all {} connections are in use ({})", self.most, MOST.name);
            return Err(Error::new(Fault::Unreachable, cause));
        }
        state.leased += 1;
        Ok(())
    }

    fn find(&self, timeouts: Timeouts) -> Result<(Box<dyn Connection>, Instant)> {
        let is_within = |limit: Option<Duration>, start: Instant| {
            limit.is_none_or(|limit| start.elapsed() < limit)
        };
        let next = || {
            let idle = &mut self.state.lock().idle;
            idle.retain(|it| {
                is_within(self.lifetime, it.opened) && is_within(self.idle_time, it.since)
            });
            idle.pop()
        };
        while let Some(Idle { mut connection, opened, since }) = next() {
            let is_doubted = since.elapsed() >= TRUSTED_FOR;
            let validation = self.validation.as_ref().filter(|_| is_doubted);
            if connection.is_usable()
                && connection.set_timeouts(timeouts, is_doubted).is_ok()
                && validation.is_none_or(|sql| connection.execute(sql, &[]).is_ok())
            {
                return Ok((connection, opened));
            }
        }
        let mut connection = driver::connect(&self.address)?;
        connection.set_timeouts(timeouts, false)?;
        Ok((connection, Instant::now()))
    }
}

impl Pool {
    /// The pool that a property refers to.
    pub(crate) fn of(context: &dyn ComponentContext, property: &str) -> Result<Self, ProcessError> {
        let pool = context.service(property).and_then(|it| it.get::<Self>().cloned());
        pool.ok_or_else(|| ProcessError::property(property, "it must refer to a connection pool"))
    }

    pub(crate) fn address(&self) -> &Address {
        &self.0.address
    }

    /// Does `work` in a transaction, or else with each statement committing itself.
    pub(crate) fn run<T>(
        &self,
        (timeouts, auto_commit): (Timeouts, bool),
        work: impl FnOnce(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        self.0.reserve()?;
        let mut place = Place { pool: &self.0, kept: None };
        let (mut connection, opened) = self.0.find(timeouts).map_err(|error| {
            let place = format_args!("cannot connect to {}", self.0.address.shown);
            error.with_fault(Fault::Unreachable).at(place)
        })?;
        let done = connection.begin(auto_commit).and_then(|()| work(&mut *connection));
        let done = match done.and_then(|result| connection.commit().map(|()| result)) {
            Ok(result) => Ok(result),
            Err(error) => match connection.rollback() {
                Ok(true) => Err(error),
                Ok(false) if auto_commit => Err(error),
                Ok(false) => Err(error.with_fault(Fault::Irreversible).at(IRREVERSIBLE)),
                // Closing the connection rolls it back.
                Err(_) => return Err(error),
            },
        };
        place.kept = Some(Idle { connection, opened, since: Instant::now() });
        done
    }
}

/// One of the pool's places, which is given back even after a panic.
struct Place<'a> {
    pool: &'a Shared,
    kept: Option<Idle>,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.leased -= 1;
        if state.idle.len() < self.pool.most_idle {
            state.idle.extend(self.kept.take());
        }
        self.pool.returned.notify_one();
    }
}
