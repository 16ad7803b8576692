//! Against OpenSSH, pyftpdlib and vsftpd. The servers are started as root and serve another user.

mod files;
mod logins;
mod outages;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use stoplog_testing::{Server, Setup, certify};

use crate::*;

const PASSWORD: &str = "open sesame";
const HASH: &str = "$6$stoplog$pDdy8Fi8MkYoiAQeWbQLaWMApD1xoNodsu5P7Vhn4mM.C71Xw1yLssfRgcF3FMo3k5OmEEsicwTWGmAeKzZSD.";
const USER_ID: u32 = 4242;
/// Long enough ago that over SFTP no file needs to settle.
const LONG_AGO: u64 = 1_600_000_000;

const PYFTPDLIB: &str = "
import logging, os, sys
from pyftpdlib import authorizers, handlers, servers
logging.basicConfig(level=logging.CRITICAL)
port, home, password, rate = sys.argv[1:]
handler = handlers.FTPHandler
handler.auth_failed_timeout = 0.01
handler.authorizer = authorizers.DummyAuthorizer()
handler.authorizer.add_user('ann', password, home, perm='elradfmwMT')
handler.dtp_handler = handlers.ThrottledDTPHandler
handler.dtp_handler.read_limit = handler.dtp_handler.write_limit = int(rate)
server = servers.FTPServer(('127.0.0.1', int(port)), handler)
os.setuid(4242)
server.serve_forever()
";

#[derive(Clone, Copy, PartialEq)]
enum Program {
    OpenSsh,
    /// Without TLS, and with MLSD.
    Pyftpdlib,
    /// With TLS whose sessions must be resumed, and with only LIST.
    Vsftpd,
}

struct Remote {
    program: Program,
    port: u16,
    server: Option<Server>,
    setup: Setup,
    place: tempfile::TempDir,
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(length as u64).fill(&mut bytes);
    bytes
}

impl Remote {
    /// `settings` are lines for the server's configuration, or for pyftpdlib its rate.
    fn new(program: Program, settings: &str) -> Self {
        let (place, port) = (tempfile::tempdir().unwrap(), Server::free_port());
        let mut this = Self { program, port, server: None, setup: Setup::default(), place };
        this.set_mode("..", 0o755);
        this.make_directory("in");
        this.make_directory("out");
        let home = this.path("").display().to_string();
        let users = format!(
            "root:x:0:0::/:/bin/sh\nsshd:x:99:99::/:/bin/false\nnobody:x:98:98::/:/bin/false\nann:x:{USER_ID}:{USER_ID}::{home}:/bin/sh\n"
        );
        fs::write(this.own("passwd"), users).unwrap();
        fs::write(this.own("shadow"), format!("ann:{HASH}:::::::\n")).unwrap();
        if program == Program::OpenSsh {
            this.generate_key("host", &["-t", "ed25519", "-N", ""]);
            this.generate_key("host_ecdsa", &["-t", "ecdsa", "-N", ""]);
            this.trust("host", port);
        } else if program == Program::Vsftpd {
            certify(this.own("key.pem").as_ref(), this.own("certificate.pem").as_ref()).unwrap();
            let mut registry = ExtensionRegistry::default();
            stoplog_http::register(&mut registry);
            let service = registry.service("StandardSSLContextService").unwrap();
            let trusted = this.own("certificate.pem");
            this.setup.enable("tls", service, &[("Truststore Filename", &trusted)]).unwrap();
        }
        this.restart(settings);
        this
    }

    fn restart(&mut self, settings: &str) {
        self.server = None;
        let (port, own, home) = (self.port, self.own(""), self.path("").display().to_string());
        let (configuration, start) = match self.program {
            Program::OpenSsh => (
                format!(
                    "{settings}\nListenAddress 127.0.0.1:{port}\nHostKey {own}host\nHostKey {own}host_ecdsa\n\
                     AuthorizedKeysFile {own}authorized\nStrictModes no\nUsePAM no\nPidFile none\n\
                     KbdInteractiveAuthentication no\nLogLevel QUIET\nSubsystem sftp internal-sftp\n"
                ),
                "/usr/sbin/sshd -D -f $PWD/configuration".to_owned(),
            ),
            Program::Pyftpdlib => (
                PYFTPDLIB.to_owned(),
                format!("/usr/bin/python3 configuration {port} {home} '{PASSWORD}' 0{settings}"),
            ),
            Program::Vsftpd => (
                format!(
                    "listen=YES\nlisten_address=127.0.0.1\nlisten_port={port}\nftp_username=ann\n\
                     secure_chroot_dir=/run/sshd\nanonymous_enable=YES\nwrite_enable=YES\nanon_umask=022\n\
                     anon_upload_enable=YES\nanon_mkdir_write_enable=YES\nanon_other_write_enable=YES\n\
                     ssl_enable=YES\nallow_anon_ssl=YES\nforce_anon_logins_ssl=YES\nforce_anon_data_ssl=YES\n\
                     rsa_cert_file={own}certificate.pem\nrsa_private_key_file={own}key.pem\nssl_ciphers=HIGH\n\
                     seccomp_sandbox=NO\nisolate=NO\nisolate_network=NO\n{settings}\n"
                ),
                "/usr/sbin/vsftpd $PWD/configuration".to_owned(),
            ),
        };
        fs::write(self.own("configuration"), configuration).unwrap();
        // In a mount namespace of its own the server has its users, and the machine gains none.
        let script = format!(
            "mount --bind passwd /etc/passwd && mount --bind shadow /etc/shadow && \
             mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd && exec {start}"
        );
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", &script]).current_dir(own);
        self.server = Some(Server::start(&mut command, port).unwrap());
    }

    fn generate_key(&self, name: &str, options: &[&str]) -> String {
        succeed(Command::new("ssh-keygen").args(["-q", "-f", &self.own(name)]).args(options));
        self.own(name)
    }

    fn public_key(&self, name: &str) -> String {
        fs::read_to_string(self.own(&format!("{name}.pub"))).unwrap()
    }

    fn trust(&self, key: &str, port: u16) {
        fs::write(self.own("known_hosts"), format!("[127.0.0.1]:{port} {}", self.public_key(key)))
            .unwrap();
    }

    /// A file that the server does not serve.
    fn own(&self, name: &str) -> String {
        self.place.path().join(name).display().to_string()
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.place.path().join("home").join(relative)
    }

    fn set_mode(&self, relative: &str, mode: u32) {
        fs::create_dir_all(self.path("")).unwrap();
        fs::set_permissions(self.path(relative), Permissions::from_mode(mode)).unwrap();
    }

    fn make_directory(&self, relative: &str) {
        fs::create_dir_all(self.path(relative)).unwrap();
        chown(self.path(relative), Some(USER_ID), Some(USER_ID)).unwrap();
    }

    /// Makes a file that has long been there.
    fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        self.make_directory(relative.rsplit_once('/').unwrap().0);
        fs::write(self.path(relative), content).unwrap();
        chown(self.path(relative), Some(USER_ID), Some(USER_ID)).unwrap();
        self.set_mode(relative, 0o644);
        let file = File::open(self.path(relative)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(LONG_AGO)).unwrap();
    }

    fn read(&self, relative: &str) -> Vec<u8> {
        fs::read(self.path(relative)).unwrap()
    }

    fn names(&self, directory: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(directory)).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn scheme(&self) -> &'static str {
        if self.program == Program::OpenSsh { "sftp" } else { "ftp" }
    }

    /// Get and List work on `in`, Put on `out`, and Fetch on what List names.
    fn start(&self, verb: &str, properties: Pairs) -> TestRunner {
        let (port, known_hosts) = (self.port.to_string(), self.own("known_hosts"));
        let login = [
            ("Hostname", "127.0.0.1"),
            ("Port", &port),
            ("Username", "ann"),
            ("Password", PASSWORD),
        ];
        let trust: Pairs = match self.program {
            Program::OpenSsh => &[("Host Key File", &known_hosts)],
            Program::Pyftpdlib => &[],
            Program::Vsftpd => &[("SSL Context Service", "tls"), ("Username", "anonymous")],
        };
        let place = match verb {
            "Fetch" => ("Remote File", "${path}/${filename}"),
            _ => ("Remote Path", if verb == "Put" { "out" } else { "in" }),
        };
        let name = format!("{verb}{}", self.scheme().to_uppercase());
        let properties = [&login, trust, &[place], at_once(&name), properties].concat();
        self.setup.start(&descriptor(&name), &properties).unwrap()
    }
}

/// Makes a test for each server of each function that takes a [`Remote`].
macro_rules! on_each_server {
    ($($test:ident),* $(,)?) => {
        on_each_server!(@ openssh, OpenSsh, $($test),*);
        on_each_server!(@ pyftpdlib, Pyftpdlib, $($test),*);
        on_each_server!(@ vsftpd, Vsftpd, $($test),*);
    };
    (@ $module:ident, $program:ident, $($test:ident),*) => {
        mod $module {
            $(#[test]
            fn $test() {
                super::$test(super::Remote::new(super::Program::$program, ""));
            })*
        }
    };
}

use on_each_server;
