//! Each processor with typical properties, and the bare library call that does its work.

use std::hint::black_box;
use std::io::{self, BufRead, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use sha2::Digest;
use stoplog_expression::{JavaRegex, Json, JsonPath};

use super::input::Input;

pub type Library = Box<dyn FnMut(&mut (dyn BufRead + Send)) -> Result<()>>;

#[derive(Clone, Copy)]
pub struct Case {
    pub processor: &'static str,
    /// YAML, in which `#FILE` is a file with the input and `#URL` a server that discards posts.
    pub properties: &'static str,
    /// The properties for the large file, if the processor streams.
    pub large: Option<&'static str>,
    pub input: Input,
    pub library: Option<fn() -> Result<Library>>,
}

impl Case {
    const fn new(processor: &'static str, properties: &'static str) -> Self {
        Self { processor, properties, large: None, input: Input::Lines, library: None }
    }

    const fn streams(self) -> Self {
        self.streams_with(self.properties)
    }

    const fn streams_with(self, properties: &'static str) -> Self {
        Self { large: Some(properties), ..self }
    }

    const fn on(self, input: Input) -> Self {
        Self { input, ..self }
    }

    const fn beside(self, library: fn() -> Result<Library>) -> Self {
        Self { library: Some(library), ..self }
    }
}

pub const CASES: &[Case] = &[
    Case::new("AttributesToJSON", ""),
    Case::new("CompressContent", "Compression Format: gzip").streams().beside(gzip),
    Case::new("ControlRate", "Maximum Rate: 1000 TB"),
    Case::new("ConvertRecord", "Record Reader: Rows, Record Writer: Objects").streams().on(Input::Table).beside(csv_to_json),
    Case::new("CryptographicHashContent", "").streams().beside(sha256),
    Case::new("DetectDuplicate", "Distributed Cache Service: Cache, Cache Entry Identifier: '${filename}'"),
    Case::new("DuplicateFlowFile", "Number of Copies: 1"),
    Case::new("EvaluateJsonPath", "Destination: flowfile-attribute, name: '$.rows[2].name'").on(Input::Json).beside(json_path),
    Case::new("ExecuteStreamCommand", "Command Path: cat").streams().beside(cat),
    Case::new("ExtractText", r"level: ',(\d+)\.5,shut'").beside(|| find(r",(\d+)\.5,shut")),
    Case::new("FetchFile", "File to Fetch: '#FILE'").streams(),
    Case::new("IdentifyMimeType", ""),
    Case::new("InvokeHTTP", "HTTP Method: POST, HTTP URL: '#URL'").beside(post),
    Case::new("JoltTransformJSON", r#"Jolt Transform: jolt-transform-shift, Jolt Specification: '{"rows":{"*":{"level":"levels.@(1,name)"}}}'"#)
        .on(Input::Json)
        .beside(json_round_trip),
    Case::new("LogMessage", "Log Level: debug, Log Message: '${filename}'"),
    Case::new("LookupAttribute", "Lookup Service: Table, found: '${k1}'"),
    Case::new("MergeContent", "Minimum Number of Entries: 1000").streams_with("Merge Format: TAR"),
    Case::new("MergeRecord", "Record Reader: Rows, Record Writer: New rows").streams().on(Input::Table).beside(csv_to_csv),
    Case::new("Notify", "Distributed Cache Service: Cache, Release Signal Identifier: gate"),
    Case::new("QueryRecord", "Record Reader: Rows, Record Writer: New rows, high: SELECT * FROM FLOWFILE WHERE level > 5000")
        .streams()
        .on(Input::Table)
        .beside(csv_to_csv),
    Case::new("ReplaceText", r"Search Value: '(\d+)\.5,', Replacement Value: '$1;'").streams().beside(replace),
    Case::new("RetryFlowFile", "Penalize Retries: false"),
    Case::new("RouteOnContent", r"Match Requirement: content must contain match, shut: '\d,shut'").beside(|| find(r"\d,shut")),
    Case::new("RouteText", "Matching Strategy: Contains, shut: ',shut,'").streams().beside(filter),
    Case::new("SplitJson", "JsonPath Expression: $.rows").on(Input::Json).beside(json_round_trip),
    Case::new("SplitRecord", "Record Reader: Rows, Record Writer: New rows, Records Per Split: 5")
        .streams_with("Record Reader: Rows, Record Writer: New rows, Records Per Split: 10000")
        .on(Input::Table)
        .beside(csv_to_csv),
    Case::new("SplitText", "Line Split Count: 5").streams_with("Line Split Count: 10000").beside(|| by_line(|_| Ok(()))),
    Case::new("UnpackContent", "Packaging Format: tar").streams().on(Input::Tar),
    Case::new("UpdateAttribute", "Store State: Store state locally, Stateful Variables Initial Value: 0, n: '${getStateValue(\"n\"):plus(1)}'"),
    Case::new("UpdateRecord", "Record Reader: Rows, Record Writer: New rows, /state: '${field.value:toUpper()}'")
        .streams()
        .on(Input::Table)
        .beside(csv_to_csv),
    Case::new("Wait", "Distributed Cache Service: Cache, Release Signal Identifier: gate, Target Signal Count: 0"),
];

fn whole(mut work: impl FnMut(&str) -> Result<()> + 'static) -> Result<Library> {
    Ok(Box::new(move |input| work(std::str::from_utf8(input.fill_buf()?)?)))
}

fn by_line(mut work: impl FnMut(&str) -> Result<()> + 'static) -> Result<Library> {
    let mut line = String::new();
    Ok(Box::new(move |input| {
        while input.read_line(&mut line)? > 0 {
            work(black_box(&line))?;
            line.clear();
        }
        Ok(())
    }))
}

/// Keeps the compiler from leaving out the work.
fn keep<T>(result: T) -> Result<()> {
    black_box(result);
    Ok(())
}

fn gzip() -> Result<Library> {
    Ok(Box::new(|input| {
        let mut encoder = flate2::write::GzEncoder::new(io::sink(), flate2::Compression::new(1));
        io::copy(input, &mut encoder)?;
        Ok(encoder.try_finish()?)
    }))
}

fn sha256() -> Result<Library> {
    Ok(Box::new(|input| {
        let mut digest = sha2::Sha256::new();
        while let block @ [_, ..] = input.fill_buf()? {
            let length = block.len();
            digest.update(block);
            input.consume(length);
        }
        black_box(digest.finalize());
        Ok(())
    }))
}

fn cat() -> Result<Library> {
    Ok(Box::new(|input| {
        let mut child = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut stdin, mut stdout) =
            child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        std::thread::scope(|scope| {
            scope.spawn(move || io::copy(input, &mut stdin).and_then(|_| stdin.flush()));
            io::copy(&mut stdout, &mut io::sink())
        })?;
        Ok(child.wait().map(drop)?)
    }))
}

fn find(pattern: &str) -> Result<Library> {
    let regex = JavaRegex::new(pattern)?;
    whole(move |text| keep(regex.find(text)?))
}

fn replace() -> Result<Library> {
    let regex = JavaRegex::new(r"(\d+)\.5,")?;
    by_line(move |line| keep(regex.replace_all(line, "$1;")?))
}

fn filter() -> Result<Library> {
    by_line(|line| {
        black_box(line.contains(",shut,"));
        Ok(())
    })
}

fn json_path() -> Result<Library> {
    let path = JsonPath::new("$.rows[2].name")?;
    whole(move |text| keep(path.select(&Json::parse(text)?)?))
}

fn json_round_trip() -> Result<Library> {
    whole(|text| keep(serde_json::from_str::<serde_json::Value>(text)?.to_string()))
}

fn csv_to_csv() -> Result<Library> {
    let (mut row, mut writer) = (csv::StringRecord::new(), csv::Writer::from_writer(io::sink()));
    Ok(Box::new(move |input| {
        let mut reader = csv::Reader::from_reader(input);
        while reader.read_record(&mut row)? {
            writer.write_record(&row)?;
        }
        Ok(writer.flush()?)
    }))
}

fn csv_to_json() -> Result<Library> {
    #[derive(serde::Deserialize, serde::Serialize)]
    struct Row<'a> {
        id: u64,
        name: &'a str,
        level: f64,
        state: &'a str,
        time: &'a str,
        note: &'a str,
    }
    let (mut row, mut json) = (csv::StringRecord::new(), Vec::new());
    Ok(Box::new(move |input| {
        let mut reader = csv::Reader::from_reader(input);
        while reader.read_record(&mut row)? {
            json.clear();
            serde_json::to_writer(&mut json, &row.deserialize::<Row<'_>>(None)?)?;
            black_box(&json);
        }
        Ok(())
    }))
}

/// One post at a time, on a bare socket.
fn post() -> Result<Library> {
    let url = crate::load::bare_server()?;
    let stream = std::net::TcpStream::connect(url.split('/').nth(2).context("no address")?)?;
    stream.set_nodelay(true)?;
    let (mut stream, mut answer) = (io::BufReader::new(stream), String::new());
    whole(move |text| {
        let length = text.len();
        let request = format!("POST / HTTP/1.1\r\nContent-Length: {length}\r\n\r\n{text}");
        stream.get_mut().write_all(request.as_bytes())?;
        answer.clear();
        while !answer.ends_with("\r\n\r\n") {
            anyhow::ensure!(stream.read_line(&mut answer)? > 0, "the server hung up");
        }
        Ok(())
    })
}
