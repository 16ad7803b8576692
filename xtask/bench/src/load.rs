//! HTTP load on loopback, from a client so plain that it leaves the cores to the server.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

const CONNECTIONS: usize = 64;

struct Client {
    stream: TcpStream,
    request: Vec<u8>,
    reply: Vec<u8>,
}

impl Client {
    async fn connect(url: &str, body_len: usize) -> Result<Self> {
        let (address, path) =
            url.trim_start_matches("http://").split_once('/').context("no path")?;
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let head = format!(
            "POST /{path} HTTP/1.1\r\nHost: {address}\r\nContent-Length: {body_len}\r\n\r\n"
        );
        let body = crate::data::alphanumerics(&mut fastrand::Rng::new(), body_len);
        Ok(Self { stream, request: (head + &body).into_bytes(), reply: Vec::new() })
    }

    /// Whether the answer was 200, which has no body. After any other the client is spent.
    async fn post(&mut self) -> Result<bool> {
        self.stream.write_all(&self.request).await?;
        self.reply.clear();
        while !self.reply.windows(4).any(|bytes| bytes == b"\r\n\r\n") {
            ensure!(self.stream.read_buf(&mut self.reply).await? > 0, "the server hung up");
        }
        Ok(self.reply.starts_with(b"HTTP/1.1 200"))
    }
}

fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// Thousands of 1 KiB posts a second. Any answer but 200 fails the trial.
pub fn rate(url: &str, warm_up: Duration, measured: Duration) -> Result<f64> {
    runtime()?.block_on(async {
        let (answered, mut clients) = (Arc::new(AtomicU64::new(0)), JoinSet::<Result<()>>::new());
        for _ in 0..CONNECTIONS {
            let (mut client, answered) = (Client::connect(url, 1024).await?, Arc::clone(&answered));
            clients.spawn(async move {
                while client.post().await? {
                    answered.fetch_add(1, Relaxed);
                }
                bail!("a post was refused: {}", String::from_utf8_lossy(&client.reply))
            });
        }
        tokio::time::sleep(warm_up).await;
        let (began, before) = (Instant::now(), answered.load(Relaxed));
        tokio::time::sleep(measured).await;
        if let Some(ended) = clients.try_join_next() {
            ended??;
        }
        Ok((answered.load(Relaxed) - before) as f64 / 1000.0 / began.elapsed().as_secs_f64())
    })
}

/// Posts until it is refused, and then goes on trying a hundred times a second.
pub fn fill_and_keep_trying(url: &str) -> Result<()> {
    let (runtime, url) = (runtime()?, url.to_owned());
    let post_until_refused = async move || -> Result<()> {
        let mut client = Client::connect(&url, 128 * 1024).await?;
        while client.post().await? {}
        Ok(())
    };
    runtime.block_on(post_until_refused())?;
    std::thread::spawn(move || {
        loop {
            let _ = runtime.block_on(post_until_refused());
            std::thread::sleep(Duration::from_millis(10));
        }
    });
    Ok(())
}

/// Starts an axum server that reads each body and discards it, and returns its URL.
pub fn bare_server() -> Result<String> {
    let runtime = Box::leak(Box::new(Runtime::new()?));
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let url = format!("http://{}/", listener.local_addr()?);
    let router =
        axum::Router::new().route("/", axum::routing::post(async |_: axum::body::Bytes| ()));
    runtime.spawn(axum::serve(listener, router).into_future());
    Ok(url)
}
