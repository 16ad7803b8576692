//! The properties that name a server, and the connections that are kept to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use stoplog_api::PropertyKind::{Integer, TimePeriod};
use stoplog_api::{FlowFile, ProcessError, PropertyDescriptor as Property};
use stoplog_kit::property::{template, with_default, without_effect};
use stoplog_kit::{Context, Value, evaluate, proxy};

use crate::remote::{Connection, Connector, Fault, Login, Protocol, Stat, Timeouts};
use crate::{path, sftp};

const HOST: Property = template("Hostname", "The server's name or address.").required();
const PORT: &str = "Port";
const USER: Property = template("Username", "Whom to log in as.").required().checked(path::check);
const PASSWORD: Property = template("Password", "That user's password.").sensitive();
const CONNECTION_TIMEOUT: Property = with_default(
    "Connection Timeout",
    TimePeriod,
    "30 sec",
    "The time to connect, and again to log in. 0 stands for the default.",
);
const DATA_TIMEOUT: Property = with_default(
    "Data Timeout",
    TimePeriod,
    "30 sec",
    "How long the server may be silent after that. 0 stands for the default.",
);

/// Servers lock an account, or ban an address, after a few quick failures.
const AFTER_REFUSAL: Duration = Duration::from_secs(60);
const MOST_IDLE: usize = 16;
/// A firewall may forget a quiet connection, and finding that out would take a timeout.
const LONGEST_IDLE: Duration = Duration::from_secs(240);

/// A batch takes no more files once it has this much, as none moves on before the last.
pub(crate) const BATCH_BYTES: u64 = 16 << 20;
/// The same, for a slow server.
pub(crate) const BATCH_TIME: Duration = Duration::from_secs(1);

impl Protocol {
    pub(crate) fn type_name(&self, verb: &str) -> &'static str {
        format!("org.apache.nifi.processors.standard.{verb}{}", self.scheme.to_uppercase()).leak()
    }

    /// What only the processors that list no directory have.
    pub(crate) fn blind(&self) -> &'static [Property] {
        const LISTING: Property = without_effect(
            "Disable Directory Listing",
            "Has no effect, as no directory is listed.",
        );
        if self.is_ssh { &[LISTING] } else { &[] }
    }

    /// All properties of a processor that has these of its own.
    pub(crate) fn with(&self, own: &[&[Property]]) -> &'static [Property] {
        let port = with_default(PORT, Integer(1, 65535), self.port, "Its port.").expressions();
        let (login, timeouts) = ([HOST, port, USER, PASSWORD], [CONNECTION_TIMEOUT, DATA_TIMEOUT]);
        let proxy = [
            proxy::SERVICE,
            proxy::setting("Proxy Type").default("DIRECT"),
            proxy::setting("Proxy Host"),
            proxy::setting("Proxy Port"),
            proxy::setting("Http Proxy Username"),
            proxy::setting("Http Proxy Password").sensitive(),
        ];
        [&login[..], &own.concat(), &timeouts, self.properties, &proxy].concat().leak()
    }
}

pub(crate) struct Server {
    scheme: &'static str,
    /// The parts of a [`Login`] that are set.
    values: Vec<(&'static str, Value)>,
    connector: Connector,
    idle: Mutex<Vec<(Instant, Open)>>,
    /// The last login that failed, and why.
    refusal: Mutex<Option<(Instant, Login, String)>>,
}

type Open = (Login, Box<dyn Connection>);

impl Server {
    pub(crate) fn read(context: &Context, protocol: &Protocol) -> Result<Arc<Self>, ProcessError> {
        let timeouts = Timeouts {
            connection: context.timeout(&CONNECTION_TIMEOUT)?,
            data: context.timeout(&DATA_TIMEOUT)?,
        };
        let keys = [sftp::KEY.name, sftp::PASSPHRASE.name].into_iter().filter(|_| protocol.is_ssh);
        let names = [HOST.name, PORT, USER.name, PASSWORD.name].into_iter().chain(keys);
        Ok(Arc::new(Self {
            scheme: protocol.scheme,
            values: names.filter_map(|name| Some((name, context.property(name)?))).collect(),
            connector: (protocol.connector)(context, timeouts)?,
            idle: Mutex::default(),
            refusal: Mutex::default(),
        }))
    }

    pub(crate) fn login(&self, flowfile: Option<&FlowFile>) -> Result<Login, ProcessError> {
        let optional = |name: &str| {
            let Some((_, value)) = self.values.iter().find(|it| it.0 == name) else {
                return Ok(None);
            };
            let text = evaluate(name, value, flowfile)?;
            path::check(&text).map_err(|why| ProcessError::property(name, why))?;
            Ok::<_, ProcessError>(Some(text.into_owned()).filter(|text| !text.is_empty()))
        };
        let required =
            |name| optional(name)?.ok_or_else(|| ProcessError::property(name, "it is empty"));
        let port = required(PORT)?;
        let no_port = |_| ProcessError::property(PORT, format!("'{port}' is not a port"));
        Ok(Login {
            scheme: self.scheme,
            host: required(HOST.name)?.trim().trim_matches(['[', ']']).to_owned(),
            port: port.trim().parse().map_err(no_port)?,
            user: required(USER.name)?,
            password: optional(PASSWORD.name)?,
            key_path: optional(sftp::KEY.name)?,
            passphrase: optional(sftp::PASSPHRASE.name)?,
        })
    }

    pub(crate) fn link(self: &Arc<Self>) -> Link {
        Link { server: Arc::clone(self), open: None }
    }

    fn open(&self, login: &Login) -> Result<Open, Fault> {
        let mut idle = self.idle.lock();
        idle.retain(|(since, _)| since.elapsed() < LONGEST_IDLE);
        let place = idle.iter().rposition(|(_, open)| open.0 == *login);
        let kept = place.map(|place| idle.remove(place).1);
        drop(idle);
        // A server that has restarted since must cost no FlowFile a failure.
        match kept.and_then(|mut open| open.1.is_alive().then_some(open)) {
            Some(open) => Ok(open),
            None => Ok((login.clone(), self.connect(login)?)),
        }
    }

    fn connect(&self, login: &Login) -> Result<Box<dyn Connection>, Fault> {
        if let Some((since, refused, why)) = &*self.refusal.lock()
            && refused == login
            && since.elapsed() < AFTER_REFUSAL
        {
            return Err(Fault::Login(why.clone()));
        }
        (self.connector)(login).inspect_err(|fault| {
            if let Fault::Login(why) = fault {
                *self.refusal.lock() = Some((Instant::now(), login.clone(), why.clone()));
            }
        })
    }
}

/// One task's use of a connection, which is made when it is needed and kept afterwards.
pub(crate) struct Link {
    server: Arc<Server>,
    open: Option<Open>,
}

impl Link {
    pub(crate) fn with<T>(
        &mut self,
        login: &Login,
        work: impl FnOnce(&mut dyn Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let current = self.open.take_if(|open| open.0 == *login);
        self.release();
        let outcome = current.map_or_else(|| self.server.open(login), Ok);
        let outcome = outcome.and_then(|open| work(&mut *self.open.insert(open).1));
        if let Err(Fault::Lost(_) | Fault::Node(_)) = outcome {
            self.open = None;
        }
        outcome.map_err(|fault| match fault {
            Fault::Lost(why) => Fault::Lost(format!("{login}: {why}")),
            Fault::Login(why) => Fault::Login(format!("{login}: {why}")),
            other => other,
        })
    }

    /// Removes each file that is still as it was, and gives the places of those that stay, and why.
    pub(crate) fn remove(
        &mut self,
        login: &Login,
        files: &[(&str, &Stat)],
    ) -> Vec<(usize, String)> {
        let mut outcomes = Vec::new();
        let whole = self.with(login, |it| it.remove_unchanged(files, &mut outcomes));
        let trouble = |place: usize| match outcomes.get(place).unwrap_or(&whole) {
            Ok(()) | Err(Fault::NotFound(_)) => None,
            Err(fault) => Some((place, fault.to_string())),
        };
        (0..files.len()).filter_map(trouble).collect()
    }

    fn release(&mut self) {
        if let Some(mut open) = self.open.take() {
            open.1.rest();
            let mut idle = self.server.idle.lock();
            idle.push((Instant::now(), open));
            if idle.len() > MOST_IDLE {
                idle.remove(0);
            }
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.release();
    }
}
