use std::io::Write;
use std::sync::Arc;

use iceberg_core::spec::Properties;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// As it was sent: encoded, with its query.
    pub target: String,
    /// By lower-case name.
    pub headers: Properties,
    pub body: Vec<u8>,
}

impl Request {
    pub fn segments(&self) -> Vec<String> {
        let path = self.target.split('?').next().unwrap();
        path.split('/')
            .skip(1)
            .map(|part| percent_decode_str(part).decode_utf8().unwrap().into_owned())
            .collect()
    }

    pub fn query(&self) -> Properties {
        let query = self.target.split_once('?').map_or("", |(_, query)| query);
        url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
    pub headers: Vec<String>,
    pub delivery: Delivery,
}

/// How much of a reply is sent. After a part of one, the connection stays open and silent.
#[derive(Clone, Copy)]
pub enum Delivery {
    Whole,
    HalfTheBody,
    Nothing,
}

impl Reply {
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push(format!("{name}: {value}"));
        self
    }

    /// Returns the connection if it is to be held.
    fn send(self, incoming: tiny_http::Request) -> Option<Box<dyn Write>> {
        let Self { status, body, headers, delivery } = self;
        let sent = match delivery {
            Delivery::Nothing => Vec::new(),
            Delivery::HalfTheBody => {
                let (headers, length) = (headers.join("\r\n"), body.len());
                let head = format!(
                    "HTTP/1.1 {status} OK\r\n{headers}\r\nContent-Length: {length}\r\n\r\n"
                );
                [head.as_bytes(), &body[..length / 2]].concat()
            }
            Delivery::Whole => {
                let mut response = tiny_http::Response::from_data(body).with_status_code(status);
                headers
                    .iter()
                    .for_each(|it| response.add_header(it.parse::<tiny_http::Header>().unwrap()));
                drop(incoming.respond(response.with_chunked_threshold(usize::MAX)));
                return None;
            }
        };
        let mut connection = incoming.into_writer();
        drop(connection.write_all(&sent).and_then(|()| connection.flush()));
        Some(connection)
    }
}

impl From<(u16, String)> for Reply {
    fn from((status, body): (u16, String)) -> Self {
        // Object stores' clients insist on these.
        let headers =
            ["ETag: \"1\"", "Last-Modified: Thu, 01 Jan 2026 00:00:00 GMT"].map(String::from);
        Self { status, body: body.into(), headers: headers.into(), delivery: Delivery::Whole }
    }
}

/// Answers one request at a time, and keeps a log.
pub struct Server {
    server: Arc<tiny_http::Server>,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start<R: Into<Reply>>(
        mut answer: impl AsyncFnMut(&Request) -> R + Send + 'static,
    ) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let log = Arc::new(Mutex::new(Vec::new()));
        let started = Self { server: server.clone(), log: log.clone() };
        std::thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let mut held = Vec::new();
            for mut incoming in server.incoming_requests() {
                let headers = incoming.headers().iter();
                let headers = headers.map(|header| {
                    (header.field.to_string().to_lowercase(), header.value.to_string())
                });
                let (method, target) = (incoming.method().to_string(), incoming.url().to_owned());
                let mut request =
                    Request { method, target, headers: headers.collect(), body: Vec::new() };
                if incoming.as_reader().read_to_end(&mut request.body).is_err() {
                    continue;
                }
                let reply: Reply = runtime.block_on(answer(&request)).into();
                log.lock().push(request);
                held.extend(reply.send(incoming));
            }
        });
        started
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    /// The requests since the last call.
    pub fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.log.lock())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
