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

/// Answers one request at a time with a status and a body, and keeps a log.
pub struct Server {
    server: Arc<tiny_http::Server>,
    log: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    pub fn start(mut answer: impl AsyncFnMut(&Request) -> (u16, String) + Send + 'static) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let log = Arc::new(Mutex::new(Vec::new()));
        let started = Self { server: server.clone(), log: log.clone() };
        std::thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            for mut incoming in server.incoming_requests() {
                let headers = incoming.headers().iter();
                let headers = headers.map(|header| {
                    (header.field.to_string().to_lowercase(), header.value.to_string())
                });
                let (method, target) = (incoming.method().to_string(), incoming.url().to_owned());
                let mut request =
                    Request { method, target, headers: headers.collect(), body: Vec::new() };
                incoming.as_reader().read_to_end(&mut request.body).unwrap();
                let (status, body) = runtime.block_on(answer(&request));
                log.lock().push(request);
                let mut response = tiny_http::Response::from_string(body).with_status_code(status);
                // Object stores' clients insist on these.
                for header in ["ETag: \"1\"", "Last-Modified: Thu, 01 Jan 2026 00:00:00 GMT"] {
                    response.add_header(header.parse::<tiny_http::Header>().unwrap());
                }
                drop(incoming.respond(response));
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
