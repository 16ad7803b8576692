//! A ZooKeeper server on loopback, as a child process. The benchmarks use this file too.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// Where Debian's package `zookeeper` has it. `ZOOKEEPER_CLASSPATH` names another.
const CLASSPATH: &str = "/usr/share/java/zookeeper.jar";
const PATIENCE: Duration = Duration::from_secs(120);

/// It is killed when this is dropped.
pub struct ZooKeeper {
    directory: PathBuf,
    port: u16,
    child: Option<Child>,
}

impl ZooKeeper {
    /// Starts one with its data in `directory`, and waits until it serves.
    pub fn start(directory: &Path) -> Result<Self> {
        // Below the ports that the system hands out, so that it is still free for a restart.
        let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..32_000)).take(100);
        let port = ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
        let (directory, port) = (std::path::absolute(directory)?, port.context("no port is free")?);
        std::fs::create_dir_all(&directory)?;
        let settings = format!(
            "dataDir={}\nclientPortAddress=127.0.0.1\nclientPort={port}\ntickTime=500\n\
             maxSessionTimeout=60000\npreAllocSize=1024\nadmin.enableServer=false\n",
            directory.display()
        );
        std::fs::write(directory.join("zoo.cfg"), settings)?;
        let mut server = Self { directory, port, child: None };
        server.restart().map(|()| server)
    }

    /// The value for `nifi.zookeeper.connect.string`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }

    /// Kills it if it runs, and starts it with the data that it had.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        let classpath = std::env::var_os("ZOOKEEPER_CLASSPATH").unwrap_or_else(|| CLASSPATH.into());
        let log = self.directory.join("log");
        let mut command = Command::new("java");
        command
            .args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp"])
            .arg(classpath);
        command.args([
            "-Dzookeeper.jmx.log4j.disable=true",
            "org.apache.zookeeper.server.ZooKeeperServerMain",
        ]);
        command.arg(self.directory.join("zoo.cfg")).stdin(Stdio::null()).stdout(Stdio::null());
        let advice = "install Debian's zookeeper, or Java and set ZOOKEEPER_CLASSPATH";
        self.child = Some(command.stderr(std::fs::File::create(&log)?).spawn().context(advice)?);
        let began = Instant::now();
        while !self.serves().unwrap_or(false) {
            if self.child.as_mut().is_some_and(|child| !matches!(child.try_wait(), Ok(None))) {
                bail!("ZooKeeper has ended; {advice}\n{}", std::fs::read_to_string(&log)?);
            }
            ensure!(began.elapsed() < PATIENCE, "ZooKeeper does not start");
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn serves(&self) -> Result<bool> {
        let (mut stream, mut answer) = (TcpStream::connect(self.address())?, String::new());
        stream.set_read_timeout(Some(Duration::from_secs(1)))?;
        stream.write_all(b"srvr")?;
        stream.read_to_string(&mut answer)?;
        Ok(answer.contains("Mode: standalone"))
    }
}

impl Drop for ZooKeeper {
    fn drop(&mut self) {
        self.kill();
    }
}
