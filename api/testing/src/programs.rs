//! OpenSSH and PostgreSQL, from Debian's packages, set up for whole flows to use.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::{Server, eventually};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

fn output(command: &mut Command) -> io::Result<String> {
    let output = command.output()?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        false => Err(io::Error::other(format!("{command:?}: {output:?}"))),
    }
}

/// An SFTP server for the present user.
pub struct OpenSsh {
    /// Where it listens.
    pub port: u16,
    /// Who may log in.
    pub user: String,
    _server: Server,
}

impl OpenSsh {
    /// Serves `home`, and writes there the `id_ed25519` and `known_hosts` that a client needs.
    pub fn start(home: &Path) -> io::Result<Self> {
        let (port, key, shown) = (Server::free_port(), home.join("id_ed25519"), home.display());
        output(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(&key))?;
        let public = fs::read_to_string(key.with_extension("pub"))?;
        fs::write(home.join("known_hosts"), format!("[127.0.0.1]:{port} {public}"))?;
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {shown}/id_ed25519\n\
             AuthorizedKeysFile {shown}/id_ed25519.pub\nPasswordAuthentication no\n\
             KbdInteractiveAuthentication no\nStrictModes no\nUsePAM no\nPidFile none\n\
             Subsystem sftp internal-sftp -d {shown}\n"
        );
        fs::write(home.join("sshd_config"), settings)?;
        // Only a server that runs as root needs it, and only root can make it.
        let _ = fs::create_dir("/run/sshd");
        let mut sshd = Command::new("/usr/sbin/sshd");
        let server = Server::start(sshd.args(["-D", "-f"]).arg(home.join("sshd_config")), port)?;
        Ok(Self { port, user: output(Command::new("id").arg("-un"))?, _server: server })
    }
}

/// A PostgreSQL with its default settings, which lets the user `postgres` in without a password.
pub struct Postgres {
    port: u16,
    _server: Server,
}

impl Postgres {
    /// Makes this directory for its data. Those above it must be open to all users.
    pub fn start(data: &Path) -> io::Result<Self> {
        fs::create_dir(data)?;
        let (port, is_root) = (Server::free_port(), data.metadata()?.uid() == 0);
        if is_root {
            chown(data, Some(NOBODY), Some(NOBODY))?;
        }
        let version = fs::read_dir("/usr/lib/postgresql")?.next();
        let programs = version.ok_or(io::ErrorKind::NotFound)??.path().join("bin");
        let program = |name: &str, options: &str| {
            let mut command = Command::new(programs.join(name));
            command.current_dir(data).args(["-D", "."]).args(options.split(' '));
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        output(&mut program("initdb", "-U postgres -E UTF8 --no-locale --no-sync --auth=trust"))?;
        // It is killed in the end, and would leave its files in /dev/shm.
        let options = format!("-h 127.0.0.1 -p {port} -k . --dynamic_shared_memory_type=mmap");
        let mut postgres = program("postgres", &options);
        let this = Self { port, _server: Server::start(postgres.stderr(Stdio::null()), port)? };
        eventually("PostgreSQL answers", || this.sql("SELECT 1").is_ok());
        Ok(this)
    }

    /// Its JDBC URL.
    pub fn url(&self) -> String {
        format!("jdbc:postgresql://127.0.0.1:{}/postgres", self.port)
    }

    /// Its own client, which stops at the first error.
    pub fn psql(&self) -> Command {
        let mut psql = Command::new("psql");
        psql.args("-XAqt -v ON_ERROR_STOP=1 -h 127.0.0.1 -U postgres -p".split(' '));
        psql.arg(self.port.to_string());
        psql
    }

    /// Runs a statement, and returns its rows with `|` between the columns.
    pub fn sql(&self, statement: &str) -> io::Result<String> {
        output(self.psql().args(["-c", statement]))
    }
}
