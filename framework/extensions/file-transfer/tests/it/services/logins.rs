//! Who is believed, on either side.

use super::*;

/// Puts a file, and returns why that failed, with all that was logged.
fn attempt(remote: &Remote, properties: Pairs) -> String {
    let put = remote.start("Put", properties);
    put.process(&[], "text");
    assert_eq!(put.take("success").is_empty(), !put.take("failure").is_empty());
    put.log()
}

#[test]
fn a_wrong_password_is_named_as_the_cause_and_not_shown() {
    for (program, cause) in [
        (
            Program::OpenSsh,
            "the server refused the password of 'ann'; it takes publickey, password",
        ),
        (Program::Pyftpdlib, "the login of 'ann' was refused; the server said: 530"),
    ] {
        let remote = Remote::new(program, "");
        let wrong = [("Password", "hunter2")];
        let fetch = remote.start("Fetch", &wrong);
        let failed = fetch.process(&[], "").take_one("comms.failure");
        for message in [
            remote.start("Get", &wrong).run().unwrap_err().to_string(),
            remote.start("List", &wrong).run().unwrap_err().to_string(),
            attempt(&remote, &wrong),
            fetch.log(),
            failed.values(&["stoplog.failure.reason"]),
        ] {
            assert_has(&message, &format!("127.0.0.1:{}: {cause}", remote.port));
            assert!(!message.contains("hunter2"), "{message}");
        }
    }
}

#[test]
fn keys_log_in_in_each_usual_format() {
    let mut remote = Remote::new(Program::OpenSsh, "PasswordAuthentication no");
    let keys: [(_, &[_]); 3] = [
        ("ed25519", &["-t", "ed25519", "-a", "1", "-N", "a phrase"]),
        ("rsa", &["-t", "rsa", "-b", "2048", "-m", "PEM", "-N", "a phrase"]),
        ("ecdsa", &["-t", "ecdsa", "-m", "PKCS8", "-N", ""]),
    ];
    let paths = keys.map(|(name, options)| remote.generate_key(name, options));
    let with = |remote: &Remote, path: &str, phrase: &str, password: &str| {
        let key = [
            ("Private Key Path", path),
            ("Private Key Passphrase", phrase),
            ("Password", password),
        ];
        attempt(remote, &key)
    };
    assert_has(with(&remote, &paths[2], "", ""), "the server refused the key of 'ann'");
    fs::write(remote.own("authorized"), keys.map(|it| remote.public_key(it.0)).concat()).unwrap();
    for (path, phrase) in paths.iter().zip(["a phrase", "a phrase", ""]) {
        assert_eq!(with(&remote, path, phrase, ""), "", "{path}");
    }
    assert_has(with(&remote, &paths[0], "", ""), "it needs 'Private Key Passphrase'");
    let wrong = with(&remote, &paths[0], "hunter2", "");
    assert!(
        wrong.contains("'Private Key Passphrase' is wrong") && !wrong.contains("hunter2"),
        "{wrong}"
    );

    remote.restart("AuthenticationMethods publickey,password");
    assert_eq!(with(&remote, &paths[2], "", PASSWORD), "");
    assert_has(with(&remote, &paths[2], "", ""), "it takes password");
}

#[test]
fn only_a_known_host_key_is_believed() {
    let remote = Remote::new(Program::OpenSsh, "");
    remote.generate_key("other", &["-t", "ed25519", "-N", ""]);
    let (name, file) = (format!("[127.0.0.1]:{}", remote.port), remote.own("known_hosts"));
    let [own, second, other] = ["host", "host_ecdsa", "other"].map(|it| remote.public_key(it));
    for (known, verdict) in [
        (String::new(), "is unknown"),
        (format!("127.0.0.1 {own}"), "is unknown"),
        (format!("{name} {other}"), "is not the one for"),
        (format!("{name} {own}@revoked * {own}"), "is revoked"),
        (format!("{name} {second}"), ""),
        (format!("\u{feff}a,{name}\t{}\r\n# Old:\r\n{name} {other}", own.trim()), ""),
    ] {
        fs::write(&file, &known).unwrap();
        let told = attempt(&remote, &[("Strict Host Key Checking", "false")]);
        assert!(told.contains(verdict) && told.is_empty() == verdict.is_empty(), "{known}: {told}");
        assert_eq!(told.contains("ssh-ed25519 SHA256:"), !verdict.is_empty());
    }
    remote.trust("host", remote.port);
    succeed(Command::new("ssh-keygen").args(["-H", "-f", &file]));
    assert_eq!(attempt(&remote, &[]), "");
    assert_has(attempt(&remote, &[("Host Key File", "/nowhere")]), "/nowhere cannot be read");

    let port = remote.port.to_string();
    let login =
        [("Hostname", "127.0.0.1"), ("Port", &port), ("Username", "ann"), ("Password", PASSWORD)];
    let list =
        |more: Pairs| TestRunner::start(&descriptor("ListSFTP"), &[&login, more].concat()).unwrap();
    assert_has(list(&[]).run().unwrap_err(), "is unknown");
    let careless = list(&[("Strict Host Key Checking", "false")]);
    careless.run().unwrap();
    assert_has(careless.log(), "any server is believed");
}

#[test]
fn algorithms_are_those_that_both_sides_allow() {
    let remote =
        Remote::new(Program::OpenSsh, "Ciphers aes256-ctr\nKexAlgorithms ecdh-sha2-nistp256");
    assert_eq!(attempt(&remote, &[("Use Compression", "true")]), "");
    let narrow = ("Ciphers Allowed", "blowfish-cbc, aes128-ctr");
    assert_has(
        attempt(&remote, &[narrow]),
        "no Cipher algorithm is allowed on both sides; the server has aes256-ctr",
    );
    assert_eq!(attempt(&remote, &[narrow, ("Algorithm Negotiation", "DEFAULT")]), "");
}

#[test]
fn only_a_trusted_certificate_is_believed() {
    let mut remote = Remote::new(Program::Vsftpd, "implicit_ssl=YES");
    let implicit = ("TLS Mode", "Implicit");
    assert_eq!(attempt(&remote, &[implicit]), "");
    certify(remote.own("key.pem").as_ref(), remote.own("certificate.pem").as_ref()).unwrap();
    remote.restart("implicit_ssl=YES");
    assert_has(attempt(&remote, &[implicit]), "TLS failed: invalid peer certificate");
    remote.restart("");
    assert_has(attempt(&remote, &[]), "TLS failed: invalid peer certificate");
}
