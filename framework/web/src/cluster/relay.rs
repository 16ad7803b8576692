//! Having any node of the cluster, this one included, answer a request for itself alone.
//!
//! A request and a reply each travel as a line of JSON and then their body.

use std::io::{self, BufRead, BufReader, Read, Write};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use http_body_util::BodyExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stoplog_framework::cluster::{ApiHandler, Member, Membership};
use tokio::runtime::Handle;
use tower_service::Service;

use crate::error::ApiResult;
use crate::{ApiError, Role};

/// No page or result of a node is as large.
const LARGEST_JSON: u64 = 128 << 20;

/// A request that has passed the login and the access rules of the node that it came to.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Errand {
    pub(super) method: String,
    /// With its query.
    pub(super) uri: String,
    pub(super) is_operator: bool,
    #[serde(skip)]
    pub(super) body: Bytes,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) status: u16,
    pub(super) headers: Vec<(String, String)>,
}

pub(super) struct Reply {
    pub(super) head: Head,
    pub(super) body: Box<dyn Read + Send>,
}

impl Reply {
    /// Itself, or the refusal that it is.
    pub(super) fn success(self) -> ApiResult<Self> {
        let status = StatusCode::from_u16(self.head.status).map_err(ApiError::internal)?;
        if status.is_success() {
            return Ok(self);
        }
        let mut message = String::new();
        self.body.take(1 << 20).read_to_string(&mut message).map_err(ApiError::unavailable)?;
        Err(ApiError::new(status, message))
    }

    pub(super) fn json(self) -> ApiResult<Value> {
        let body = BufReader::new(self.success()?.body.take(LARGEST_JSON));
        serde_json::from_reader(body).map_err(ApiError::unavailable)
    }
}

pub(super) struct Relay {
    pub(super) membership: Membership,
    /// The routes, with answers for this node alone.
    pub(super) alone: Router,
    pub(super) runtime: Handle,
}

/// A reply of this node, for a thread that may block.
struct OwnBody(Body, Bytes, Handle);

impl Read for OwnBody {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(body, chunk, runtime) = self;
        while chunk.is_empty() {
            let Some(frame) = runtime.block_on(body.frame()) else { return Ok(0) };
            *chunk = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        (&*chunk.split_to(buffer.len().min(chunk.len()))).read(buffer)
    }
}

impl Relay {
    fn ask_self(&self, errand: &Errand) -> io::Result<Reply> {
        let role = if errand.is_operator { Role::Operator } else { Role::ReadOnly };
        let request = Request::builder().method(&*errand.method).uri(&errand.uri).extension(role);
        let request = request.body(Body::from(errand.body.clone())).map_err(io::Error::other)?;
        let mut routes = self.alone.clone();
        let Ok::<Response, _>(reply) = self.runtime.block_on(async { routes.call(request).await });
        let (parts, body) = reply.into_parts();
        let headers = parts.headers.iter();
        let headers =
            headers.filter_map(|(name, it)| Some((name.to_string(), it.to_str().ok()?.into())));
        let head = Head { status: parts.status.as_u16(), headers: headers.collect() };
        Ok(Reply { head, body: Box::new(OwnBody(body, Bytes::new(), self.runtime.clone())) })
    }

    fn ask_other(&self, member: &Member, errand: &Errand) -> io::Result<Reply> {
        let request = [&serde_json::to_vec(errand)?[..], b"\n", &errand.body].concat();
        let (mut body, mut line) =
            (BufReader::new(self.membership.call_api(member, &request)?), Vec::new());
        body.read_until(b'\n', &mut line)?;
        Ok(Reply { head: serde_json::from_slice(&line)?, body: Box::new(body) })
    }

    pub(super) fn ask(&self, member: &Member, errand: &Errand) -> ApiResult<Reply> {
        let is_self = member.id == self.membership.id();
        let reply = if is_self { self.ask_self(errand) } else { self.ask_other(member, errand) };
        reply.map_err(|cause| member.unreachable(&cause).into())
    }

    /// This node and the other live ones, this one first.
    pub(super) fn members(&self) -> Vec<Member> {
        let (roster, id) = (self.membership.roster(), self.membership.id());
        let own = roster.member(id).cloned();
        let own = own.unwrap_or_else(|| Member { id: id.to_owned(), ..Member::default() });
        let others = roster.members.iter().filter(|member| member.is_live && member.id != id);
        std::iter::once(own).chain(others.cloned()).collect()
    }

    /// Asks each node its own errand, all at once.
    pub(super) fn ask_each(
        &self,
        errands: Vec<(Member, Errand)>,
    ) -> Vec<(Member, ApiResult<Value>)> {
        let ask = |(member, errand): &(Member, Errand)| self.ask(member, errand)?.json();
        let answers = stoplog_framework::cluster::all_at_once(&errands, ask);
        let answers = answers.into_iter().map(|it| it.map_err(ApiError::unavailable)?);
        errands.into_iter().map(|(member, _)| member).zip(answers).collect()
    }

    pub(super) fn ask_all(&self, errand: &Errand) -> Vec<(Member, ApiResult<Value>)> {
        self.ask_each(self.members().into_iter().map(|member| (member, errand.clone())).collect())
    }
}

impl ApiHandler for Relay {
    fn answer(&self, mut request: &[u8], out: &mut dyn Write) -> io::Result<()> {
        let mut line = Vec::new();
        request.read_until(b'\n', &mut line)?;
        let errand =
            Errand { body: Bytes::copy_from_slice(request), ..serde_json::from_slice(&line)? };
        let Reply { head, mut body } = self.ask_self(&errand)?;
        writeln!(out, "{}", serde_json::to_string(&head)?)?;
        out.flush()?;
        io::copy(&mut body, out).map(drop)
    }
}
