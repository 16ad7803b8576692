//! Against MinIO, with curl as a client that shares nothing with the one under test.

use std::process::Command;

use stoplog_api::Transit;
use stoplog_testing::{Relay, Server, certify, eventually};

use crate::*;

const PARTS: Pairs = &[("Multipart Threshold", "5 MB"), ("Multipart Part Size", "5 MB")];

struct Minio {
    server: Option<Server>,
    port: u16,
    endpoint: String,
    setup: Setup,
    place: tempfile::TempDir,
}

impl Minio {
    fn new(scheme: &str) -> Self {
        let (place, port) = (tempfile::tempdir().unwrap(), Server::free_port());
        if scheme == "https" {
            certify(&place.path().join("private.key"), &place.path().join("public.crt")).unwrap();
        }
        let endpoint = format!("{scheme}://127.0.0.1:{port}");
        let mut this = Self { server: None, port, endpoint, setup: node(KEY).unwrap(), place };
        this.restart();
        this.curl("things", &["--request", "PUT"]).unwrap();
        this
    }

    fn restart(&mut self) {
        self.server = None;
        let mut minio = Command::new("minio");
        let address = format!("127.0.0.1:{}", self.port);
        minio.args(["server", "--quiet", "--certs-dir", ".", "--address", &address, "objects"]);
        minio.current_dir(&self.place).env("HOME", self.place.path());
        minio.env("MINIO_UPDATE", "off").env("MINIO_BROWSER", "off");
        minio.env("MINIO_ROOT_USER", KEY_ID).env("MINIO_ROOT_PASSWORD", SECRET);
        self.server = Some(Server::start(&mut minio, self.port).unwrap());
        eventually("the server answers", || self.curl("", &[]).is_some());
    }

    fn curl(&self, path: &str, options: &[&str]) -> Option<Vec<u8>> {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--fail", "--noproxy", "*", "--cacert", "public.crt"])
            .current_dir(&self.place);
        curl.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{KEY_ID}:{SECRET}")]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]).args(options);
        let output = curl.arg(format!("{}/{path}", self.endpoint)).output().unwrap();
        output.status.success().then_some(output.stdout)
    }

    fn text(&self, path: &str, options: &[&str]) -> String {
        String::from_utf8(self.curl(path, options).unwrap()).unwrap()
    }

    fn start(&self, name: &str, properties: Pairs) -> TestRunner {
        start(&self.setup, name, &self.endpoint, properties).unwrap()
    }
}

#[test]
fn objects_go_there_and_back_unchanged() {
    let minio = Minio::new("http");
    let objects = [
        ("a b+c%20&é?*'(~)=:#\n", 1),
        ("dir/empty", 0),
        ("parts", (10 << 20) + 1),
        ("streamed", 1 << 20),
    ];
    let stored = [
        ("Content Type", "text/csv"),
        ("Storage Class", "ReducedRedundancy"),
        ("s3-object-tags-prefix", "tag."),
        ("s3-object-remove-tags-prefix", "true"),
        ("origin", "plant  ${plant}"),
    ];
    let put = minio.start("PutS3Object", &[PARTS, &stored].concat());
    for (key, size) in objects {
        put.enqueue(&[("filename", key), ("plant", "7"), ("tag.line", "a b")], &noise(size));
    }
    put.run().unwrap();
    let sent = put.take("success");
    let methods: Vec<_> = sent.iter().map(|it| it.values(&["s3.apimethod"])).collect();
    assert_eq!(
        methods,
        ["putobject", "putobject", "multipartupload", "putobject"],
        "{}",
        put.log()
    );
    assert_eq!(sent[2].transits, [(Transit::Send, format!("{}/things/parts", minio.endpoint))]);
    assert!(minio.curl("things/parts", &[]) == Some(noise(objects[2].1)));
    let head = minio.text("things/parts", &["--head"]);
    for it in ["-3\"", "Content-Type: text/csv", "x-amz-meta-origin: plant  7"] {
        assert_has(&head, it);
    }

    let list = minio
        .start("ListS3", &[("write-s3-object-tags", "true"), ("write-s3-user-metadata", "true")]);
    let fetch = minio.start("FetchS3Object", &[("Bucket", "${s3.bucket}")]);
    list.run().unwrap();
    let mut found = list.take("success");
    found.sort_by_key(|it| it.values(&["filename"]));
    assert_eq!(found.len(), 4);
    for (((key, size), sent), found) in objects.into_iter().zip(sent).zip(found) {
        let names = [
            "filename",
            "s3.length",
            "s3.etag",
            "s3.storeClass",
            "s3.tag.line",
            "s3.user.metadata.origin",
        ];
        let tag = sent.values(&["s3.etag"]);
        assert_eq!(
            found.values(&names),
            format!("{key} {size} {tag} REDUCED_REDUNDANCY a b plant  7")
        );
        let fetched =
            fetch.process(&Vec::from_iter(found.attributes.iter()), "").take_one("success");
        assert!(fetched.content == noise(size), "{key}");
        let name = key.rsplit('/').next().unwrap();
        assert_eq!(
            fetched.values(&["filename", "mime.type", "origin", "s3.etag"]),
            format!("{name} text/csv plant  7 {tag}")
        );
    }
    let part = minio.start("FetchS3Object", &[("range-start", "1 KB"), ("range-length", "10 B")]);
    let named = [("filename", "streamed")];
    assert_eq!(part.process(&named, "").take_one("success").content, noise(1 << 20)[1024..1034]);
    part.process(&[("filename", "missing")], "").take_failure("404 NoSuchKey");

    // Content that cannot be read leaves no object, and of two with one key the later stands.
    put.set(|it| it.fail_reads = true);
    put.enqueue(&[("filename", "twice")], &noise(1 << 20));
    put.run().unwrap_err();
    assert_eq!(minio.curl("things/twice", &[]), None);
    put.set(|it| it.fail_reads = false);
    put.unhide();
    put.process(&[("filename", "twice")], "later");
    assert_eq!(minio.text("things/twice", &[]), "later");
}

#[test]
fn i3_each_object_is_listed_once_over_several_pages_and_a_restart() {
    let minio = Minio::new("http");
    let versioning = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
    minio.text("things?versioning=", &["--request", "PUT", "--data", versioning]);
    let put = minio.start("PutS3Object", &[]);
    let keys: Vec<_> = (0..1001).map(|number| format!("in/{number:04} +")).collect();
    keys.iter().for_each(|key| put.enqueue(&[("filename", key)], b""));
    put.process(&[("filename", "in/sub/a")], "first").process(&[("filename", "out")], "");
    assert!(put.observed().commits.len() < 20);

    let flat = [("prefix", "in/"), ("delimiter", "/")];
    for more in [("list-type", "1"), ("list-type", "2"), ("use-versions", "true")] {
        let list =
            start(&node(KEY).unwrap(), "ListS3", &minio.endpoint, &[&flat[..], &[more]].concat());
        assert!(listed(&list.unwrap(), &["filename"]) == keys, "{more:?}");
    }
    assert!(listed(&minio.start("ListS3", &[("min-age", "1 hour")]), &[]).is_empty());

    let mut list = minio.start("ListS3", &[("prefix", "in/sub/"), ("use-versions", "true")]);
    let first = listed(&list, &["s3.version"]);
    put.process(&[("filename", "in/sub/a")], "second");
    minio.text("things/in/sub/a", &["--request", "DELETE"]);
    list.restart().unwrap();
    assert_eq!(listed(&list, &["filename", "s3.length", "s3.isLatest"]), ["in/sub/a 6 false"]);
    let fetch = minio.start("FetchS3Object", &[("Version", &first[0])]);
    assert_eq!(fetch.process(&[("filename", "in/sub/a")], "").take_texts("success"), ["first"]);
}

#[test]
fn each_processor_survives_a_restart_in_mid_transfer() {
    let mut minio = Minio::new("http");
    let relay = Relay::to(minio.port).unwrap();
    let endpoint = format!("http://127.0.0.1:{}", relay.port());
    let (content, named) = (noise(24 << 20), [("filename", "a")]);
    for (name, properties, input) in
        [("PutS3Object", PARTS, &content[..]), ("FetchS3Object", &[], &[])]
    {
        let runner = start(&minio.setup, name, &endpoint, properties).unwrap();
        runner.enqueue(&named, input);
        relay.allow(Some(8 << 20));
        std::thread::scope(|scope| {
            let trigger = scope.spawn(|| runner.trigger());
            eventually("content moves", || relay.is_holding());
            minio.restart();
            relay.allow(None);
            trigger.join().unwrap().unwrap();
        });
        assert!(runner.take_one("success").content == content);
    }
    assert!(minio.curl("things/a", &[]) == Some(content));

    // An outage that outlasts the tries is a failure, and no more than that.
    let (list, put) = (minio.start("ListS3", &[]), minio.start("PutS3Object", &[]));
    minio.server = None;
    assert_has(list.run().unwrap_err(), "cannot connect to 127.0.0.1");
    assert!(put.process(&[("filename", "b")], "text").take_failure("cannot connect").penalized);
    minio.restart();
    put.process(&[("filename", "b")], "text").take_one("success");
    assert_eq!(listed(&list, &["filename"]), ["a", "b"]);
}

#[test]
fn credentials_and_certificates_are_checked_and_no_secret_is_shown() {
    let minio = Minio::new("https");
    let path = |name| minio.place.path().join(name).display().to_string();
    let start = |name, credentials: Pairs| {
        let (registry, mut setup) = (registry(), Setup::default());
        let trust = [("Truststore Filename", &*path("public.crt"))];
        setup
            .enable("tls", registry.service("StandardSSLContextService").unwrap(), &trust)
            .unwrap();
        let service = registry.service("AWSCredentialsProviderControllerService").unwrap();
        setup.enable("credentials", service, credentials).unwrap();
        start(&setup, name, &minio.endpoint, &[("SSL Context Service", "tls")]).unwrap()
    };
    minio.start("PutS3Object", &[]).process(&[], "text").take_failure("invalid peer certificate");

    let file = path("key.properties");
    std::fs::write(
        &file,
        format!("\u{feff}accessKey = {KEY_ID}\r\n# Rotated\r\nsecretKey={SECRET}\r\n"),
    )
    .unwrap();
    let role = [
        ("Assume Role ARN", "arn:aws:iam::1:role/test"),
        ("assume-role-sts-endpoint", &minio.endpoint),
        ("assume-role-sts-region", "us-east-1"),
        ("assume-role-ssl-context-service", "tls"),
    ];
    for credentials in [KEY, &[("Credentials File", &file)], &[KEY, &role].concat()] {
        start("PutS3Object", credentials).process(&[], noise(1 << 20)).take_one("success");
    }
    let wrong_secret = [KEY[0], ("Secret Key", "hunter2")];
    for (credentials, cause) in [
        (&wrong_secret[..], "403 SignatureDoesNotMatch"),
        (&[("Access Key", "hunter2"), KEY[1]], "403 InvalidAccessKeyId"),
        (&[("anonymous-credentials", "true")], "403 AccessDenied"),
        (
            &[&wrong_secret[..], &role].concat(),
            "the role cannot be taken on: the server answered 403",
        ),
    ] {
        let mut told = vec![start("ListS3", credentials).run().unwrap_err().to_string()];
        for runner in ["PutS3Object", "FetchS3Object"].map(|name| start(name, credentials)) {
            let failed = runner.process(&[], "text").take_failure(cause);
            told.extend([runner.log(), format!("{:?}", failed.attributes)]);
        }
        for message in told {
            assert_has(&message, cause);
            assert!(!message.contains("hunter2") && !message.contains("-of-the-test"), "{message}");
        }
    }
}
