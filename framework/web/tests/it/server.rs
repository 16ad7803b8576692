//! The server itself, on a loopback port: logins, HTTPS and limits.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;
use stoplog_framework::Settings;
use stoplog_scenarios::{Item, Rig, eventually};
use stoplog_web::{LocalAccess, Login, Logins, Server};
use tempfile::TempDir;

const OPERATOR: (&str, &str) = ("operator", "correct horse: bättery");
const MONITOR: (&str, &str) = ("watcher", "only-looking-around");
const ABOUT: &str = "/nifi-api/flow/about";
pub(crate) const FLOW: &str = "
flowContents:
  name: Root
  processors:
    - {name: In, type: Door, autoTerminatedRelationships: [failure]}
    - {name: Out, type: Hand, autoTerminatedRelationships: [success, failure]}
  connections:
    - {source: In, destination: Out, selectedRelationships: [success]}
";

pub(crate) fn settings(directory: &TempDir, keys: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::new(directory.path());
    for (key, value) in [("nifi.web.http.port", "0")].iter().chain(keys) {
        settings.set(key, value, "the test").unwrap();
    }
    settings
}

fn logins() -> Logins {
    let login = |(name, password): (&str, &str)| {
        Some(Login { username: name.into(), password: password.into() })
    };
    Logins { operator: login(OPERATOR), read_only: login(MONITOR) }
}

pub(crate) fn client(trusted: Option<&[u8]>) -> Client {
    let _ = stoplog_web::cryptography().install_default();
    let trusted = trusted.map(|pem| reqwest::Certificate::from_pem(pem).unwrap());
    let builder = Client::builder().no_proxy().timeout(Duration::from_secs(120));
    builder.tls_certs_only(trusted).build().unwrap()
}

#[track_caller]
pub(crate) fn answer(request: RequestBuilder) -> (u16, String) {
    let reply = request.send().unwrap();
    (reply.status().as_u16(), reply.text().unwrap())
}

struct Site {
    server: Server,
    http: Client,
    rig: Rig,
    directory: TempDir,
}

impl Site {
    fn new(keys: &[(&str, &str)]) -> Self {
        let (directory, mut rig) = (TempDir::new().unwrap(), Rig::new(1));
        rig.start(FLOW);
        let (server, _) = Server::start(&settings(&directory, keys), &logins()).unwrap();
        server.serve(Some(rig.shared_node()));
        Self { server, http: client(None), rig, directory }
    }

    fn call(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.server.url()))
    }

    fn get(&self, path: &str, (name, password): (&str, &str)) -> RequestBuilder {
        self.call(Method::GET, path).basic_auth(name, Some(password))
    }

    fn log_in(&self, (name, password): (&str, &str)) -> (u16, String) {
        let form = serde_urlencoded::to_string([("username", name), ("password", password)]);
        answer(self.call(Method::POST, "/nifi-api/access/token").body(form.unwrap()))
    }

    fn with_token(&self, token: &str) -> (u16, String) {
        answer(self.call(Method::GET, "/nifi-api/flow/current-user").bearer_auth(token))
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.server.url()["http://".len()..]).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        stream
    }

    /// All that the server says until it closes the connection.
    fn exchange(&self, request: &str) -> String {
        let (mut stream, mut reply) = (self.connect(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply
    }
}

#[test]
fn no_route_is_open_and_the_read_only_login_neither_changes_nor_sees_flowfiles() {
    let site = Site::new(&[]);
    site.rig.feed("In", [Item::new(1).with("diagnosis", "confidential")]);
    let content = String::from_utf8_lossy(&Item::content(1, 20)).into_owned();
    let document = answer(site.get("/nifi-api/openapi.json", MONITOR)).1;
    let document: Value = serde_json::from_str(&document).unwrap();
    let (revision, queue) =
        (site.rig.node().revision(), site.rig.connection("In → Out").identifier);
    let (mut open, mut readable) = (Vec::new(), String::new());
    for (template, item) in document["paths"].as_object().unwrap() {
        let segments = template.split('/').map(|it| if it.starts_with('{') { &queue } else { it });
        let path = segments.collect::<Vec<_>>().join("/");
        // Also the methods that the document does not give.
        for method in [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            let call = || site.call(method.clone(), &path).body("{}");
            let stranger = answer(call()).0;
            if stranger != 401 {
                open.extend((stranger != 405).then(|| format!("{method} {template}")));
                continue;
            }
            assert_eq!(answer(call().bearer_auth("a.b.c")).0, 401, "{method} {template}");
            let (status, text) = answer(call().basic_auth(MONITOR.0, Some(MONITOR.1)));
            assert!(!text.contains("confidential") && !text.contains(&*content), "{template}");
            let stated = &item[method.as_str().to_lowercase()]["x-stoplog-access"];
            if stated == "read-only" {
                assert!(![401, 403, 500].contains(&status), "{method} {template}: {status}");
                readable += &format!("{method} {template}\n");
            } else {
                assert!(status == 403 || status == 405 && stated.is_null(), "{method} {template}");
            }
        }
    }
    assert_eq!(open, ["POST /nifi-api/access/token", "GET /nifi-api/health"]);
    assert_eq!(site.rig.node().revision(), revision);
    for line in readable.lines() {
        let about_flowfiles = ["flowfile-queues/", "provenance", "content"];
        let shows_flowfiles = about_flowfiles.iter().any(|word| line.contains(word));
        assert!(line.starts_with("GET ") && !shows_flowfiles, "{line}");
    }
    assert!(readable.contains(ABOUT));
    assert_eq!(answer(site.call(Method::GET, "/nifi-api/unheard-of")).0, 401);
    assert_eq!(answer(site.get("/nifi-api/unheard-of", MONITOR)).0, 404);
}

#[test]
fn the_files_of_the_web_ui_are_open_and_nothing_beside_them_is() {
    let site = Site::new(&[]);
    let linked = |path| site.call(Method::GET, path).header("sec-fetch-site", "cross-site");
    for path in ["/", "/nifi", "/nifi/", "/nifi/app.js", "/nifi/app.css", "/nifi/icon.svg"] {
        let reply = linked(path).send().unwrap();
        let policy = reply.headers()["content-security-policy"].to_str().unwrap();
        assert_eq!(reply.status(), 200, "{path}");
        assert!(policy.contains("script-src 'self';") && !policy.contains("unsafe"), "{policy}");
    }
    assert_eq!(answer(linked("/nifi-api/health")).0, 403);
    assert_eq!(answer(site.call(Method::GET, "/nifi/package.json")).0, 401);
}

#[test]
fn a_password_gives_a_token_that_is_good_only_unchanged_and_on_this_node() {
    let site = Site::new(&[]);
    let ((status, operator), (_, monitor)) = (site.log_in(OPERATOR), site.log_in(MONITOR));
    assert_eq!(status, 201);
    assert!(site.with_token(&operator).1.contains(r#""identity":"operator""#));
    assert!(!site.with_token(&monitor).1.contains(r#""canWrite":true"#));
    let (claims, signature) = (operator.rsplit_once('.').unwrap().0, monitor.rsplit('.').next());
    assert_eq!(site.with_token(&format!("{claims}.{}", signature.unwrap())).0, 401);
    assert_eq!(Site::new(&[]).with_token(&operator).0, 401);
    for wrong in [(OPERATOR.0, MONITOR.1), ("nobody", OPERATOR.1), (OPERATOR.0, "")] {
        assert_eq!(site.log_in(wrong).0, 400);
        assert_eq!(answer(site.get(ABOUT, wrong)).0, 401);
    }
    let incomplete = answer(site.call(Method::POST, "/nifi-api/access/token").body("username=a"));
    assert_eq!(incomplete, (400, "the form: missing field `password`".into()));
}

#[test]
fn a_token_expires() {
    let site = Site::new(&[("stoplog.security.token.lifetime", "1 sec")]);
    let token = site.log_in(OPERATOR).1;
    eventually("it expires", || site.with_token(&token).1.contains("has expired"));
}

#[test]
fn failed_logins_lock_nobody_out() {
    let site = Site::new(&[]);
    // Were each a second's wait, this would outlast any test run.
    (0..500).for_each(|_| assert_eq!(answer(site.get(ABOUT, (OPERATOR.0, "last year's"))).0, 401));
    let began = std::time::Instant::now();
    (0..7).for_each(|guess| assert_eq!(site.log_in((OPERATOR.0, &guess.to_string())).0, 400));
    assert_eq!(answer(site.get(ABOUT, OPERATOR)).0, 200);
    assert!(began.elapsed() >= Duration::from_secs(2), "guessing was not slowed down");
}

#[test]
fn logins_outlast_a_reopening_of_the_node() {
    let mut site = Site::new(&[]);
    let token = site.log_in(OPERATOR).1;
    let health = |site: &Site| answer(site.call(Method::GET, "/nifi-api/health")).0;
    site.server.serve(None);
    assert_eq!((health(&site), site.with_token(&token).0), (503, 503));
    site.rig.restart();
    site.server.serve(Some(site.rig.shared_node()));
    assert_eq!((health(&site), site.with_token(&token).0), (200, 200));
}

#[test]
fn passwords_are_made_once_stored_as_hashes_and_replaced_by_given_ones() {
    let directory = TempDir::new().unwrap();
    let settings = settings(&directory, &[]);
    // With no node, 503 is the answer to a good login.
    let status = |server: &Server, name: &str, password: &str| {
        let request = client(None).get(format!("{}{ABOUT}", server.url()));
        answer(request.basic_auth(name, Some(password))).0
    };
    let made = Server::start(&settings, &Logins::default()).unwrap().1;
    assert!(LocalAccess::find(&settings).unwrap().is_none());
    let Login { username, password } = made.operator.unwrap();
    assert_ne!(made.read_only.unwrap().password, password);
    let (server, made) = Server::start(&settings, &Logins::default()).unwrap();
    assert!(made.operator.is_none() && made.read_only.is_none());
    assert_eq!(status(&server, &username, &password), 503);
    assert_eq!(LocalAccess::find(&settings).unwrap().unwrap().url, server.url());
    drop(server);
    drop(Server::start(&settings, &logins()).unwrap());
    let (server, _) = Server::start(&settings, &Logins::default()).unwrap();
    assert_eq!(status(&server, &username, &password), 401);
    assert_eq!(status(&server, OPERATOR.0, OPERATOR.1), 503);
    for file in fs::read_dir(settings.secrets_path()).unwrap().map(Result::unwrap) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
        assert!(!fs::read_to_string(file.path()).unwrap().contains("horse"));
    }
}

#[test]
fn other_hosts_and_other_sites_are_refused() {
    let site = Site::new(&[("nifi.web.proxy.host", "flows.example:8443, front.example")]);
    let own = site.server.url().to_owned();
    for (header, value, expected) in [
        ("host", "localhost:1", 200),
        ("host", "[::1]:1", 200),
        ("host", "Flows.example", 200),
        ("host", "other.example", 421),
        ("host", "localhost.other.example", 421),
        ("origin", &own, 200),
        ("origin", "https://front.example", 200),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("sec-fetch-site", "same-origin", 200),
        ("sec-fetch-site", "same-site", 403),
    ] {
        let reply = site.get(ABOUT, OPERATOR).header(header, value).send().unwrap();
        assert_eq!(reply.status(), expected, "{header}: {value}");
        assert_eq!(reply.headers()["x-content-type-options"], "nosniff");
    }
}

#[test]
fn a_request_that_is_too_large_is_refused() {
    let site = Site::new(&[("nifi.web.max.content.size", "100 KB")]);
    let sized = |login, size| answer(site.get(ABOUT, login).body(vec![0; size]));
    assert_eq!(sized(OPERATOR, 100 << 10).0, 200);
    let (status, text) = sized(OPERATOR, (100 << 10) + 1);
    assert!(status == 413 && text.contains("100 KB (nifi.web.max.content.size)"), "{text}");
    assert_eq!(sized(MONITOR, 65 << 10).0, 413);
    let unsized_body = reqwest::blocking::Body::new(std::io::repeat(0).take(101 << 10));
    let post = site.call(Method::POST, ABOUT).basic_auth(OPERATOR.0, Some(OPERATOR.1));
    assert_eq!(answer(post.body(unsized_body)).0, 413);
    assert_eq!(site.log_in((OPERATOR.0, &"x".repeat(65 << 10))).0, 413);
    assert_eq!(answer(site.get(ABOUT, OPERATOR).header("x", "x".repeat(40 << 10))).0, 431);
}

#[test]
fn a_slow_request_is_ended() {
    let site = Site::new(&[("nifi.web.request.timeout", "500 ms")]);
    assert_eq!(site.exchange("GET /nifi-api/health HTTP/1.1\r\nHo"), "");
    let head =
        "POST /nifi-api/access/token HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n";
    eventually("the body is timed", || site.exchange(head).starts_with("HTTP/1.1 408"));
}

#[test]
fn idle_strangers_make_way_for_those_who_log_in() {
    let site = Site::new(&[("nifi.web.request.timeout", "1 hour")]);
    let token = LocalAccess::find(&settings(&site.directory, &[])).unwrap().unwrap().token;
    let request = format!(
        "HEAD {ABOUT} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\r\n"
    );
    let mut known = site.connect();
    let mut ask = || {
        let mut reply = [0; 4096];
        known.write_all(request.as_bytes()).unwrap();
        let length = known.read(&mut reply).unwrap();
        assert!(reply[..length].starts_with(b"HTTP/1.1 200"));
    };
    ask();
    let mut idle: Vec<_> = (0..130).map(|_| site.connect()).collect();
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    ask();
    assert_eq!(answer(site.get(ABOUT, OPERATOR)).0, 200);
}
