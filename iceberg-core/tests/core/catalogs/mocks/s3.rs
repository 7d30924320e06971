//! S3 in memory, with path-style addresses. It can be told to falter.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use iceberg_core::spec::Properties;
use itertools::Itertools;
use parking_lot::Mutex;

use super::http::{Delivery, Reply, Request, Server};
use crate::catalogs::fixture::properties;

/// The key of a catalog's server, which may do anything and knows nothing of icesql's markers.
pub const SERVER_KEY: &str = "SERVER";

#[derive(Clone, Copy)]
pub enum Fault {
    /// The request is turned away with this status.
    Status(u16),
    /// It is carried out, and this much of the reply arrives.
    Stall(Delivery),
}

#[derive(Default)]
pub struct Bucket {
    /// By bucket and key.
    pub objects: BTreeMap<String, Vec<u8>>,
    /// The parts of unfinished uploads, by upload id.
    pub uploads: BTreeMap<String, BTreeMap<u32, Vec<u8>>>,
    /// Each strikes the next request whose method and target start and end so.
    pub faults: VecDeque<([&'static str; 2], Fault)>,
    /// Clients may neither list nor delete, as in S3 Tables.
    pub is_managed: bool,
    /// Requests that are signed for another region are redirected.
    pub region: Option<&'static str>,
}

pub struct S3Mock {
    pub server: Server,
    pub state: Arc<Mutex<Bucket>>,
}

impl S3Mock {
    pub fn start() -> Self {
        let state = Arc::new(Mutex::new(Bucket::default()));
        let shared = state.clone();
        Self { server: Server::start(async move |request| shared.lock().answer(request)), state }
    }

    pub fn address(&self) -> Properties {
        properties(&[("s3.endpoint", &self.server.url()), ("client.region", "us-east-1")])
    }

    pub fn keys(id: &str) -> Properties {
        properties(&[("s3.access-key-id", id), ("s3.secret-access-key", "secret")])
    }

    pub fn fail(&self, method: &'static str, containing: &'static str, faults: &[Fault]) {
        self.state.lock().faults.extend(faults.iter().map(|fault| ([method, containing], *fault)));
    }
}

/// What a catalog's signer puts in place of SigV4.
pub fn signature(method: &str, target: &str) -> String {
    format!("signed {method} {target}")
}

fn error(status: u16, code: &str) -> Reply {
    (status, format!("<Error><Code>{code}</Code><Message>{code}</Message></Error>")).into()
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

impl Bucket {
    fn answer(&mut self, request: &Request) -> Reply {
        let strikes = |([method, part], _): &([&str; 2], _)| {
            request.method == *method && request.target.contains(part)
        };
        match self.faults.iter().position(strikes).and_then(|at| self.faults.remove(at)) {
            Some((_, Fault::Status(status))) => error(status, "Fault"),
            Some((_, Fault::Stall(delivery))) => Reply { delivery, ..self.checked(request) },
            None => self.checked(request),
        }
    }

    fn checked(&mut self, request: &Request) -> Reply {
        let (method, login) = (request.method.as_str(), request.header("authorization"));
        if !login.contains("Credential=") && login != signature(method, &request.target) {
            return error(403, "AccessDenied");
        }
        if let Some(region) = self.region.filter(|it| !login.contains(&format!("/{it}/s3/"))) {
            return error(301, "PermanentRedirect").with_header("x-amz-bucket-region", region);
        }
        let is_server = login.contains(&format!("Credential={SERVER_KEY}/"));
        let (path, query) = (request.segments().join("/"), request.query());
        let has = |name: &str| query.contains_key(name);
        let deletes = has("delete") || (method == "DELETE" && !has("uploadId"));
        if self.is_managed && !is_server && (deletes || has("list-type")) {
            return error(405, "MethodNotAllowed");
        }
        let is_hidden = |path: &str| is_server && path.contains("/.icesql-");
        let done = Reply::from((200, String::new()));
        match method {
            "GET" if has("list-type") => self.list(path.trim_end_matches('/'), &query, is_hidden),
            "POST" if has("delete") => {
                let body = String::from_utf8_lossy(&request.body);
                let keys = body.split("<Key>").skip(1).filter_map(|rest| rest.split('<').next());
                let deleted = keys.map(|key| {
                    let plain = key.replace("&apos;", "'").replace("&amp;", "&");
                    let path = format!("{}/{plain}", path.trim_end_matches('/'));
                    if !is_hidden(&path) {
                        self.objects.remove(&path);
                    }
                    format!("<Deleted><Key>{key}</Key></Deleted>")
                });
                (200, format!("<DeleteResult>{}</DeleteResult>", deleted.format(""))).into()
            }
            _ if has("uploads") || has("uploadId") => self.multipart(request, path, &query),
            "PUT" | "DELETE" if is_hidden(&path) => done,
            "PUT" if request.header("if-none-match") == "*" && self.objects.contains_key(&path) => {
                error(412, "PreconditionFailed")
            }
            "PUT" => {
                self.objects.insert(path, request.body.clone());
                done
            }
            "DELETE" => {
                self.objects.remove(&path);
                done
            }
            _ => match self.objects.get(&path).filter(|_| !is_hidden(&path)) {
                Some(contents) => read(contents, request.header("range")),
                None => error(404, "NoSuchKey"),
            },
        }
    }

    fn multipart(&mut self, request: &Request, path: String, query: &Properties) -> Reply {
        let Some(id) = query.get("uploadId") else {
            let id = uuid::Uuid::new_v4().to_string();
            self.uploads.insert(id.clone(), BTreeMap::new());
            return (200, format!("<Result><UploadId>{id}</UploadId></Result>")).into();
        };
        let Some(mut parts) = self.uploads.remove(id) else { return error(404, "NoSuchUpload") };
        match request.method.as_str() {
            "PUT" => {
                parts.insert(query["partNumber"].parse().unwrap(), request.body.clone());
                self.uploads.insert(id.clone(), parts);
            }
            "POST" => drop(self.objects.insert(path, parts.into_values().concat())),
            _ => {}
        }
        (200, "<Result><ETag>1</ETag></Result>".to_owned()).into()
    }

    fn list(&self, bucket: &str, query: &Properties, is_hidden: impl Fn(&str) -> bool) -> Reply {
        let prefix = query.get("prefix").map_or("", String::as_str);
        let (mut files, mut folders) = (String::new(), BTreeSet::new());
        for (path, contents) in self.objects.iter().filter(|(path, _)| !is_hidden(path)) {
            let Some(rest) = path.strip_prefix(&format!("{bucket}/{prefix}")) else { continue };
            match rest.split_once('/').filter(|_| query.contains_key("delimiter")) {
                Some((folder, _)) => drop(folders.insert(escaped(&format!("{prefix}{folder}/")))),
                None => {
                    files += &format!(
                        "<Contents><Key>{}</Key><Size>{}</Size><LastModified>2026-01-01T00:00:00Z</LastModified></Contents>",
                        escaped(&format!("{prefix}{rest}")),
                        contents.len()
                    )
                }
            }
        }
        let folders = folders
            .iter()
            .map(|folder| format!("<CommonPrefixes><Prefix>{folder}</Prefix></CommonPrefixes>"));
        (200, format!("<ListBucketResult>{files}{}</ListBucketResult>", folders.format(""))).into()
    }
}

fn read(contents: &[u8], range: &str) -> Reply {
    let whole = Reply { body: contents.to_vec(), ..(200, String::new()).into() };
    let Some((first, last)) = range.strip_prefix("bytes=").and_then(|it| it.split_once('-')) else {
        return whole;
    };
    let (length, last) = (contents.len(), last.parse::<usize>().ok());
    let (start, end) = match first.parse::<usize>() {
        Ok(start) => (start, last.map_or(length, |last| length.min(last + 1))),
        Err(_) => (length.saturating_sub(last.unwrap()), length),
    };
    Reply { status: 206, body: contents[start..end].to_vec(), ..whole }
        .with_header("Content-Range", &format!("bytes {start}-{}/{length}", end - 1))
}
