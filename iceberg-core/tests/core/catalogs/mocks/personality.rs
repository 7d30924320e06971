//! How real REST catalogs differ from the specification's plainest reading.
//!
//! Polaris, Lakekeeper, Nessie and Gravitino follow their sources of August 2026. The others follow replies that
//! were recorded in September 2026, in github.com/xbill9/lakehouse-iceberg-2026. Where those show nothing, the mock
//! does the least that the specification allows.

use iceberg_core::spec::Properties;
use serde_json::{Value, json};
use uuid::Uuid;

use super::http::Request;
use super::rest::{CREDENTIAL, error};
use super::s3::{S3Mock, signature};
use crate::catalogs::fixture::{Feature, properties};

use Personality::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Personality {
    Polaris,
    /// On a store without STS, where it cannot vend credentials.
    PolarisWithoutSts,
    /// Without STS, so that it signs.
    Lakekeeper,
    Nessie,
    /// With no credential provider.
    Gravitino,
    S3Tables,
    Glue,
    Horizon,
    Unity,
    BigLake,
}

type Refusal = Option<(u16, String)>;

const TABLE: &str = "/v1/{prefix}/namespaces/{namespace}/tables/{table}";

impl Personality {
    pub fn config(self) -> Value {
        let (defaults, overrides, lifetime) = match self {
            Polaris | PolarisWithoutSts => {
                (json!({}), json!({"prefix": "lake", "namespace-separator": "%1F"}), None)
            }
            Lakekeeper => {
                (json!({"prefix": Uuid::nil(), "rest-page-size": "100"}), json!({}), Some("PT30M"))
            }
            Nessie => (
                json!({"prefix": "main%7Clake"}),
                json!({"nessie.is-nessie-catalog": "true"}),
                None,
            ),
            Gravitino => (json!({}), json!({}), None),
            S3Tables => (
                json!({
                    "prefix": "arn%3Aaws%3As3tables%3Aus-east-1%3A1%3Abucket%2Flake",
                    "s3.delete-enabled": "false",
                    "write.object-storage.enabled": "true",
                }),
                json!({}),
                None,
            ),
            Glue => (
                json!({"header.Content-Type": "application/x-amz-json-1.1", "prefix": "1", "rest.signing-name": "glue"}),
                json!({"prefix": "catalogs/1"}),
                None,
            ),
            Horizon => (json!({"default-base-location": ""}), json!({"prefix": "LAKE"}), None),
            Unity => (
                json!({"s3.delete-enabled": "false"}),
                json!({"prefix": "catalogs/lake"}),
                Some("PT1H"),
            ),
            BigLake => (
                json!({"table-defaults.format-version": "2"}),
                json!({"prefix": "projects/1/catalogs/lake"}),
                None,
            ),
        };
        json!({"defaults": defaults, "overrides": overrides, "idempotency-key-lifetime": lifetime, "endpoints": self.endpoints()})
    }

    fn endpoints(self) -> Option<Vec<String>> {
        let absent: &[&str] = match self {
            S3Tables | Glue => return None,
            Polaris | PolarisWithoutSts | Horizon => &["credentials"],
            Lakekeeper | Nessie => &[],
            Gravitino => &["transactions"],
            Unity => &["register", "transactions", "views"],
            BigLake => &["rename", "transactions", "views"],
        };
        let mut all = vec![format!("GET {TABLE}/credentials")];
        for route in [
            "tables/rename",
            "views/rename",
            "transactions/commit",
            "namespaces/{namespace}/register",
            "namespaces/{namespace}/properties",
        ] {
            all.push(format!("POST /v1/{{prefix}}/{route}"));
        }
        for (list, item) in [
            ("", "/{namespace}"),
            ("/{namespace}/tables", "/{table}"),
            ("/{namespace}/views", "/{view}"),
        ] {
            let list = format!("/v1/{{prefix}}/namespaces{list}");
            all.extend(["GET", "POST"].map(|method| format!("{method} {list}")));
            all.extend(["GET", "POST", "DELETE"].map(|method| format!("{method} {list}{item}")));
        }
        all.retain(|endpoint| !absent.iter().any(|part| endpoint.contains(part)));
        Some(all)
    }

    /// What its recipe has the user set.
    pub fn recipe(self) -> Properties {
        let aws = |name| {
            properties(&[
                ("rest.sigv4-enabled", "true"),
                ("rest.signing-name", name),
                ("rest.signing-region", "us-east-1"),
                ("rest.access-key-id", "OWN"),
                ("rest.secret-access-key", "secret"),
            ])
        };
        let mut settings = match self {
            Polaris | PolarisWithoutSts => properties(&[("credential", CREDENTIAL)]),
            Horizon => properties(&[("credential", CREDENTIAL), ("scope", "session:role:R")]),
            S3Tables => aws("s3tables"),
            Glue => aws("glue"),
            BigLake => properties(&[("token", "first-token"), ("header.x-goog-user-project", "p")]),
            Lakekeeper | Nessie | Gravitino | Unity => properties(&[("token", "first-token")]),
        };
        settings.insert("warehouse".into(), "lake".into());
        if matches!(self, PolarisWithoutSts | Gravitino | S3Tables | Glue | BigLake) {
            settings.extend(S3Mock::keys("OWN"));
        }
        settings
    }

    pub fn lacks(self) -> &'static [Feature] {
        use Feature::*;
        match self {
            Polaris | PolarisWithoutSts => &[ViewDrop],
            Lakekeeper | Gravitino => &[],
            Nessie => &[Location, OtherVersions, Listing, Purge],
            S3Tables => &[
                Views,
                NestedNamespaces,
                NamespaceChanges,
                Staging,
                Location,
                Register,
                PlainDrop,
                Listing,
            ],
            Glue => &[Views, NestedNamespaces, Staging, Rename, Register],
            Horizon => {
                &[Views, ViewDrop, NestedNamespaces, NamespaceChanges, Staging, Transactions]
            }
            Unity => &[Views, NestedNamespaces, NamespaceChanges, Register],
            BigLake => &[Views, NestedNamespaces, Rename],
        }
    }

    pub fn accepts_scope(self, scope: &str) -> bool {
        match self {
            Horizon => scope.starts_with("session:role:"),
            _ => scope.starts_with("PRINCIPAL_ROLE:"),
        }
    }

    /// The server's answer, if it does not carry out the request.
    pub fn refusal(self, request: &Request, route: &[&str]) -> Refusal {
        if self == BigLake && request.header("x-goog-user-project").is_empty() {
            return Some(error(403, "Forbidden", "a quota project is needed"));
        }
        let (method, body) = (request.method.as_str(), request.json());
        let mut changes = body["table-changes"].as_array().cloned().unwrap_or_default();
        changes.push(body.clone());
        let mut updates = changes.iter().flat_map(|it| it["updates"].as_array()).flatten();
        self.of_route(method, route)
            .or_else(|| self.of_nesting(request, route))
            .or_else(|| self.of_delegation(request.header("x-iceberg-access-delegation")))
            .or_else(|| match (method, route) {
                ("POST", ["namespaces", _, "tables"]) => self.of_creation(&body),
                ("DELETE", ["namespaces", _, "tables", _]) => self.of_drop(self.purges(request)),
                ("POST", ["namespaces", _, "tables", _] | ["transactions", _]) => {
                    let creates = body.to_string().contains("assert-create");
                    updates.find_map(|update| self.of_update(update).filter(|_| !creates))
                }
                _ => None,
            })
    }

    fn of_route(self, method: &str, route: &[&str]) -> Refusal {
        let subject = match route {
            ["namespaces", _, subject, ..] | [subject, _] => *subject,
            _ => "",
        };
        let is_rename = route == ["tables", "rename"];
        Some(match (self, subject) {
            (S3Tables, "views" | "properties" | "transactions" | "register") | (Glue, "register") => {
                (404, "<UnknownOperationException/>".into())
            }
            (Glue, "transactions") => {
                (200, r#"{"Output":{"__type":"com.amazon.coral.service#UnknownOperationException"},"Version":"1.0"}"#.into())
            }
            (Glue, _) if subject == "views" || is_rename => {
                error(406, "OperationNotSupportedException", "This endpoint is not supported for Glue Catalog.")
            }
            (Horizon, "views" | "properties" | "transactions") => {
                error(403, "ForbiddenException", "Authorization failed")
            }
            (Polaris | PolarisWithoutSts, "views") if method == "DELETE" => {
                error(403, "ForbiddenException", "Unable to purge entity")
            }
            (Unity, "properties") => error(400, "BadRequestException", "Etag token version is missing"),
            _ => return None,
        })
    }

    fn of_nesting(self, request: &Request, route: &[&str]) -> Refusal {
        let has_parent = request.query().contains_key("parent");
        let is_nested = request.json()["namespace"].get(1).is_some()
            || route.get(1).is_some_and(|name| name.contains('\u{1f}'));
        Some(match self {
            S3Tables if has_parent || is_nested => error(
                400,
                "multipart_namespace_not_supported",
                "Multipart namespaces are not supported.",
            ),
            Glue if has_parent || is_nested => error(
                400,
                "IllegalArgumentException",
                "Glue dataCatalog does not support multipart namespace.",
            ),
            Horizon | Unity | BigLake if has_parent => (200, r#"{"namespaces":[]}"#.into()),
            Horizon | Unity | BigLake if is_nested => {
                error(400, "BadRequestException", "Invalid namespace")
            }
            _ => return None,
        })
    }

    fn of_delegation(self, asked: &str) -> Refusal {
        let message = match self {
            PolarisWithoutSts if asked.contains("remote-signing") => {
                "Unsupported access delegation mode: REMOTE_SIGNING"
            }
            Gravitino if asked.contains(',') => "X-Iceberg-Access-Delegation: the value is illegal",
            _ => return None,
        };
        Some(error(400, "IllegalArgumentException", message))
    }

    /// These come when the request has been carried out.
    pub fn late_refusal(self, request: &Request) -> Refusal {
        let message = match self {
            _ if request.header("x-iceberg-access-delegation").is_empty() => return None,
            PolarisWithoutSts => {
                "Credential vending was requested for the table, but no credentials are available"
            }
            Gravitino => "No credential provider found for the path with scheme s3",
            _ => return None,
        };
        Some(error(400, "IllegalArgumentException", message))
    }

    fn of_creation(self, body: &Value) -> Refusal {
        let message = match (self, body["stage-create"].as_bool()) {
            (S3Tables | Nessie, None) => "stage-create is a required field and cannot be null",
            (S3Tables, Some(true)) => "Stage-create is currently not supported.",
            (Glue | Horizon, Some(true)) => "Stage create is not supported",
            (Glue, _) if body["location"].is_null() => {
                "Location information cannot be null while creating an iceberg table"
            }
            _ => return None,
        };
        Some(error(400, "InvalidInputException", message))
    }

    pub fn purges(self, request: &Request) -> bool {
        let asked = request.query().get("purgeRequested").map(|asked| asked == "true");
        asked.unwrap_or(self == Lakekeeper) && self != Nessie
    }

    fn of_drop(self, purges: bool) -> Refusal {
        Some(match (self, purges) {
            (Polaris | PolarisWithoutSts, true) => {
                error(403, "ForbiddenException", "Unable to purge entity")
            }
            (Glue, true) => error(
                400,
                "InvalidInputException",
                "PurgeRequested cannot be true for Glue iceberg tables.",
            ),
            (S3Tables, false) => error(
                400,
                "purge_enabled",
                "DropTable operation failed. S3 Tables only supports dropping tables with purge enabled.",
            ),
            _ => return None,
        })
    }

    fn of_update(self, update: &Value) -> Refusal {
        let bad = |message| error(400, "BadRequestException", message);
        let sets = |key: &str| !update["updates"][key].is_null();
        Some(match (self, update["action"].as_str()?) {
            (Lakekeeper, "set-location") => bad("Cannot change table location"),
            (Lakekeeper, "set-properties") if sets("write.data.path") => error(
                409,
                "FailedToSetProperties",
                "Properties contain unsupported property: 'write.data.path'",
            ),
            (Nessie, "set-snapshot-ref" | "remove-snapshot-ref")
                if update["ref-name"] != "main" =>
            {
                error(
                    500,
                    "IllegalStateException",
                    "Nessie only supports the current snapshot-ref 'main', use Nessie's branches instead",
                )
            }
            (Nessie, "remove-snapshots" | "upgrade-format-version") => {
                error(500, "UnsupportedOperationException", "Nessie Catalog does not allow this")
            }
            (Horizon, "upgrade-format-version") => bad(
                "Upgrading the Iceberg format version of an existing table is not allowed for Horizon accounts",
            ),
            (Horizon, "set-snapshot-ref") if update["type"] == "tag" => {
                bad("Creating or updating tag snapshot references is not allowed")
            }
            _ => return None,
        })
    }

    /// Changes a request to create a table into what the server makes of it.
    pub fn amend_creation(self, body: &mut Value) {
        let unique = Uuid::new_v4();
        match self {
            S3Tables => body["location"] = format!("s3://{unique}--table-s3").into(),
            Nessie => {
                body["location"] = format!("s3://lake/w/t_{unique}").into();
                body["properties"]["format-version"] = "2".into();
                body["properties"]["gc.enabled"] = "false".into();
            }
            _ => {}
        }
    }

    /// Changes a reply that holds a table.
    pub fn amend_table(self, request: &Request, reply: &mut Value, store: &Properties) {
        let asked = request.header("x-iceberg-access-delegation");
        let base = format!("http://{}/", request.header("host"));
        let location = reply["metadata"]["location"].as_str().unwrap().to_owned();
        let mut config = store.clone();
        let signs = self == Lakekeeper || (self == Nessie && asked != "vended-credentials");
        if signs {
            let endpoint =
                format!("v1/signer/{}", location.trim_start_matches("s3://").replace('%', "%25"));
            config.extend(properties(&[
                ("s3.remote-signing-enabled", "true"),
                ("s3.signer.uri", &base),
                ("s3.signer.endpoint", &endpoint),
            ]));
        } else if self == Unity || (matches!(self, Polaris | Horizon) && asked.contains("vended")) {
            config.extend(S3Mock::keys("VENDED"));
        }
        reply["config"] = json!(config);
        let metadata = &mut reply["metadata"];
        if matches!(self, Nessie | Glue) {
            metadata["metadata-log"] = json!([]);
        }
        if self == Nessie {
            let current = metadata["current-snapshot-id"].clone();
            for list in ["snapshots", "snapshot-log"] {
                let all = metadata[list].as_array_mut().into_iter();
                all.for_each(|all| all.retain(|entry| entry["snapshot-id"] == current));
            }
        }
    }

    /// Answers a request to sign for the table in `folder`.
    pub fn sign(self, folder: &str, body: &Value) -> (u16, String) {
        let (uri, method) = (body["uri"].as_str().unwrap(), body["method"].as_str().unwrap());
        let url = url::Url::parse(uri).unwrap();
        let listed =
            url.query_pairs().find(|(name, _)| name == "prefix").filter(|_| self == Lakekeeper);
        let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
        let path = format!("{}/{}", path.trim_matches('/'), listed.unwrap_or_default().1);
        if !path.starts_with(&format!("{folder}/")) {
            return error(
                403,
                "NotAuthorizedException",
                &format!("URI not allowed for signing: {uri}"),
            );
        }
        let mut headers = body["headers"].clone();
        headers["Authorization"] = json!([signature(method, &url[url::Position::BeforePath..])]);
        if self == Lakekeeper {
            headers["Cache-Control"] =
                json!([if method == "GET" { "private" } else { "no-cache" }]);
        }
        (200, json!({"uri": uri, "headers": headers}).to_string())
    }
}
