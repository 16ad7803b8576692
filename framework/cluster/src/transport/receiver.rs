//! Taking FlowFiles and calls from other nodes.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use rustls::{ServerConnection, StreamOwned};
use stoplog_api::Attributes;
use stoplog_api::codec::{DecodeError, Decoder};
use stoplog_framework::cluster::{Arrival, Delivery};

use super::link::{Link, Message, PROTOCOL, Section, Socket, malformed};
use super::sockets::Registration;
use super::{IDLE, Shared, explain, prepare};
use crate::credential::BINDING;

/// After a failure to accept, such as for lack of descriptors.
const PAUSE: Duration = Duration::from_millis(100);

impl Shared {
    pub(super) fn accept(self: &Arc<Self>, listener: &TcpListener) {
        while !self.sockets.is_stopping.load(SeqCst) {
            let accepted = listener.accept().and_then(|(stream, address)| {
                let (shared, registration) = (Arc::clone(self), self.sockets.add(&stream, true)?);
                self.sockets.spawn("cluster-receive", move || {
                    // The other end knows the cause too, and it is the one that has to wait.
                    if let Err(error) = shared.serve(stream, registration) {
                        tracing::debug!("the link from {address} has ended: {}", explain(error));
                    }
                })
            });
            if accepted.is_err() && !self.sockets.is_stopping.load(SeqCst) {
                std::thread::sleep(PAUSE);
            }
        }
    }

    fn serve(&self, stream: TcpStream, registration: Registration) -> io::Result<()> {
        prepare(&stream, self.timeout + IDLE)?;
        let tls = ServerConnection::new(Arc::clone(&self.credential.server));
        let (mut tls, mut socket) = (tls.map_err(io::Error::other)?, Socket::new(stream));
        tls.complete_io(&mut socket)?;
        let binding =
            tls.export_keying_material([0; 32], BINDING, None).map_err(io::Error::other)?;
        let mut stream = StreamOwned::new(tls, socket);
        self.credential.exchange_proofs(&mut stream, binding, false)?;
        registration.note_credential();
        let mut link = Link::new(stream, registration, self.membership.charge());
        let result = self.converse(&mut link);
        if let Err(error) = &result {
            link.break_off(&error.to_string());
            let _ = link.flush();
        }
        result
    }

    fn converse(&self, link: &mut Link) -> io::Result<()> {
        let Message::Hello { protocol, from, to } = link.read_message()? else {
            return Err(malformed("no greeting"));
        };
        if protocol != PROTOCOL {
            return Err(io::Error::other(format!("it speaks protocol {PROTOCOL}, not {protocol}")));
        } else if to != self.membership.id() {
            // This node knows nothing of what the one that is meant has committed.
            return Err(io::Error::other("a node with another data directory is at its address"));
        }
        let mut delivery = None;
        loop {
            let grant = match (link.read_message()?, &mut delivery) {
                (Message::Offer(offer), turn) => {
                    turn.insert(self.membership.accept(&from, offer)).grant(None)
                }
                (Message::Batch { previous, last, heading }, Some(delivery)) => {
                    let refusal = receive(link, delivery, (previous, last), heading)?;
                    delivery.grant(refusal)
                }
                (Message::Call, _) => return self.answer(link),
                _ => return Err(malformed("a message out of turn")),
            };
            link.put_message(&Message::Grant(grant.map_err(io::Error::other)?))?;
            link.flush()?;
        }
    }

    fn answer(&self, link: &mut Link) -> io::Result<()> {
        let most = self.membership.settings().max_request_size.bytes() + (2 << 20);
        let request = Section::new(&mut *link).read_whole(most)?;
        self.membership.answer(&request, &mut Answer(link))?;
        link.end_section(false)?;
        link.flush()
    }
}

/// Reads a batch to its end whatever becomes of it, and returns why it was refused if it was.
fn receive(
    link: &mut Link,
    delivery: &mut Delivery,
    marks: (u64, u64),
    len: usize,
) -> io::Result<Option<String>> {
    if let Err(refusal) = delivery.expect(len) {
        Section::new(&mut *link).finish()?;
        return Section::new(link).finish().map(|()| Some(refusal));
    }
    let (mut heading, mut section) = (vec![0; len], Section::new(&mut *link));
    section.read_exact(&mut heading)?;
    section.finish()?;
    let arrivals = decode(&heading).map_err(malformed)?;
    drop(heading);
    let mut contents = Section::new(link);
    let refusal = delivery.receive(marks, arrivals, &mut contents).err();
    contents.finish().map(|()| refusal)
}

fn decode(heading: &[u8]) -> Result<Vec<Arrival>, DecodeError> {
    let (input, mut arrivals) = (&mut Decoder::new(heading), Vec::new());
    while !input.is_empty() {
        arrivals.push(Arrival {
            entry_date: input.varint()?,
            lineage_start_date: input.varint()?,
            lineage_start_index: input.varint()?,
            size: input.varint()?,
            attributes: Attributes::decode(input)?,
        });
    }
    Ok(arrivals)
}

struct Answer<'a>(&'a mut Link);

impl Write for Answer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.put(bytes, false).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.close_block(false).and_then(|()| self.0.flush())
    }
}
