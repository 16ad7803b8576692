//! Against a stand-in for an FTP server, which says what the real ones do not.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::*;

struct Script {
    port: String,
    commands: Arc<Mutex<Vec<String>>>,
}

/// Every file has five bytes. `replies` come before the usual ones, by the start of a command.
fn serve(listing: &'static [u8], content: &'static [u8], replies: Pairs<'static>) -> Script {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = Script {
        port: listener.local_addr().unwrap().port().to_string(),
        commands: Arc::default(),
    };
    let commands = script.commands.clone();
    std::thread::spawn(move || {
        let data = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = data.local_addr().unwrap().port();
        for mut control in listener.incoming().flatten() {
            let lines = BufReader::new(control.try_clone().unwrap()).lines().map_while(Result::ok);
            control.write_all(b"220 Ready\r\n").unwrap();
            for line in lines {
                commands.lock().push(line.clone());
                let chosen = replies.iter().find(|(start, _)| line.starts_with(start));
                let reply = match (chosen, line.split(' ').next().unwrap()) {
                    (Some((_, reply)), _) => reply,
                    (_, "USER") => "331 Password?",
                    (_, "PASS") => "230 Welcome",
                    (_, "FEAT") => "211 No features",
                    (_, "PWD") => "257 \"/home\"",
                    (_, "SIZE") => "213 5",
                    (_, "MDTM") => "213 20200102030405",
                    (_, "CWD" | "DELE") => "250 Done",
                    // Nothing listens at this address, which the client must not believe.
                    (_, "PASV") => &*format!("227 Go (127,0,0,2,{},{})", port / 256, port % 256),
                    (_, verb @ ("LIST" | "RETR")) => {
                        control.write_all(b"150 Coming\r\n").unwrap();
                        let bytes = if verb == "LIST" { listing } else { content };
                        data.accept().unwrap().0.write_all(bytes).unwrap();
                        "226 Sent"
                    }
                    _ => "200 Fine",
                };
                let _ = control.write_all(format!("{reply}\r\n").as_bytes());
            }
        }
    });
    script
}

fn start(
    name: &str,
    port: &str,
    properties: Pairs,
) -> Result<TestRunner, stoplog_api::ProcessError> {
    let login = [("Hostname", "127.0.0.1"), ("Port", port), ("Username", "ann"), ("Password", "x")];
    TestRunner::start(&descriptor(name), &[&login, at_once(name), properties].concat())
}

impl Script {
    fn sent(&self, verb: &str) -> Vec<String> {
        self.commands.lock().iter().filter(|it| it.starts_with(verb)).cloned().collect()
    }
}

const ONE_FILE: &[u8] = b"-rw-r--r-- 1 ann staff 5 Jan 02 2020 good\r\n";

#[test]
fn names_from_a_listing_lead_nowhere_else() {
    let listing = b"-rw-r--r-- 1 0 0 5 Jan 02 2020 a/../../b\r\n-rw-r--r-- 1 0 0 5 Jan 02 2020 a\\..\\b\r\n\
        -rw-r--r-- 1 0 0 5 Jan 02 2020 a\rDELE b\r\n-rw-r--r-- 1 0 0 5 Jan 02 2020 caf\xe9\r\nwhat?\r\n\
        -rw-r--r-- 1 ann staff 5 Jan 02 2020 good\r\n";
    let script = serve(listing, b"hello", &[]);
    let runner = start("GetFTP", &script.port, &[]).unwrap();
    runner.trigger().unwrap();
    assert_eq!(
        taken(&runner, &["path", "filename", "file.owner", "file.permissions"]),
        ["./ good ann rw-r--r--"]
    );
    assert_eq!(
        [script.sent("RETR"), script.sent("DELE")],
        [["RETR /home/good"], ["DELE /home/good"]]
    );
    let log = runner.log();
    assert_eq!(log.matches("is passed over").count(), 5, "{log}");
    for words in ["plain name", "line break", "not UTF-8", "unknown format"] {
        assert_has(&log, words);
    }
}

#[test]
fn a_transfer_that_is_short_is_neither_delivered_nor_deleted() {
    let script = serve(ONE_FILE, b"hel", &[]);
    let runner = start("GetFTP", &script.port, &[]).unwrap();
    runner.trigger().unwrap();
    assert!(runner.take("success").is_empty() && script.sent("DELE").is_empty());
    assert_has(runner.log(), "'./good' is left where it is: it changed while it was read");
}

#[test]
fn an_empty_directory_may_be_reported_as_an_error() {
    let script = serve(b"", b"", &[("LIST", "450 No files found")]);
    start("ListFTP", &script.port, &[]).unwrap().run().unwrap();
    let script = serve(b"", b"", &[("LIST", "550 Permission denied")]);
    assert_has(
        start("ListFTP", &script.port, &[]).unwrap().run().unwrap_err(),
        "Permission denied",
    );
}

#[test]
fn an_old_file_is_asked_for_its_time_once() {
    let script = serve(ONE_FILE, b"", &[]);
    let runner = start("ListFTP", &script.port, &[]).unwrap();
    runner.run().unwrap();
    assert_eq!(taken(&runner, &["filename", "file.size"]), ["good 5"]);
    assert_eq!([script.sent("LIST").len(), script.sent("MDTM").len()], [2, 1]);
}

#[test]
fn attributes_bring_no_command_and_no_other_directory() {
    let script = serve(b"", b"", &[]);
    let properties = [("Remote Path", "out/${to}"), ("Username", "${user}")];
    let put = start("PutFTP", &script.port, &properties).unwrap();
    for (attribute, words) in [
        (("filename", "a\r\nDELE b"), "line break"),
        (("filename", "../a"), "plain name"),
        (("filename", "..\\a"), "plain name"),
        (("to", "a/../.."), "'..' comes from an attribute"),
        (("to", "..\\.."), "'..' comes from an attribute"),
        (("to", "a\nRMD b"), "line break"),
        (("user", "ann\r\nDELE b"), "line break"),
    ] {
        put.process(&[("user", "ann"), attribute], "text").take_failure(words);
    }
    let fetch = start("FetchFTP", &script.port, &[("Remote File", "in/${filename}")]).unwrap();
    for name in ["../secret", "a\nDELE b"] {
        fetch.process(&[("filename", name)], "").take_one("permission.denied");
    }
    assert_eq!(script.sent(""), [""; 0]);
}

#[test]
fn a_server_without_tls_is_not_sent_the_password() {
    let script = serve(b"", b"", &[("AUTH", "502 Not implemented")]);
    let runner = start("GetFTP", &script.port, &[("TLS Mode", "Explicit")]).unwrap();
    assert_has(runner.run().unwrap_err(), "it has no TLS");
    assert_eq!(script.sent(""), ["AUTH TLS"]);
}

#[test]
fn a_refused_login_is_not_repeated_at_once() {
    let script = serve(b"", b"", &[("PASS", "530 Login incorrect")]);
    let runner = start("PutFTP", &script.port, &[]).unwrap();
    for _ in 0..3 {
        runner.process(&[], "text").take_failure("the login of 'ann' was refused");
    }
    assert_eq!(script.sent("PASS").len(), 1);
}

#[test]
fn a_silent_server_is_given_up_on() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let patience = ("Connection Timeout", "50 ms");
    for (name, properties) in [
        ("GetSFTP", &[patience, ("Strict Host Key Checking", "false")][..]),
        ("GetFTP", &[patience]),
        ("GetFTP", &[patience, ("TLS Mode", "Implicit")]),
    ] {
        assert_has(start(name, &port, properties).unwrap().run().unwrap_err(), "within");
    }
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (name, property) in [
        ("GetSFTP", ("proxy-configuration-service", "proxy")),
        ("GetFTP", ("Proxy Type", "SOCKS")),
        ("ListSFTP", ("record-writer", "writer")),
        ("PutFTP", ("Use Compression", "true")),
        ("PutFTP", ("pre.cmd.1", "SITE RECFM=FB")),
        ("PutSFTP", ("Ciphers Allowed", "none, arcfour")),
    ] {
        let known = descriptor(name).properties.find(property.0).map_or(property.0, |it| it.name);
        assert_has(start(name, "1", &[property]).err().unwrap(), &format!("property '{known}'"));
    }
}
