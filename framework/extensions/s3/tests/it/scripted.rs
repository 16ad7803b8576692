//! Against a stand-in, for the answers that Amazon's S3 may give and MinIO does not.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::Mutex;
use stoplog_api::SizeLimits;

use crate::*;

struct Script {
    endpoint: String,
    /// The head of each request.
    requests: Arc<Mutex<Vec<String>>>,
}

fn answer(status: u16, headers: &str, body: &str) -> String {
    format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}content-length: {}\r\n\r\n{body}",
        body.len()
    )
}

fn stored() -> String {
    answer(200, "etag: \"p\"\r\n", "")
}

fn refusal(status: u16, code: &str) -> String {
    answer(
        status,
        "",
        &format!(
            " \n<?xml version=\"1.0\"?><Error><Code>{code}</Code><Message>No.</Message></Error>"
        ),
    )
}

fn page(is_truncated: bool, rest: &str) -> String {
    let start =
        format!("<EncodingType>url</EncodingType><IsTruncated>{is_truncated}</IsTruncated>");
    answer(200, "", &format!("<ListBucketResult>{start}{rest}</ListBucketResult>"))
}

fn object(key: &str) -> String {
    format!(
        "<Contents><Key>{key}</Key><LastModified>2020-01-02T03:04:05.000Z</LastModified><Size>1</Size></Contents>"
    )
}

/// Gives these answers in turn, and then no more.
fn serve(answers: &[String]) -> Script {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = Script {
        endpoint: format!("http://{}", listener.local_addr().unwrap()),
        requests: Arc::default(),
    };
    let (requests, mut answers, mut unanswered) =
        (script.requests.clone(), Vec::from(answers).into_iter(), Vec::new());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten().map(BufReader::new) {
            let lines = (&mut client).lines().map_while(Result::ok).take_while(|it| !it.is_empty());
            let head: String = lines.map(|line| line + "\n").collect();
            let length =
                head.lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
            requests.lock().push(head);
            let Some(answer) = answers.next() else {
                unanswered.push(client);
                continue;
            };
            let _ =
                std::io::copy(&mut (&mut client).take(length.unwrap_or(0)), &mut std::io::sink());
            let _ = client.get_mut().write_all(answer.as_bytes());
        }
    });
    script
}

impl Script {
    fn start(&self, name: &str, properties: Pairs) -> TestRunner {
        start(&node(KEY).unwrap(), name, &self.endpoint, properties).unwrap()
    }

    fn lines(&self) -> Vec<String> {
        self.requests
            .lock()
            .iter()
            .map(|it| it.split(" HTTP/").next().unwrap().to_owned())
            .collect()
    }
}

const NAMED: Pairs = &[("filename", "a")];

#[test]
fn a_listing_goes_on_past_an_empty_page() {
    let token = |token| format!("<NextContinuationToken>{token}</NextContinuationToken>");
    let script = serve(&[
        page(true, &(object("a+b%2B") + &token("1+/="))),
        page(true, &token("2")),
        page(false, &object("c")),
    ]);
    let list = script.start("ListS3", &[("list-type", "2"), ("prefix", "a&b")]);
    list.trigger().unwrap();
    assert_eq!(
        Vec::from_iter(list.take("success").iter().map(|it| it.values(&["filename"]))),
        ["a b+", "c"]
    );
    let start = "GET /things/?encoding-type=url&prefix=a%26b&list-type=2";
    assert_eq!(
        script.lines(),
        ["", "&continuation-token=1%2B%2F%3D", "&continuation-token=2"]
            .map(|it| start.to_owned() + it)
    );
}

#[test]
fn the_first_version_of_a_listing_goes_on_from_its_last_key_and_never_in_a_circle() {
    let script = serve(&[page(true, &object("a+b")), page(true, &object("a+b"))]);
    assert_has(script.start("ListS3", &[]).trigger().unwrap_err(), "does not say where");
    assert_has(&script.lines()[1], "&marker=a%20b");
    let script = serve(&vec![answer(200, "", "<html><p>Welcome</p></html>"); 3]);
    assert_has(script.start("ListS3", &[]).trigger().unwrap_err(), "the answer is not S3's");
}

#[test]
fn only_what_may_pass_is_tried_again() {
    let script = serve(&[refusal(503, "SlowDown"), refusal(400, "RequestTimeout"), stored()]);
    script.start("PutS3Object", &[]).process(NAMED, "text").take_one("success");

    let script = serve(&[
        refusal(403, "AccessDenied"),
        answer(301, "x-amz-bucket-region: eu-west-1\r\n", ""),
    ]);
    let put = script.start("PutS3Object", &[]);
    let failed = put.process(NAMED, "text").take_failure("403 AccessDenied");
    assert_eq!(
        failed.values(&["s3.statusCode", "s3.errorCode", "s3.errorMessage"]),
        "403 AccessDenied No."
    );
    put.process(NAMED, "text").take_failure("the bucket is in eu-west-1");
    assert_eq!(script.lines().len(), 2);
}

#[test]
fn a_server_that_says_yes_to_anything_has_stored_nothing() {
    let page = answer(200, "etag: \"1\"\r\ncontent-type: text/html\r\n", "<p>Welcome</p>");
    let script = serve(&[answer(200, "", ""), page, answer(204, "", "")]);
    script.start("PutS3Object", &[]).process(NAMED, "text").take_failure("the answer is not S3's");
}

#[test]
fn the_last_blocks_have_time_to_leave() {
    let script = serve(&[stored()]);
    let put = script.start("PutS3Object", &[("Communications Timeout", "1 sec")]);
    put.enqueue(NAMED, &vec![0; 300 << 10]);
    std::thread::scope(|scope| {
        // The server reads no content until it can note the request.
        let requests = script.requests.lock();
        scope.spawn(|| put.trigger().unwrap());
        std::thread::sleep(std::time::Duration::from_millis(1500));
        drop(requests);
    });
    put.take_one("success");
}

#[test]
fn a_key_that_cannot_be_had_costs_few_flowfiles_and_few_requests() {
    let (script, place) = (serve(&vec![refusal(503, "Down"); 100]), tempfile::tempdir().unwrap());
    let file = place.path().join("key").display().to_string();
    std::fs::write(&file, "accessKey=a\nsecretKey=b").unwrap();
    let role = [("Assume Role ARN", "role"), ("assume-role-sts-endpoint", &script.endpoint)];
    let nodes = [node(&[("Credentials File", &file)]), node(&[KEY, &role].concat())];
    std::fs::remove_file(&file).unwrap();
    for (node, cause) in nodes.into_iter().zip(["there are no credentials", "503 Down"]) {
        let put = start(&node.unwrap(), "PutS3Object", &script.endpoint, &[]).unwrap();
        (0..20).for_each(|_| put.enqueue(&[], b"text"));
        put.trigger().unwrap();
        assert_has(put.log(), cause);
        assert!(put.queued() >= 12 && script.lines().len() <= 3 * 8, "{cause}");
    }
}

#[test]
fn an_upload_is_complete_only_if_the_body_of_the_answer_says_so() {
    let begun = answer(200, "", "<R><UploadId>u</UploadId></R>");
    let upload = |key, time| {
        format!(
            "<Upload><Key>{key}</Key><UploadId>{key}</UploadId><Initiated>{time}-01-01T00:00:00Z</Initiated></Upload>"
        )
    };
    let unfinished = format!("<R>{}{}</R>", upload("old", 2020), upload("new", 2999));
    let (parts, gone) = ([begun, stored(), stored()], answer(204, "", ""));
    let done = [
        refusal(200, "InternalError"),
        answer(200, "", "<R><ETag>&quot;e-2&quot;</ETag></R>"),
        answer(200, "", &unfinished),
    ];
    let script = serve(
        &[&parts[..], &[refusal(200, "InvalidPart"), gone.clone()], &parts, &done, &[gone]]
            .concat(),
    );
    let put = script
        .start("PutS3Object", &[("Multipart Threshold", "5 MB"), ("Multipart Part Size", "5 MB")]);
    let content = vec![0; (5 << 20) + 1];
    put.process(NAMED, &content).take_failure("InvalidPart");
    assert_eq!(script.lines()[4], "DELETE /things/a?uploadId=u");
    assert_eq!(put.process(NAMED, &content).take_one("success").attribute("s3.etag"), Some("e-2"));
    assert_eq!(script.lines()[10..], ["GET /things/?uploads=", "DELETE /things/old?uploadId=old"]);
}

#[test]
fn a_download_goes_on_from_where_it_broke_but_only_in_the_same_object() {
    let broken = answer(200, "etag: \"1\"\r\n", "first second").replace(" second", "");
    let script = serve(&[broken.clone(), answer(206, "etag: \"1\"\r\n", " second")]);
    assert_eq!(
        script.start("FetchS3Object", &[]).process(NAMED, "").take_texts("success"),
        ["first second"]
    );
    for it in ["range: bytes=5-\n", "if-match: \"1\"\n"] {
        assert_has(&script.requests.lock()[1], it);
    }

    for (second, words) in [
        (answer(206, "etag: \"2\"\r\n", " other!"), "changed while it was read"),
        (answer(200, "etag: \"1\"\r\n", "first second"), "does not give a part"),
    ] {
        let fetch = serve(&[broken.clone(), second]).start("FetchS3Object", &[]);
        assert_eq!(fetch.process(NAMED, "before").take_failure(words).text(), "before");
    }
}

#[test]
fn an_object_that_is_too_large_is_refused_before_it_is_read() {
    let script = serve(&[answer(200, "", &"x".repeat(3000))]);
    let mut setup = node(KEY).unwrap();
    setup.limits = SizeLimits::default().at_most(2000, "stoplog.flowfile.max.size");
    let fetch = start(&setup, "FetchS3Object", &script.endpoint, &[]).unwrap();
    fetch.enqueue(NAMED, b"");
    assert!(matches!(fetch.run(), Err(ProcessError::TooLarge(_))));
    assert_eq!(fetch.observed().bytes_written, 0);
}

#[test]
fn a_silent_server_is_given_up_on_and_costs_few_flowfiles() {
    let put = serve(&[]).start("PutS3Object", &[("Communications Timeout", "50 ms")]);
    put.enqueue(NAMED, &vec![0; 16 << 20]);
    (0..20).for_each(|_| put.enqueue(&[], b"text"));
    put.trigger().unwrap();
    let failed = put.take("failure");
    assert!((1..=8).contains(&failed.len()) && failed.len() + put.queued() == 21);
    failed
        .iter()
        .for_each(|it| assert_has(it.values(&["stoplog.failure.reason"]), "did not answer within"));
    assert!(!put.observed().yields.is_empty());
}

#[test]
fn attributes_name_no_other_place_and_add_no_header() {
    let script = serve(&[stored()]);
    let properties =
        [("Bucket", "${bucket}"), ("Region", "attribute-defined-region"), ("note", "${note}")];
    let put = script.start("PutS3Object", &properties);
    let usual = [("bucket", "things"), ("s3.region", "eu-west-1"), ("filename", "a?acl#%2e")];
    for (attribute, words) in [
        (("filename", "../other/a"), "'.' or '..'"),
        (("filename", ""), "it has 0 bytes"),
        (("bucket", "other/things"), "not the name of a bucket"),
        (("bucket", ".."), "not the name of a bucket"),
        (("s3.region", "example.org/"), "not like us-west-2"),
        (("note", "a\r\nx-amz-acl: public-read"), "one line of ASCII"),
        (("s3.permissions.cannedacl", "Everybody"), "there is no ACL"),
        (("s3.permissions.read.users", "a\", uri=\"all"), "only ids"),
    ] {
        put.process(&[&usual[..], &[attribute]].concat(), "text").take_failure(words);
    }
    let acl = ("s3.permissions.cannedacl", "BucketOwnerFullControl");
    put.process(&[&usual[..], &[acl]].concat(), "text").take_one("success");
    assert_eq!(script.lines(), ["PUT /things/a%3Facl%23%252e"]);
    let headers = [
        "x-amz-acl: bucket-owner-full-control",
        "/eu-west-1/s3/",
        "content-md5: HLJR7A1WjeapKbUgxK7Y0Q==",
    ];
    for it in headers {
        assert_has(&script.requests.lock()[0], it);
    }
}

#[test]
fn what_is_not_supported_or_not_clear_is_refused_by_name() {
    let script = serve(&[]);
    for property in [
        ("Encryption Service", "kms"),
        ("Signer Override", "S3SignerType"),
        ("Proxy Host", "proxy"),
        ("Resource Transfer Source", "FILE_RESOURCE_SERVICE"),
        ("Multipart Part Size", "1 MB"),
        ("Endpoint Override URL", "ann:secret@localhost"),
    ] {
        let refusal =
            start(&node(KEY).unwrap(), "PutS3Object", &script.endpoint, &[property]).err();
        assert_has(refusal.unwrap(), &format!("property '{}'", property.0));
    }
    assert_has(node(&KEY[..1]).err().unwrap(), "Secret Access Key");
    assert_has(
        node(&[KEY, &[("anonymous-credentials", "true")]].concat()).err().unwrap(),
        "only one",
    );
    assert_has(node(&[("Credentials File", "/nowhere")]).err().unwrap(), "/nowhere cannot be read");
}
