//! `POST /mutate` and `POST /validate`.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, HeaderValue};
use axum::response::IntoResponse;
use axum::routing::post;
use futures_util::FutureExt;
use tokio::time::timeout_at;

use super::connections::Received;
use super::review::{self, Hook};
use super::{Server, policy};
use crate::admission::{PROBE_ANSWER, Refusal, Response, Review, Subject};
use crate::text::printable;

const DEFAULT_TIMEOUT_SECONDS: u32 = 10;

pub fn router(server: Arc<Server>) -> Router {
    Router::new()
        .route("/mutate", post(|State(server), request| admit(server, Hook::Mutate, request)))
        .route("/validate", post(|State(server), request| admit(server, Hook::Validate, request)))
        .with_state(server)
}

/// How long to wait for the Kubernetes API: well within the `?timeout=10s` that the caller sends.
fn patience(query: Option<&str>) -> Duration {
    let seconds = query.and_then(|query| query.strip_circumfix("timeout=", 's')?.parse().ok());
    Duration::from_millis(750) * seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).min(DEFAULT_TIMEOUT_SECONDS)
}

async fn admit(server: Arc<Server>, hook: Hook, mut request: Request) -> axum::response::Response {
    let Some(Received { started, body }) = request.extensions_mut().remove() else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    let deadline = started + patience(request.uri().query());
    let reject = |status: StatusCode, message: String| {
        server.metrics.count_rejection(status);
        (status, message).into_response()
    };
    let body = match body {
        Ok(body) => body,
        Err((status, message)) => return reject(status, message.into()),
    };
    let mut review = match Review::parse(&body) {
        Ok(review) => review,
        Err(error) => return reject(StatusCode::BAD_REQUEST, format!("{}\n", printable(&error.to_string()))),
    };
    let judged = |mut response: Response| {
        if response.is_answer {
            return response;
        }
        // Observing never fails a write, not even one that portkeeper can't read.
        if let Some(refusal) = response.status.take_if(|_| server.policy.load().only_observes(None)) {
            response.warnings.push(refusal.message);
        }
        server.metrics.count_review(hook, &response, started.elapsed());
        response
    };
    let response = match std::mem::replace(&mut review.subject, Subject::Other) {
        Subject::Service(request) => {
            judged(survive(review::answer(&server, hook, &review.uid, &request, deadline)).await)
        }
        Subject::Other => judged(Response::default()),
        Subject::Unreadable(error) => {
            tracing::info!(hook = hook.name(), uid = &*review.uid, field = error.path, "denied an unreadable Service");
            judged(Refusal::forbidden(printable(&format!("can't read the Service: {error}")).into_owned()).into())
        }
        Subject::ConfigMap(write) => {
            timeout_at(deadline, Box::pin(policy::review(&server, *write))).await.unwrap_or_default()
        }
        Subject::Probe => Refusal::forbidden(PROBE_ANSWER.into()).into(),
    };
    match response.encode(&review) {
        Ok(json) => ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], json).into_response(),
        Err(error) => reject(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

/// A panic fails this one review, with an answer that the API server can match to it.
async fn survive(answer: impl Future<Output = Response>) -> Response {
    AssertUnwindSafe(answer).catch_unwind().await.unwrap_or_else(|_| Refusal::internal().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_an_answer() {
        let response = survive(async { panic!("on purpose") }).await;
        assert_eq!(response.status.map(|refusal| refusal.code), Some(500));
    }

    #[test]
    fn patience_follows_the_callers_timeout() {
        assert_eq!(patience(Some("timeout=2s")), Duration::from_millis(1500));
        assert_eq!(patience(Some("timeout=30s")), Duration::from_millis(7500));
        assert_eq!(patience(Some("timeout=soon")), Duration::from_millis(7500));
    }
}
