//! The links between nodes. Each carries one connection's turn at a time, so a full or missing
//! connection holds up no other.

mod link;
mod receiver;
mod sender;
mod sockets;

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConnection, StreamOwned};
use stoplog_framework::cluster::{ClusterError, Member, Membership};

use crate::Credential;
use crate::credential::BINDING;
use link::{Link, Message, PROTOCOL, Section, Socket};
use sockets::Sockets;

/// A sender closes a link that it has not used for this long.
const IDLE: Duration = Duration::from_secs(10);
/// For a connection to be accepted, and for the threads to end.
const BRIEF: Duration = Duration::from_secs(5);

/// A node's listener for other nodes, and its senders to them. [`Cluster`](crate::Cluster) has one;
/// with a coordinator of your own, use it alone. Dropping it stops it.
pub struct Transport {
    shared: Arc<Shared>,
    address: SocketAddr,
    /// The ids of the peers that have senders.
    served: Mutex<BTreeSet<String>>,
}

struct Shared {
    membership: Membership,
    credential: Arc<Credential>,
    sockets: Arc<Sockets>,
    timeout: Duration,
}

impl Transport {
    /// Starts to take FlowFiles and calls from the nodes that have the same credential.
    pub fn listen(
        membership: Membership,
        credential: Arc<Credential>,
    ) -> Result<Self, ClusterError> {
        let settings = membership.settings();
        let (host, port) = (settings.cluster_host().to_owned(), settings.load_balance_port);
        let failed = |cause| {
            ClusterError::Refused(format!(
                "cannot listen for other nodes on {host}, port {port} (nifi.cluster.node.address \
                 and nifi.cluster.load.balance.port): {cause}"
            ))
        };
        let listener = TcpListener::bind((&*host, port)).map_err(failed)?;
        let (address, timeout) =
            (listener.local_addr().map_err(failed)?, settings.cluster_timeout.duration());
        let shared = Arc::new(Shared { membership, credential, sockets: Arc::default(), timeout });
        let own = Arc::clone(&shared);
        shared.sockets.spawn("cluster-listen", move || own.accept(&listener)).map_err(failed)?;
        tracing::info!("the node listens for other nodes on {address}");
        Ok(Self { shared, address, served: Mutex::default() })
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.address.port()
    }

    /// Starts to send to the peers that it is not sending to yet.
    pub fn start_senders(&self) {
        let (Shared { membership, sockets, .. }, mut served) = (&*self.shared, self.served.lock());
        for peer in membership.peers().into_iter().filter(|it| served.insert(it.id().to_owned())) {
            for _ in 0..membership.settings().links_per_node {
                let (shared, peer) = (Arc::clone(&self.shared), Arc::clone(&peer));
                if let Err(cause) = sockets.spawn("cluster-send", move || shared.send_to(&peer)) {
                    tracing::error!("cannot start a thread to send to another node: {cause}");
                }
            }
        }
    }

    /// Has another node [answer](Membership::answer) a request.
    pub fn call(
        &self,
        member: &Member,
        request: &[u8],
        patience: Duration,
    ) -> io::Result<Box<dyn Read + Send>> {
        let send = || {
            let mut link = self.shared.connect(member, patience)?;
            link.put_message(&Message::Call)?;
            link.put(request, false)?;
            link.end_section(false)?;
            link.flush().map(|()| link)
        };
        Ok(Box::new(Section::new(send().map_err(explain)?)))
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.shared.sockets.is_stopping.load(SeqCst)
    }

    /// Breaks all links off, which loses nothing, and waits briefly for its threads.
    pub fn stop(&self) {
        let Shared { membership, sockets, .. } = &*self.shared;
        if !sockets.is_stopping.load(SeqCst) {
            sockets.shut_down();
            membership.peers().iter().for_each(|peer| peer.interrupt());
            let _wakes_the_listener = TcpStream::connect_timeout(&self.address, BRIEF);
            sockets.await_threads(BRIEF);
        }
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Puts an error of a link in an operator's words.
fn explain(error: io::Error) -> io::Error {
    use io::ErrorKind::*;
    use rustls::Error::{AlertReceived, InvalidCertificate};
    let tls = error.get_ref().and_then(|inner| inner.downcast_ref());
    let words = match (error.kind(), tls) {
        (_, Some(InvalidCertificate(CertificateError::ApplicationVerificationFailure))) => {
            "it has another stoplog.cluster.secret"
        }
        (_, Some(AlertReceived(_))) => "it does not accept this node's certificate or secret",
        (WouldBlock | TimedOut, _) => "it does not answer in time",
        (UnexpectedEof | ConnectionReset | BrokenPipe, _) => "the link was broken off",
        _ => return error,
    };
    io::Error::new(error.kind(), words)
}

fn prepare(stream: &TcpStream, patience: Duration) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(patience))
}

impl Shared {
    fn connect(&self, member: &Member, patience: Duration) -> io::Result<Link> {
        let mut stream = Err(io::Error::other("its name has no address"));
        for address in (&*member.host, member.port).to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, patience.min(BRIEF)));
        }
        let stream = stream?;
        prepare(&stream, patience)?;
        let registration = self.sockets.add(&stream, false)?;
        let address = ServerName::from(stream.peer_addr()?.ip());
        let name = ServerName::try_from(member.host.clone()).unwrap_or(address);
        let tls = ClientConnection::new(Arc::clone(&self.credential.client), name);
        let (mut tls, mut socket) = (tls.map_err(io::Error::other)?, Socket::new(stream));
        tls.complete_io(&mut socket)?;
        let binding =
            tls.export_keying_material([0; 32], BINDING, None).map_err(io::Error::other)?;
        let mut stream = StreamOwned::new(tls, socket);
        self.credential.exchange_proofs(&mut stream, binding, true)?;
        let mut link = Link::new(stream, registration, self.membership.charge());
        let (from, to) = (self.membership.id().to_owned(), member.id.clone());
        link.put_message(&Message::Hello { protocol: PROTOCOL, from, to })?;
        Ok(link)
    }
}
