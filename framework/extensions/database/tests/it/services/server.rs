//! A PostgreSQL or MariaDB of a test's own, on loopback.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use stoplog_http::SslContext;

use crate::*;

pub(super) const PASSWORD: &str = "p@ss w&rd-hunter2";
pub(super) const CERTIFICATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../http/tests/data");
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Postgres,
    MariaDb,
}

pub(super) struct Server {
    pub(super) kind: Kind,
    directory: tempfile::TempDir,
    port: u16,
    process: Option<Child>,
    setup: Setup,
}

#[track_caller]
pub(super) fn wait_until(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(120), "still waiting");
        std::thread::sleep(Duration::from_millis(150));
    }
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Another client, whose transaction lasts until it is dropped.
pub(super) struct Rival(Child);

impl Drop for Rival {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        self.0.wait().unwrap();
    }
}

impl Server {
    pub(super) fn new(kind: Kind) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (directory, setup) = (tempfile::tempdir().unwrap(), Setup::default());
        let mut this = Self { kind, directory, port, process: None, setup };
        this.write_certificates();
        let login = if kind == Kind::Postgres {
            let options = "-D data -U postgres -E UTF8 --no-locale --no-sync --auth-host=scram-sha-256 --auth-local=trust";
            output(this.program("initdb").args(options.split(' ')));
            format!("CREATE USER tester SUPERUSER PASSWORD '{PASSWORD}'")
        } else {
            let options = ["--auth-root-authentication-method=normal", "--skip-test-db"];
            output(this.program("mariadb-install-db").args(options));
            format!(
                "CREATE DATABASE shop CHARACTER SET utf8mb4; GRANT ALL ON shop.* TO tester@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'"
            )
        };
        this.launch();
        this.run(&login);
        this.setup = this.connect("", PASSWORD);
        this
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn write_certificates(&self) {
        let (mut setup, keystore) = (Setup::default(), format!("{CERTIFICATES}/server.p12"));
        let properties = [("Keystore Filename", &*keystore), ("Keystore Password", "secret")];
        setup
            .enable("tls", registry().service("StandardSSLContextService").unwrap(), &properties)
            .unwrap();
        let context = setup.service("tls").unwrap().get::<SslContext>().unwrap().clone();
        let context = context.trusting(&format!("{CERTIFICATES}/trust.p12"), "secret").unwrap();
        let ((key, chain), trusted) =
            context.pem().identity.clone().zip(context.pem().trusted.clone()).unwrap();
        for (name, text) in [("key.pem", key), ("chain.pem", chain), ("ca.pem", trusted)] {
            fs::write(self.path(name), text).unwrap();
            fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o600)).unwrap();
        }
        for name in ["", "key.pem", "chain.pem"].iter().filter(|_| geteuid().is_root()) {
            chown(self.path(name), Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    /// One of the server's programs, which Debian keeps off a user's path.
    fn program(&self, name: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
        let places = versions.map(|it| it.unwrap().path().join("bin")).chain(["/usr/sbin".into()]);
        let path = places.map(|it| it.join(name)).find(|it| it.exists());
        let mut command = Command::new(path.unwrap_or_else(|| name.into()));
        command.current_dir(self.path("")).env("TMPDIR", self.path("")).env("TZ", "Europe/Berlin");
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        if self.kind == Kind::MariaDb {
            command.args(["--no-defaults", &format!("--datadir={}", self.path("data").display())]);
            command.args(["--innodb-log-file-size=8M", "--innodb-buffer-pool-size=32M"]);
        }
        command
    }

    pub(super) fn launch(&mut self) {
        let (here, port) = (self.directory.path().display(), self.port);
        let (name, options) = match self.kind {
            Kind::Postgres => (
                "postgres",
                format!(
                    "-D data -h 127.0.0.1 -p {port} -k {here} -F -l --ssl_key_file={here}/key.pem --ssl_cert_file={here}/chain.pem"
                ),
            ),
            // Lax by default, as many older servers are.
            Kind::MariaDb => (
                "mariadbd",
                format!(
                    "--bind-address=127.0.0.1 --port={port} --socket={here}/socket --skip-name-resolve --sql-mode=ANSI_QUOTES \
                 --max-allowed-packet=2M --innodb-flush-log-at-trx-commit=2 --ssl-key={here}/key.pem --ssl-cert={here}/chain.pem"
                ),
            ),
        };
        let log = File::create(self.path("log")).unwrap();
        let mut process = self.program(name).args(options.split(' ')).stderr(log).spawn().unwrap();
        wait_until(|| {
            assert!(
                process.try_wait().unwrap().is_none(),
                "{:?}",
                fs::read_to_string(self.path("log"))
            );
            self.client("SELECT 1").output().unwrap().status.success()
        });
        self.process = Some(process);
    }

    /// Ends the server without a checkpoint.
    pub(super) fn crash(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        let signal = if self.kind == Kind::Postgres { Signal::QUIT } else { Signal::KILL };
        kill_process(Pid::from_child(&process), signal).unwrap();
        process.wait().unwrap();
    }

    /// The database's own client. Without a statement it reads them.
    fn client(&self, sql: &str) -> Command {
        let (here, port) = (self.directory.path().display(), self.port);
        let (name, options, flag) = match self.kind {
            Kind::Postgres => {
                ("psql", format!("-XAqt -h {here} -p {port} -U postgres -P null=NULL"), "-c")
            }
            Kind::MariaDb => (
                "mariadb",
                format!(
                    "--no-defaults -NBnr -u root -S {here}/socket --default-character-set=utf8mb4"
                ),
                "-e",
            ),
        };
        let mut command = Command::new(name);
        command.args(options.split(' ')).env("PGTZ", "UTC").env("PGCLIENTENCODING", "UTF8");
        command.args([flag, sql].iter().filter(|_| !sql.is_empty()));
        command
    }

    fn run(&self, sql: &str) -> String {
        output(&mut self.client(sql)).replace('\t', "|").replace('\n', ";")
    }

    fn in_database(&self, sql: &str) -> String {
        let first =
            if self.kind == Kind::MariaDb { "USE shop; SET time_zone = '+00:00'; " } else { "" };
        format!("{first}{sql}")
    }

    pub(super) fn rival(&self, sql: &str) -> Rival {
        let mut child =
            self.client("").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        writeln!(child.stdin.as_ref().unwrap(), "{}; SELECT 'done';", self.in_database(sql))
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        assert_eq!(lines.next().unwrap().unwrap(), "done");
        Rival(child)
    }

    pub(super) fn connect(&self, parameters: &str, password: &str) -> Setup {
        let (scheme, database, timeout) = match self.kind {
            Kind::Postgres => ("postgresql", "postgres", 60),
            Kind::MariaDb => ("mariadb", "shop", 60_000),
        };
        let url = format!(
            "jdbc:{scheme}://127.0.0.1:{}/{database}?connectTimeout={timeout}&connectionTimeZone=Europe/Berlin{parameters}",
            self.port
        );
        setup(&[
            ("Database Connection URL", &url),
            ("Database User", "tester"),
            ("Password", password),
        ])
        .unwrap()
    }

    pub(super) fn reconnect(&mut self, parameters: &str, password: &str) {
        self.setup = self.connect(parameters, password);
    }
}

impl Database for Server {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn sql(&self, sql: &str) -> String {
        self.run(&self.in_database(sql))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
    }
}
