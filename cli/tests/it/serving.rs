//! The REST API as `stoplog run` serves it.

use std::net::TcpListener;
use std::process::Command;

use reqwest::blocking::Client;
use stoplog_scenarios::Process;

use crate::place::Place;

/// Waits until the node serves, and returns the URL of `/nifi-api`.
fn api(node: &Process) -> String {
    node.wait_for(&["the REST API is at"]).rsplit(' ').next().unwrap().to_owned()
}

pub(crate) fn client() -> Client {
    let _ = stoplog_web::cryptography().install_default();
    Client::builder().no_proxy().timeout(None).tls_certs_only([]).build().unwrap()
}

fn status(node: &Process, username: &str, password: &str) -> u16 {
    let request = client().get(api(node) + "/flow/about").basic_auth(username, Some(password));
    request.send().unwrap().status().as_u16()
}

fn with_login(mut command: Command, password: &str) -> Command {
    command.env("SINGLE_USER_CREDENTIALS_USERNAME", "operator");
    command.env("SINGLE_USER_CREDENTIALS_PASSWORD", password);
    command
}

#[test]
fn a_first_start_shows_the_logins_once_and_the_environment_replaces_them() {
    let place = Place::new();
    let mut node = place.start("run");
    let line = node.wait_for(&["username admin, password"]);
    let password = line.rsplit(' ').next().unwrap();
    assert_eq!(status(&node, "admin", password), 200);
    assert!(place.output("flow history", 0)[0].contains("began the flow"));
    assert!(node.stop().success() && node.log().contains("starts with an empty one"));

    let mut node = Process::start(&mut with_login(place.command("run"), "too short"));
    assert!(!node.wait().success());
    assert!(node.log().contains("SINGLE_USER_CREDENTIALS_PASSWORD: it needs at least 12"));
    let node = Process::start(&mut with_login(place.command("run"), "correct-horse-battery\r\n"));
    assert_eq!(status(&node, "operator", "correct-horse-battery"), 200);
    assert!(!node.log().contains("password") && !node.log().contains("horse"), "{}", node.log());
    assert_eq!(status(&node, "admin", password), 401);
}

#[test]
fn only_a_port_that_was_asked_for_has_to_be_free() {
    let place = Place::new();
    let unset = "run --set nifi.web.http.port= --data-dir";
    let nodes = ["one", "two"].map(|name| place.start(&format!("{unset} {name}")));
    assert_ne!(api(&nodes[0]), api(&nodes[1]));
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let log = place.run(&format!("run --set nifi.web.http.port={port}"), 1);
    assert!(log.contains(&format!("cannot listen on 127.0.0.1, port {port}")), "{log}");
}

#[test]
#[cfg(target_os = "linux")]
fn many_wrong_logins_at_once_take_the_memory_of_one() {
    let place = Place::new();
    let node = place.start("run");
    let (url, client) = (api(&node) + "/flow/about", client());
    let names = ["admin", "monitor", "nobody"].into_iter().cycle();
    std::thread::scope(|scope| {
        for (guess, name) in names.take(18).enumerate() {
            let request = client.get(&url).basic_auth(name, Some(guess));
            scope.spawn(|| assert_eq!(request.send().unwrap().status(), 401));
        }
    });
    assert!(node.peak_memory() < 100 << 20, "{} bytes", node.peak_memory());
}

#[test]
fn completions_know_the_commands() {
    let output = Place::new().command("completions bash").output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("--until-idle"));
}

#[test]
fn a_command_finds_a_local_node_unaided_and_a_remote_one_with_a_login() {
    let place = Place::new();
    let secure = place.command("run --set nifi.web.https.port=0");
    let mut node = Process::start(&mut with_login(secure, "correct-horse-battery"));
    let url = api(&node);
    place.run("queue list", 0);

    let remote = |options: &str, password: &str| {
        let mut command = place.command(&format!("queue list --url {url} {options}"));
        command.env("STOPLOG_USERNAME", "operator").env("STOPLOG_PASSWORD", password);
        let output = command.env_remove("STOPLOG_TOKEN").output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let trusting = "--ca-certificate data/certificate.pem";
    assert_eq!(remote(trusting, "correct-horse-battery"), (true, String::new()));
    assert!(remote(trusting, "another").1.contains("password is wrong (HTTP 401)"));
    assert!(remote("", "correct-horse-battery").1.contains("certificate"));

    node.kill();
    assert!(place.run("queue list", 1).contains("no node runs"));
}
