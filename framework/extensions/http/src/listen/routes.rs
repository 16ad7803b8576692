//! What each request is answered, and the way that its body takes.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::EXPECT;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::sync::oneshot;

use super::body::{BodyReader, PacedBody};
use super::committer::{Counter, Submission};
use super::envelope::Envelope;
use super::intake::{Intake, Receipt};
use super::refusal::Refusal;
use super::upload;
use super::wire::Peer;

/// How long a refusal waits for the rest of a small body, which saves the connection.
const DISCARD_TIME: Duration = Duration::from_millis(50);

/// What a sending NiFi asks for with HEAD.
const CAPABILITIES: [(&str, &str); 3] = [
    ("accept", "application/flowfile-v3,*/*;q=0.8"),
    ("accept-encoding", "gzip"),
    ("x-nifi-transfer-protocol-version", "3"),
];

pub(super) struct Routes {
    pub(super) intake: Arc<Intake>,
    pub(super) committer: Counter,
}

type Shared = State<Arc<Routes>>;

impl Routes {
    pub(super) fn router(self: &Arc<Self>, takes_posts: bool) -> Router {
        let settings = &self.intake.settings;
        // Without the checks, a segment may begin with `:` or `*` and means just that.
        let mut router =
            Router::new().without_v07_checks().route(&settings.health_path(), get("OK"));
        if takes_posts {
            router = router.route(&settings.path, post(receive).head(async || CAPABILITIES));
        }
        router
            .fallback(async |State(routes): Shared, request| {
                routes.misdirected(StatusCode::NOT_FOUND, request).await
            })
            .method_not_allowed_fallback(async |State(routes): Shared, request| {
                routes.misdirected(StatusCode::METHOD_NOT_ALLOWED, request).await
            })
            .with_state(self.clone())
    }

    async fn misdirected(&self, status: StatusCode, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let message = "data is taken by POST, at the listener's Base Path on its Listening Port";
        let body = PacedBody::new(&self.intake, body);
        self.refuse_unread(Refusal::new(status, message), &head, body).await
    }

    async fn refuse_unread(&self, refusal: Refusal, head: &Parts, mut body: PacedBody) -> Response {
        // Reading would tell a sender that asked first to go ahead.
        if body.is_known_small() && !head.headers.contains_key(EXPECT) {
            let _ = tokio::time::timeout(DISCARD_TIME, body.gather(&self.intake, |_| Ok(()))).await;
        }
        refusal.answer(&self.intake, body.has_ended)
    }

    /// Everything that can be decided before the body. What is permanent is said first.
    fn admit(&self, head: &mut Parts, body: &PacedBody) -> Result<Envelope, Refusal> {
        let peer = head.extensions.remove::<Arc<Peer>>().ok_or_else(Refusal::stopping)?;
        let envelope = Envelope::read(&self.intake, peer, &head.headers)?;
        if let Some(length) = body.announced().filter(|_| is_plain(&envelope)) {
            envelope.judge(&self.intake, length)?;
        }
        self.intake
            .context
            .back_pressure()
            .map_or(Ok(envelope), |why| Err(Refusal::unavailable(why)))
    }

    /// A plain body of unknown length usually turns out small. Others are gathered only if they
    /// are known to be, since what they hold can be judged only as they are streamed.
    async fn gather(&self, envelope: &Envelope, body: &mut PacedBody) -> Result<(), Refusal> {
        let (intake, is_plain) = (&*self.intake, is_plain(envelope));
        if !body.is_known_small() && (!is_plain || body.announced().is_some()) {
            return Ok(());
        }
        let judge = |size| if is_plain { Ok(envelope.judge(intake, size)?) } else { Ok(()) };
        body.gather(intake, judge).await
    }

    async fn submit(&self, envelope: Envelope, body: PacedBody) -> Result<Receipt, Refusal> {
        let intake = self.intake.clone();
        let lane = match (body.has_ended, envelope.is_package || envelope.boundary.is_some()) {
            (true, _) if is_plain(&envelope) => {
                let (reply, receipt) = oneshot::channel();
                let submission = Submission { envelope, content: body.arrived, reply };
                return self.committer.submit(submission).await.map(|()| receipt);
            }
            (true, _) => &intake.unpackers,
            (false, true) => &intake.packages,
            (false, false) => &intake.uploads,
        };
        let place = intake.enter(lane).await?;
        let stored = tokio::task::spawn_blocking(move || {
            let _place = place;
            upload::store(&envelope, BodyReader { body, intake })
        });
        stored.await.map_err(|cause| Refusal::not_stored(&cause))?
    }
}

fn is_plain(envelope: &Envelope) -> bool {
    !envelope.is_gzip && !envelope.is_package && envelope.boundary.is_none()
}

async fn receive(State(routes): Shared, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let mut body = PacedBody::new(&routes.intake, body);
    let envelope = match routes.admit(&mut head, &body) {
        Ok(envelope) => envelope,
        Err(refusal) => return routes.refuse_unread(refusal, &head, body).await,
    };
    drop(head);
    let gathered = routes.gather(&envelope, &mut body).await;
    let is_body_read = body.has_ended;
    let durable = async {
        gathered?;
        let receipt = routes.submit(envelope, body).await?;
        receipt.await.map_err(|cause| Refusal::not_stored(&cause))?
    };
    match durable.await {
        Ok(()) => routes.intake.settings.return_code.into_response(),
        Err(refusal) => refusal.answer(&routes.intake, is_body_read),
    }
}
