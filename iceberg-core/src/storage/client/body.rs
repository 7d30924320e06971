//! A reply's body that fails when it stalls.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use object_store::client::{HttpError, HttpErrorKind, HttpResponseBody};
use tokio::time::Sleep;

pub(super) fn with_stall_timeout(body: HttpResponseBody, timeout: Duration) -> HttpResponseBody {
    HttpResponseBody::new(Watched { body, timeout, waiting: None })
}

pub(super) fn stalled(timeout: Duration) -> HttpError {
    let cause = std::io::Error::other(format!("no answer within {timeout:?}"));
    HttpError::new(HttpErrorKind::Timeout, cause)
}

struct Watched {
    body: HttpResponseBody,
    timeout: Duration,
    /// Runs only while the reader waits, since a slow reader is not the server's fault.
    waiting: Option<Pin<Box<Sleep>>>,
}

impl Body for Watched {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.waiting = None;
            return Poll::Ready(frame);
        }
        let timeout = self.timeout;
        let waiting = self.waiting.get_or_insert_with(|| Box::pin(tokio::time::sleep(timeout)));
        ready!(waiting.as_mut().poll(context));
        Poll::Ready(Some(Err(stalled(timeout))))
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
