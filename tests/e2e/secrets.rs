//! Errors of storage reach terminals and logs, also as warnings, so they must hold no credential.

use iceberg_core::storage::Storage;
use tiny_http::{Response, Server};

#[tokio::test]
async fn a_refused_deletion_does_not_show_the_signature_in_its_url() {
    let server = Server::http("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", server.server_addr());
    let refuser = std::thread::spawn(move || {
        let request = server.recv().unwrap();
        let url = request.url().to_owned();
        request.respond(Response::empty(403)).unwrap();
        url
    });
    let properties =
        [("adls.connection-string", endpoint.as_str()), ("adls.sas-token", "sv=1&sig=dummysig")];
    let storage = Storage::new(properties.map(|(key, value)| (key.into(), value.into())).into());
    let error = storage.delete("abfss://lake@account/t/a.parquet").await.unwrap_err().to_string();
    assert!(error.contains("403") && !error.contains("dummysig"), "{error}");
    assert!(refuser.join().unwrap().contains("dummysig"));
}
