//! The REST protocol's options and failures, against a mock.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use iceberg_core::Error;
use iceberg_core::catalog::Namespace;
use iceberg_core::spec::Properties;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use rustls_pki_types::PrivatePkcs8KeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::fixture::*;
use super::mocks::http::Server;
use super::mocks::proxy::Proxy;
use super::mocks::rest::{CREDENTIAL, RestMock};
use super::stores::{key_id, object_store};

fn targets(mock: &RestMock) -> Vec<String> {
    mock.server
        .requests()
        .into_iter()
        .map(|request| format!("{} {}", request.method, request.target))
        .collect()
}

#[tokio::test]
async fn defaults_yield_to_the_client_which_yields_to_overrides() {
    let mock = RestMock::plain();
    let defaults = json!({"header.a": "default", "header.b": "default", "header.c": "default"});
    mock.knobs.lock().config =
        json!({"defaults": defaults, "overrides": {"header.c": "override", "prefix": "p"}});
    let settings = [
        ("header.b", "client"),
        ("header.c", "client"),
        ("prefix", "mine"),
        ("warehouse", "s3://b/a b"),
    ];
    let catalog = mock.client(&settings).connect();
    assert_eq!(targets(&mock), [""; 0]);

    catalog.list_namespaces(None).await.unwrap();
    let [config, list] = &mock.server.requests()[..] else { panic!("expected two requests") };
    assert_eq!(config.target, "/v1/config?warehouse=s3%3A%2F%2Fb%2Fa%20b");
    assert_eq!(config.header("b"), "client");
    assert_eq!(list.target, "/v1/p/namespaces?pageToken=");
    assert_eq!(["a", "b", "c"].map(|name| list.header(name)), ["default", "client", "override"]);
}

#[tokio::test]
async fn names_are_percent_encoded_and_levels_joined_by_the_unit_separator() {
    let mock = RestMock::plain();
    let place =
        Place { catalog: mock.client(&[]).connect(), namespace: Namespace::new(["a b", "c+d"]) };
    assert_fails(place.load("e/f").await, "does not exist");
    assert_eq!(targets(&mock)[1], "GET /v1/namespaces/a%20b%1Fc%2Bd/tables/e%2Ff");
    assert_fails(place.catalog.drop_table(&place.name("..")).await, "cannot be a name");
    assert_eq!(targets(&mock), [""; 0]);
}

#[tokio::test]
async fn every_page_is_read() {
    let mock = RestMock::plain();
    let place = mock.client(&[]).open().await;
    for name in ["a", "b", "c", "d", "e"] {
        place.create(name).await;
    }
    mock.server.requests();
    assert_eq!(place.table_names().await, ["a", "b", "c", "d", "e"]);
    assert_eq!(targets(&mock).len(), 3);
}

#[tokio::test]
async fn only_the_endpoints_on_offer_are_called() {
    let mock = RestMock::plain();
    let place = mock.client(&[]).open().await;
    mock.server.requests();
    assert_eq!(place.catalog.list_views(&place.namespace).await.unwrap(), []);
    assert_fails(
        place.catalog.create_view(&place.name("v"), place.view("SELECT 1", "x"), true).await,
        "not supported",
    );
    assert_eq!(targets(&mock), [""; 0]);

    mock.knobs.lock().config["endpoints"] = json!(["GET /v1/{prefix}/namespaces"]);
    let catalog = mock.client(&[]).connect();
    catalog.list_namespaces(None).await.unwrap();
    assert_fails(catalog.drop_table(&place.name("t")).await, "does not offer DELETE");
}

#[tokio::test]
async fn a_token_is_reused_until_it_expires_or_is_refused() {
    let mock = RestMock::strict();
    let place = mock.client(&[("credential", CREDENTIAL)]).open().await;
    let table = place.create("t").await;
    assert_eq!(mock.knobs.lock().tokens_issued, 1);

    mock.knobs.lock().token = Some("second-token".into());
    mock.knobs.lock().token_life_seconds = 0;
    append(&table, 1).await;
    assert_eq!(mock.knobs.lock().tokens_issued, 2);

    mock.server.requests();
    assert_eq!(place.ids("t").await, [1]);
    assert_eq!(targets(&mock).len(), 2, "an expired token is replaced before it is tried");
    assert_eq!(mock.knobs.lock().tokens_issued, 3);
}

#[tokio::test]
async fn a_refused_login_names_the_catalog_and_shows_no_secret() {
    let mock = RestMock::strict();
    mock.client(&[("token", "first-token")]).connect().list_namespaces(None).await.unwrap();
    let basic = [
        ("rest.auth.type", "basic"),
        ("rest.auth.basic.username", "u"),
        ("rest.auth.basic.password", "hunter2"),
    ];
    for settings in [&[("token", "hunter2")][..], &[("credential", "client:hunter2")], &basic] {
        let catalog = mock.client(settings).connect();
        let shown = format!("{} {catalog:?}", message(catalog.list_namespaces(None).await));
        assert!(shown.starts_with("catalog test: ") && shown.contains("401"), "{shown}");
        assert!(!shown.contains("hunter2") && !shown.contains("dTpodW50ZXIy"), "{shown}");
    }
    assert_eq!(
        mock.server.requests().last().unwrap().header("authorization"),
        "Basic dTpodW50ZXIy"
    );
}

#[tokio::test]
async fn a_server_that_is_absent_or_no_catalog_is_reported() {
    let absent =
        Site::new(format!("http://scott:tiger@127.0.0.1:{}", super::mocks::closed_port()), &[])
            .connect();
    let shown = message(absent.list_namespaces(None).await);
    assert!(
        shown.starts_with("catalog test: cannot connect to http://127.0.0.1:")
            && !shown.contains("tiger"),
        "{shown}"
    );

    for (status, expected) in [(200, "not what an Iceberg catalog sends"), (404, "404 Not Found")] {
        let website = Server::start(async move |_| (status, "<html>Welcome</html>".to_owned()));
        assert_fails(Place::at(&website.url()).load("t").await, expected);
    }
}

#[cfg(feature = "aws")]
#[tokio::test]
async fn sigv4_signs_the_body_and_keeps_the_bearer_token() {
    let mock = RestMock::plain();
    let keys = [
        ("rest.access-key-id", "KEY"),
        ("rest.secret-access-key", "secret"),
        ("rest.session-token", "session"),
    ];
    let settings = [
        ("rest.sigv4-enabled", "True"),
        ("rest.signing-region", "eu-north-1"),
        ("rest.signing-name", "glue"),
    ];
    mock.client(&keys).with(properties(&settings)).with(properties(&[("token", "t")])).open().await;
    let [config, create] = &mock.server.requests()[..] else { panic!("expected two requests") };
    let signature = create.header("authorization");
    assert!(
        signature.starts_with("AWS4-HMAC-SHA256 Credential=KEY/")
            && signature.contains("/eu-north-1/glue/aws4_request")
    );
    assert!(
        signature.contains(
            "original-authorization;x-amz-content-sha256;x-amz-date;x-amz-security-token"
        )
    );
    assert_eq!(
        (create.header("original-authorization"), create.header("x-amz-security-token")),
        ("Bearer t", "session")
    );
    assert!(
        config.header("x-amz-content-sha256").starts_with("e3b0c44298fc1c14"),
        "the hash of no bytes"
    );
    assert_ne!(create.header("x-amz-content-sha256"), config.header("x-amz-content-sha256"));
}

#[tokio::test]
async fn a_first_commit_asserts_an_explicit_null() {
    let mock = RestMock::plain();
    append(&mock.client(&[]).open().await.create("t").await, 1).await;
    let commit = mock.server.requests().pop().unwrap().json();
    let expected = json!({"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": null});
    assert!(commit["requirements"].as_array().unwrap().contains(&expected), "{commit}");
}

#[tokio::test]
async fn a_commit_is_sent_again_only_if_it_was_turned_away() {
    let mock = RestMock::plain();
    let table = mock.client(&[]).open().await.create("t").await;
    for (status, sends) in [(500, 1), (502, 1), (503, 1), (504, 1), (400, 1), (403, 1), (429, 2)] {
        mock.server.requests();
        mock.knobs.lock().commit_faults.push_back((status, false));
        match (status, table.commit(setting(&table, "k", "v")).await) {
            (500.., Err(Error::CommitUnknown(_)))
            | (400 | 403, Err(Error::Catalog { .. }))
            | (429, Ok(_)) => {}
            unexpected => panic!("{unexpected:?}"),
        }
        assert_eq!(targets(&mock).len(), sends, "{status}");
    }
}

#[tokio::test]
async fn only_a_change_has_an_unknown_outcome() {
    let server = Server::start(async |request| match request.segments().last().unwrap().as_str() {
        "config" => (200, "{}".to_owned()),
        _ => (502, String::new()),
    });
    let Place { catalog, namespace } = Place::at(&server.url());
    let name = iceberg_core::catalog::TableIdent::new(namespace, "t");
    assert!(matches!(catalog.drop_table(&name).await, Err(Error::CommitUnknown(_))));
    assert!(matches!(catalog.rename_table(&name, &name).await, Err(Error::CommitUnknown(_))));
    assert!(matches!(catalog.load_table(&name).await, Err(Error::Unavailable { .. })));
}

#[tokio::test]
async fn a_commit_that_succeeded_behind_an_error_counts_once() {
    let mock = RestMock::plain();
    let place = mock.client(&[]).open().await;
    let mut table = place.create("t").await;
    for status in [409, 500, 504] {
        mock.knobs.lock().commit_faults.push_back((status, true));
        table = append(&table, status.into()).await;
    }
    assert_eq!(place.ids("t").await, [409, 500, 504]);
}

#[tokio::test]
async fn a_lost_reply_doubles_no_row_and_deletes_no_file() {
    let mock = RestMock::plain();
    let proxy = Proxy::before(&mock.server.url());
    proxy.check_lost_replies(&Site::new(&proxy.url, &[]), "add-snapshot").await;
}

fn keys(id: &str, expires_at_ms: i64) -> Value {
    json!({"s3.access-key-id": id, "s3.secret-access-key": "s", "s3.session-token-expires-at-ms": expires_at_ms.to_string()})
}

fn own_keys(store: &Server) -> Properties {
    let keys = [
        ("s3.access-key-id", "OWN"),
        ("s3.secret-access-key", "s"),
        ("s3.session-token", "own-token"),
    ];
    properties(&[&keys[..], &[("s3.endpoint", &store.url()), ("s3.region", "us-east-1")]].concat())
}

const FAR_FUTURE_MS: i64 = 4_000_000_000_000;

#[tokio::test]
async fn vended_credentials_apply_by_longest_prefix_and_to_their_table_alone() {
    let (mock, store) = (RestMock::plain(), object_store());
    let place = mock.client(&[]).with(own_keys(&store)).open().await;
    let plain = place.create("plain").await;
    mock.knobs.lock().vended = json!({
        "config": keys("CONFIG", FAR_FUTURE_MS),
        "storage-credentials": [
            {"prefix": "s3://b/", "config": keys("BUCKET", FAR_FUTURE_MS)},
            {"prefix": "s3://b/t/data", "config": keys("DATA", FAR_FUTURE_MS)},
        ],
    });
    let table = place.create("t").await;
    assert_eq!(
        mock.server
            .requests()
            .iter()
            .rfind(|it| it.target.ends_with("/tables"))
            .unwrap()
            .header("x-iceberg-access-delegation"),
        "vended-credentials,remote-signing"
    );
    for (table, location, expected) in [
        (&table, "s3://b/t/data/f", "DATA"),
        (&table, "s3a://b/t/metadata/f", "BUCKET"),
        (&table, "s3://other/f", "CONFIG"),
        (&plain, "s3://b/t/data/f", "OWN"),
    ] {
        table.storage().read(location).await.unwrap();
        let request = store.requests().remove(0);
        assert_eq!(key_id(&request), expected);
        assert_eq!(request.header("x-amz-security-token") == "own-token", expected == "OWN");
    }
}

#[tokio::test]
async fn vended_credentials_are_renewed_while_a_table_is_in_use() {
    let table_route = "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}";
    for (endpoints, renewal) in [
        (json!([table_route]), "/t?snapshots=refs"),
        (json!([table_route, format!("{table_route}/credentials")]), "/t/credentials"),
    ] {
        let (mock, store) = (RestMock::plain(), object_store());
        let site = mock.client(&[]).with(own_keys(&store));
        let place = site.open().await;
        place.create("t").await;
        let vend = |id, expiry| {
            mock.knobs.lock().vended =
                json!({"storage-credentials": [{"prefix": "s3", "config": keys(id, expiry)}]})
        };
        mock.knobs.lock().config["endpoints"] = endpoints;
        vend("EXPIRED", 1);
        let table = Place { catalog: site.connect(), ..place }.load("t").await.unwrap();
        // A scan resolves its store once, before the credentials lapse.
        let (client, key) = table.storage().resolve("s3://b/f").unwrap();
        vend("FRESH", FAR_FUTURE_MS);
        mock.server.requests();
        for _ in 0..2 {
            object_store::ObjectStoreExt::get(&client, &key).await.unwrap();
            assert_eq!(key_id(&store.requests()[0]), "FRESH");
        }
        let asked = targets(&mock);
        assert!(asked.len() == 1 && asked[0].ends_with(renewal), "{asked:?}");
    }
}

#[tokio::test]
async fn a_tables_own_token_is_used_for_its_commits() {
    let mock = RestMock::plain();
    mock.knobs.lock().vended = json!({"config": {"token": "for-this-table"}});
    let table = mock.client(&[("token", "for-the-catalog")]).open().await.create("t").await;
    append(&table, 1).await;
    assert_eq!(
        mock.server.requests().pop().unwrap().header("authorization"),
        "Bearer for-this-table"
    );
}

#[tokio::test]
async fn google_credentials_are_exchanged_for_a_token() {
    let google = Server::start(async |_| {
        (200, json!({"access_token": "first-token", "expires_in": 3600}).to_string())
    });
    let key = include_str!("mocks/unused_rsa_key.pem");
    for (identity, grant) in [
        (
            json!({"type": "authorized_user", "client_id": "i", "client_secret": "s", "refresh_token": "r"}),
            "refresh_token",
        ),
        (
            json!({"type": "service_account", "client_email": "a@example.com", "private_key": key}),
            "jwt-bearer",
        ),
    ] {
        let (mock, mut identity) = (RestMock::strict(), identity);
        identity["token_uri"] = google.url().into();
        let settings =
            [("rest.auth.type", "google"), ("gcp.auth.credentials-json", &identity.to_string())];
        mock.client(&settings).open().await.create("t").await;
        let [login] = &google.requests()[..] else { panic!("expected one login") };
        let form: Properties = url::form_urlencoded::parse(&login.body).into_owned().collect();
        assert!(form["grant_type"].ends_with(grant));
        if let Some((signed, signature)) =
            form.get("assertion").and_then(|jwt| jwt.rsplit_once('.'))
        {
            let [claims, signature] = [signed.split('.').nth(1).unwrap(), signature]
                .map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap());
            let claims: Value = serde_json::from_slice(&claims).unwrap();
            assert_eq!(
                [&claims["iss"], &claims["aud"]],
                [&identity["client_email"], &identity["token_uri"]]
            );
            let der = PrivatePkcs8KeyDer::from_pem_slice(key.as_bytes()).unwrap();
            let pair = RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).unwrap();
            let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, pair.public());
            public.verify(signed.as_bytes(), &signature).unwrap();
        }
    }
}
