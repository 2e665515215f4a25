//! Reads request bodies within limits on their size, their time and the bytes in flight.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// A review holds two objects of up to 3 MiB each.
const MAX_BODY: usize = 8 << 20;
/// Up to here a body is ordinary, and never waits behind large ones.
const ORDINARY_BODY: usize = 128 << 10;
const ORDINARY_IN_FLIGHT: usize = 32 << 20;
const LARGE_IN_FLIGHT: usize = 32 << 20;
const MAX_WAITING: usize = 128;
const BODY_TIME: Duration = Duration::from_secs(10);

pub type Rejection = (StatusCode, &'static str);

const TOO_LARGE: Rejection = (StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than the limit of 8 MiB\n");
const TOO_SLOW: Rejection = (StatusCode::REQUEST_TIMEOUT, "the body didn't arrive within 10 s\n");
const BUSY: Rejection = (StatusCode::SERVICE_UNAVAILABLE, "too many bytes in flight; try again\n");
const BROKEN: Rejection = (StatusCode::BAD_REQUEST, "the body ended early\n");

/// One permit is one byte, except in `waiting`.
pub struct BodyReader {
    ordinary: Semaphore,
    large: Semaphore,
    waiting: Semaphore,
}

impl Default for BodyReader {
    fn default() -> Self {
        Self {
            ordinary: Semaphore::new(ORDINARY_IN_FLIGHT),
            large: Semaphore::new(LARGE_IN_FLIGHT),
            waiting: Semaphore::new(MAX_WAITING),
        }
    }
}

/// Counts as in flight until it is dropped.
pub struct Received<'r> {
    pub bytes: Vec<u8>,
    _permit: SemaphorePermit<'r>,
}

impl BodyReader {
    pub async fn read(&self, mut body: Body) -> Result<Received<'_>, Rejection> {
        let result = timeout(BODY_TIME, self.collect(&mut body)).await.unwrap_or(Err(TOO_SLOW));
        if matches!(result, Err(TOO_LARGE | BUSY)) {
            // A client that is still sending would see a reset instead of the answer.
            tokio::spawn(timeout(BODY_TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
        result
    }

    async fn collect(&self, body: &mut Body) -> Result<Received<'_>, Rejection> {
        let declared = body.size_hint().exact().map(|size| size as usize);
        if declared.is_some_and(|size| size > MAX_BODY) {
            return Err(TOO_LARGE);
        }
        let mut bytes = Vec::new();
        let mut permit = self.ordinary.try_acquire_many(0).map_err(|_| BUSY)?;
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|_| BROKEN)?.into_data() else { continue };
            let length = bytes.len() + data.len();
            if length > MAX_BODY {
                return Err(TOO_LARGE);
            } else if length <= ORDINARY_BODY {
                // Only what has arrived counts, so declaring a size and stalling holds nothing.
                permit.merge(self.ordinary.try_acquire_many(data.len() as u32).map_err(|_| BUSY)?);
            } else if bytes.len() <= ORDINARY_BODY {
                // All at once, or half-read bodies could block each other for good.
                let size = declared.unwrap_or(MAX_BODY);
                let _place = self.waiting.try_acquire().map_err(|_| BUSY)?;
                permit = self.large.acquire_many(size as u32).await.map_err(|_| BUSY)?;
                bytes.reserve_exact(size.saturating_sub(bytes.len()));
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Received { bytes, _permit: permit })
    }
}
