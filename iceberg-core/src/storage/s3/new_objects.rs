//! The access list, storage class and tags that new files get.

use itertools::Itertools;
use object_store::client::HttpRequest;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderValue};

use crate::spec::Properties;
use crate::storage::Settings;

const CANNED_ACLS: [&str; 7] = [
    "private",
    "public-read",
    "public-read-write",
    "authenticated-read",
    "aws-exec-read",
    "bucket-owner-read",
    "bucket-owner-full-control",
];

pub(super) struct NewObjects(HeaderMap);

impl NewObjects {
    pub(super) fn of(properties: &Properties) -> Result<Self, String> {
        let acl = properties.text(&["s3.acl"]);
        if let Some(other) = acl.filter(|acl| !CANNED_ACLS.contains(acl)) {
            return Err(format!("s3.acl must be one of {}, not '{other}'", CANNED_ACLS.join(", ")));
        }
        let tag = |(key, value): (&'_ String, &'_ String)| {
            let name = utf8_percent_encode(key.strip_prefix("s3.write.tags.")?, NON_ALPHANUMERIC);
            Some(format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)))
        };
        let tags = properties.iter().filter_map(tag).join("&");
        let mut headers = HeaderMap::new();
        for (name, value) in [
            ("x-amz-acl", acl),
            ("x-amz-storage-class", properties.text(&["s3.write.storage-class"])),
            ("x-amz-tagging", Some(tags.as_str()).filter(|tags| !tags.is_empty())),
        ] {
            if let Some(value) = value {
                let value = HeaderValue::from_str(value)
                    .map_err(|_| format!("'{value}' cannot be sent as {name}"))?;
                headers.insert(name, value);
            }
        }
        Ok(Self(headers))
    }

    /// Adds the headers if the request starts a file, and tells whether there were any. S3 refuses them elsewhere.
    pub(super) fn describe(&self, request: &mut HttpRequest) -> bool {
        let query = request.uri().query().unwrap_or_default();
        let starts_file = match *request.method() {
            Method::PUT => query.is_empty(),
            Method::POST => query.trim_end_matches('=') == "uploads",
            _ => false,
        };
        if starts_file {
            request.headers_mut().extend(self.0.clone());
        }
        starts_file && !self.0.is_empty()
    }
}
