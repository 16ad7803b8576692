//! Files to and from OpenSSH beside `sftp`, and to and from MinIO beside `rclone`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use stoplog_framework::{Edit, Node, Settings};
use stoplog_testing::Server;

use crate::engine::{self, processor};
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

fn run(command: &mut Command) -> Result<()> {
    ensure!(command.stdout(Stdio::null()).status()?.success(), "{command:?} failed");
    Ok(())
}

fn sync(dir: &Path) -> Result<()> {
    run(Command::new("sync").arg("--file-system").arg(dir))
}

fn time(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let began = Instant::now();
    work().map(|()| began.elapsed().as_secs_f64())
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

/// `Work`, after any `Feed`, leads to `Discard`.
fn start(dir: &Path, feed: Option<String>, work: &str, ways: &str) -> Result<&'static Node> {
    let mut registry = engine::registry();
    stoplog_file_transfer::register(&mut registry);
    stoplog_s3::register(&mut registry);
    let mut flow = format!(
        "flowContents:
  processors:
    - {{name: Work, {work}, autoTerminatedRelationships: [{ways}]}}
    - {{name: Discard, type: Discard, autoTerminatedRelationships: [success]}}
"
    );
    flow.extend(feed.as_ref().map(|feed| format!("    - {{name: Feed, {feed}}}\n")));
    flow += "  connections:\n    - {source: Work, destination: Discard, selectedRelationships: [success]}\n";
    if feed.is_some() {
        flow += "    - {source: Feed, destination: Work, selectedRelationships: [success]}\n";
    }
    let node = engine::start_with(registry, Settings::new(dir.join("data")), &flow)?;
    Ok(node)
}

fn wait(node: &Node, is_done: impl Fn() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_done()? {
        let problem = processor(node, "Work")?.problem;
        ensure!(began.elapsed() < Duration::from_mins(5), "it does not end: {problem:?}");
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// The seconds in which a processor sends what is queued for it.
fn send(dir: &Path, load: Load, work: &str, ways: &str) -> Result<f64> {
    let input = dir.join("input");
    fs::create_dir(&input)?;
    let feed = format!(
        "type: GetFile, properties: {{Input Directory: {input:?}, Batch Size: 1000, Polling Interval: 0 sec}}"
    );
    let node = start(dir, Some(feed), work, ways)?;
    let work = processor(node, "Work")?.identifier;
    node.edit([Edit::Stop(work.clone())])?;
    make_files(dir, load)?;
    fs::rename(dir.join("files"), input.join("files"))?;
    wait(node, || Ok(fs::read_dir(input.join("files"))?.next().is_none()))?;
    sync(dir)?;
    time(|| {
        node.edit([Edit::Start(work)])?;
        wait(node, || Ok(processor(node, "Discard")?.taken == load.0))
    })
}

/// Serves the user who runs the benchmark, who logs in with the server's own key.
fn start_sshd(dir: &Path) -> Result<(Server, u16)> {
    let (port, shown) = (Server::free_port(), dir.display());
    run(Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-f"])
        .arg(dir.join("key")))?;
    let key = fs::read_to_string(dir.join("key.pub"))?;
    fs::write(dir.join("known_hosts"), format!("[127.0.0.1]:{port} {key}"))?;
    let settings = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {shown}/key\nAuthorizedKeysFile {shown}/key.pub\n\
         PasswordAuthentication no\nKbdInteractiveAuthentication no\nStrictModes no\nUsePAM no\n\
         PidFile none\nSubsystem sftp internal-sftp -d {shown}\n"
    );
    fs::write(dir.join("sshd_config"), settings)?;
    fs::create_dir(dir.join("out"))?;
    // Only a server that runs as root needs it, and only root can make it.
    let _ = fs::create_dir("/run/sshd");
    let mut sshd = Command::new("/usr/sbin/sshd");
    Ok((Server::start(sshd.args(["-D", "-f"]).arg(dir.join("sshd_config")), port)?, port))
}

fn sftp_processor(dir: &Path, port: u16, name: &str, path: &str) -> Result<String> {
    let user = String::from_utf8(Command::new("id").arg("-un").output()?.stdout)?;
    let (user, key, hosts) = (user.trim(), dir.join("key"), dir.join("known_hosts"));
    Ok(format!(
        "type: {name}, properties: {{Hostname: 127.0.0.1, Port: {port}, Username: {user}, \
         Private Key Path: {key:?}, Host Key File: {hosts:?}, Remote Path: {path}}}"
    ))
}

fn with_sftp(dir: &Path, load: Load, commands: &str) -> Result<f64> {
    let (_server, port) = start_sshd(dir)?;
    make_files(dir, load)?;
    fs::write(dir.join("commands"), commands)?;
    let mut sftp = Command::new("sftp");
    sftp.args([
        "-q",
        "-F",
        "none",
        "-b",
        "commands",
        "-i",
        "key",
        "-o",
        "UserKnownHostsFile=known_hosts",
    ]);
    sftp.args(["-P", &port.to_string(), "127.0.0.1"]).current_dir(dir);
    time(|| run(&mut sftp))
}

fn get_sftp(dir: &Path, load: Load) -> Result<f64> {
    let (_server, port) = start_sshd(dir)?;
    make_files(dir, load)?;
    let node = start(dir, None, &sftp_processor(dir, port, "GetSFTP", "files")?, "")?;
    time(|| {
        wait(node, || Ok(processor(node, "Discard")?.taken == load.0))?;
        wait(node, || Ok(fs::read_dir(dir.join("files"))?.next().is_none()))
    })
}

/// Like GetSFTP, it deletes only what is safely stored.
fn get_with_sftp(dir: &Path, load: Load) -> Result<f64> {
    with_sftp(dir, load, "get -R files out\n!sync --file-system out\nrm files/*\n")
}

fn put_sftp(dir: &Path, load: Load) -> Result<f64> {
    let (_server, port) = start_sshd(dir)?;
    send(dir, load, &sftp_processor(dir, port, "PutSFTP", "out")?, "failure, reject")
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

    fn processor(&self, name: &str, more: &str) -> String {
        format!(
            "type: {name}, properties: {{Bucket: things, Region: us-east-1, Access Key ID: {KEY}, \
             Secret Access Key: {KEY}, Endpoint Override URL: '{}'{more}}}",
            self.endpoint
        )
    }
}

fn fetch_s3(dir: &Path, load: Load) -> Result<f64> {
    let minio = Minio::start(dir)?;
    make_files(dir, load).and_then(|()| minio.upload(dir))?;
    let (list, fetch) = (minio.processor("ListS3", ""), minio.processor("FetchS3Object", ""));
    let node = start(dir, Some(list + ", schedulingPeriod: 1 min"), &fetch, "failure")?;
    time(|| wait(node, || Ok(processor(node, "Discard")?.taken == load.0)))
}

fn fetch_with_rclone(dir: &Path, load: Load) -> Result<f64> {
    let minio = Minio::start(dir)?;
    make_files(dir, load).and_then(|()| minio.upload(dir))?;
    time(|| minio.rclone(dir, &["copy", ":s3:things", "out"]).and_then(|()| sync(dir)))
}

/// With the sizes that the manual suggests.
fn put_s3(dir: &Path, load: Load) -> Result<f64> {
    let minio = Minio::start(dir)?;
    let parts = ", Multipart Threshold: 64 MB, Multipart Part Size: 16 MB";
    send(dir, load, &minio.processor("PutS3Object", parts), "failure")
}

fn put_with_rclone(dir: &Path, load: Load) -> Result<f64> {
    let minio = Minio::start(dir)?;
    make_files(dir, load)?;
    time(|| minio.upload(dir))
}
