//! Files to and from OpenSSH beside `sftp`, and to and from MinIO beside `rclone`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use stoplog_testing::{OpenSsh, Server};

use super::{run, send_queued, start, sync, time, wait};
use crate::engine::processor;
use crate::harness::{Benchmark, Contender, Sample, Verdict, megabytes, peak_rss};

const RATE: &str = "MB/s";
const KEY: &str = "a-key-of-the-benchmark";

/// How many files, and their size.
type Load = (u64, u64);
type Trial = fn(&Path, Load) -> Result<f64>;

const LOADS: [(&str, Load); 2] = [("small", (5000, 4096)), ("large", (1, 1 << 30))];

pub fn benchmarks() -> impl Iterator<Item = Benchmark> {
    let cases: [(&str, Trial, &str, Trial); 4] = [
        ("sftp/get", get_sftp, "sftp", get_with_sftp),
        ("sftp/put", put_sftp, "sftp", put_with_sftp),
        ("s3/fetch", fetch_s3, "rclone", fetch_with_rclone),
        ("s3/put", put_s3, "rclone", put_with_rclone),
    ];
    cases.into_iter().flat_map(|(case, ours, tool, theirs)| {
        LOADS.map(|(size, load)| {
            let contender = |name, trial: Trial| {
                Contender::new(name, move |dir| -> Result<Sample> {
                    let seconds = trial(&std::path::absolute(dir)?, load)?;
                    Ok(vec![(RATE, megabytes(load.0 * load.1) / seconds), peak_rss()?])
                })
            };
            Benchmark {
                name: format!("connectors/{case}/{size}"),
                contenders: vec![contender("Stoplog", ours), contender(tool, theirs)],
                judge: Box::new(move |results| {
                    let ratio = results.ratio(RATE, "Stoplog", tool);
                    vec![Verdict::at_least("of the tool's rate", ratio, 0.8)]
                }),
            }
        })
    })
}

/// Fills `files` with a backlog, which is too old to need settling.
fn make_files(dir: &Path, (count, size): Load) -> Result<()> {
    fs::create_dir(dir.join("files"))?;
    let mut block = vec![0; size.min(1 << 20) as usize];
    fastrand::Rng::with_seed(1).fill(&mut block);
    for number in 0..count {
        let mut file = File::create(dir.join(format!("files/{number}")))?;
        (0..size / block.len() as u64).try_for_each(|_| file.write_all(&block))?;
        file.set_modified(SystemTime::now() - Duration::from_hours(48))?;
    }
    sync(dir)
}

fn send(dir: &Path, load: Load, work: &str, ways: &str) -> Result<f64> {
    send_queued(dir, |dir| make_files(dir, load).map(|()| load.0), work, ways, "")
}

fn sftp_processor(dir: &Path, server: &OpenSsh, name: &str, path: &str) -> String {
    let (OpenSsh { port, user, .. }, key, hosts) =
        (server, dir.join("id_ed25519"), dir.join("known_hosts"));
    format!(
        "type: {name}, properties: {{Hostname: 127.0.0.1, Port: {port}, Username: {user}, \
         Private Key Path: {key:?}, Host Key File: {hosts:?}, Remote Path: {path}}}"
    )
}

fn with_sftp(dir: &Path, load: Load, commands: &str) -> Result<f64> {
    let server = OpenSsh::start(dir)?;
    make_files(dir, load)?;
    fs::create_dir(dir.join("out"))?;
    fs::write(dir.join("commands"), commands)?;
    let mut sftp = Command::new("sftp");
    sftp.args([
        "-q",
        "-F",
        "none",
        "-b",
        "commands",
        "-i",
        "id_ed25519",
        "-o",
        "UserKnownHostsFile=known_hosts",
    ]);
    sftp.args(["-P", &server.port.to_string(), "127.0.0.1"]).current_dir(dir);
    time(|| run(&mut sftp))
}

fn get_sftp(dir: &Path, load: Load) -> Result<f64> {
    let server = OpenSsh::start(dir)?;
    make_files(dir, load)?;
    let get = sftp_processor(dir, &server, "GetSFTP", "files");
    time(|| {
        let node = start(dir, None, &get, "", "")?;
        wait(node, || Ok(processor(node, "Discard")?.taken == load.0))?;
        wait(node, || Ok(fs::read_dir(dir.join("files"))?.next().is_none()))
    })
}

/// Like GetSFTP, it deletes only what is safely stored.
fn get_with_sftp(dir: &Path, load: Load) -> Result<f64> {
    with_sftp(dir, load, "get -R files out\n!sync --file-system out\nrm files/*\n")
}

fn put_sftp(dir: &Path, load: Load) -> Result<f64> {
    let server = OpenSsh::start(dir)?;
    fs::create_dir(dir.join("out"))?;
    send(dir, load, &sftp_processor(dir, &server, "PutSFTP", "out"), "failure, reject")
}

/// Like PutSFTP, it has each file synced.
fn put_with_sftp(dir: &Path, load: Load) -> Result<f64> {
    with_sftp(dir, load, "put -f -R files out\n")
}

struct Minio {
    _server: Server,
    endpoint: String,
}

impl Minio {
    fn start(dir: &Path) -> Result<Self> {
        let (port, mut minio) = (Server::free_port(), Command::new("minio"));
        minio.args(["server", "--quiet", "--address", &format!("127.0.0.1:{port}"), "objects"]);
        minio
            .current_dir(dir)
            .env("HOME", dir)
            .env("MINIO_UPDATE", "off")
            .env("MINIO_BROWSER", "off");
        minio.env("MINIO_ROOT_USER", KEY).env("MINIO_ROOT_PASSWORD", KEY);
        let this = Self {
            _server: Server::start(&mut minio, port)?,
            endpoint: format!("http://127.0.0.1:{port}"),
        };
        this.rclone(dir, &["mkdir", ":s3:things"]).map(|()| this)
    }

    fn rclone(&self, dir: &Path, arguments: &[&str]) -> Result<()> {
        let mut rclone = Command::new("rclone");
        // It is to know no proxy and no credentials but these.
        rclone
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", dir);
        rclone.args(["--quiet", "--s3-provider", "Minio", "--s3-endpoint", &self.endpoint]);
        run(rclone
            .args(["--s3-access-key-id", KEY, "--s3-secret-access-key", KEY])
            .args(arguments)
            .current_dir(dir))
    }

    fn upload(&self, dir: &Path) -> Result<()> {
        self.rclone(dir, &["copy", "files", ":s3:things"])
    }

    fn processor(&self, name: &str) -> String {
        format!(
            "type: {name}, properties: {{Bucket: things, Region: us-east-1, Access Key ID: {KEY}, \
             Secret Access Key: {KEY}, Endpoint Override URL: '{}'}}",
            self.endpoint
        )
    }
}

fn fetch_s3(dir: &Path, load: Load) -> Result<f64> {
    let minio = Minio::start(dir)?;
    make_files(dir, load).and_then(|()| minio.upload(dir))?;
    let (list, fetch) = (minio.processor("ListS3"), minio.processor("FetchS3Object"));
    time(|| {
        let node = start(dir, Some(list + ", schedulingPeriod: 1 min"), &fetch, "failure", "")?;
        wait(node, || Ok(processor(node, "Discard")?.taken == load.0))
    })
}

fn fetch_with_rclone(dir: &Path, load: Load) -> Result<f64> {
    let minio = Minio::start(dir)?;
    make_files(dir, load).and_then(|()| minio.upload(dir))?;
    time(|| minio.rclone(dir, &["copy", ":s3:things", "out"]).and_then(|()| sync(dir)))
}

fn put_s3(dir: &Path, load: Load) -> Result<f64> {
    let minio = Minio::start(dir)?;
    send(dir, load, &minio.processor("PutS3Object"), "failure")
}

fn put_with_rclone(dir: &Path, load: Load) -> Result<f64> {
    let minio = Minio::start(dir)?;
    make_files(dir, load)?;
    time(|| minio.upload(dir))
}
