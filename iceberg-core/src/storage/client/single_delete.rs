//! Deleting one file with a request of its own.
//!
//! object_store deletes only in batches, which a signature for one table or folder may not cover. So it is asked
//! for the file's size, and the method is changed on the way. That works where signing comes later or ignores the method.

use async_trait::async_trait;
use bytes::Bytes;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore};
use reqwest::Method;
use reqwest::header::{CONTENT_LENGTH, ETAG, HeaderValue, LAST_MODIFIED};

#[derive(Clone)]
struct Delete;

pub(in crate::storage) async fn delete_one(
    store: &dyn ObjectStore,
    key: Path,
) -> object_store::Result<Path> {
    let mut options = GetOptions { head: true, ..GetOptions::default() };
    options.extensions.insert(Delete);
    store.get_opts(&key, options).await.map(|_| key)
}

#[derive(Debug)]
pub(super) struct SingleDelete(pub(super) HttpClient);

#[async_trait]
impl HttpService for SingleDelete {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.extensions().get::<Delete>().is_none() {
            return self.0.execute(request).await;
        }
        *request.method_mut() = Method::DELETE;
        let response = self.0.execute(request).await?;
        if !response.status().is_success() {
            return Ok(response);
        }
        let mut described = HttpResponse::new(Bytes::new().into());
        for (name, value) in
            [(CONTENT_LENGTH, "0"), (ETAG, "0"), (LAST_MODIFIED, "Thu, 01 Jan 1970 00:00:00 GMT")]
        {
            described.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        Ok(described)
    }
}
