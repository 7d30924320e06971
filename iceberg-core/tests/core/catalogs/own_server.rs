//! The conformance suite through icesql's own REST server.

use std::sync::Arc;

use iceberg_core::storage::AllowedFolders;
use icesql_rest::{Logins, Principal, Settings};

use super::fixture::{Folder, Site};

conformance!(with_a_token, served(("token", "secret")));
conformance!(with_oauth, served(("credential", "ada:secret")));

struct OneUser;

impl Logins for OneUser {
    fn with_password(&self, password: &str) -> Option<Principal> {
        (password == "secret").then(|| Principal { name: "ada".to_owned(), read_only: false })
    }
}

fn served(login: (&str, &str)) -> Site {
    let folder = Folder::new();
    let router = icesql_rest::router(Settings {
        catalogs: vec![Site::new(folder.at("a warehouse"), &[]).connect()],
        // The suite registers a table.
        allowed: AllowedFolders::new([folder.at("")]),
        logins: Arc::new(OneUser),
        max_body_bytes: 1 << 20,
    });
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let uri = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    Site::new(uri, &[login]).keeping(folder)
}
