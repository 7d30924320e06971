use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use crate::sandbox::{Run, Sandbox};

const CREATE: &str = "CREATE TABLE t (a INT)";
const OWN_FILE: &str = ".config/icesql/config.yaml";

#[test]
fn the_config_file_names_the_current_catalog() {
    let sandbox = Sandbox::new();
    sandbox.write(OWN_FILE, "\u{feff}default-catalog: Lake\r\ncatalog:\r\n  lake:\r\n    uri: one\r\n  other:\r\n    uri: two\r\n");
    sandbox.run(&["-c", CREATE]).ok();
    assert!(sandbox.path("one/default/t").exists());
    sandbox.run(&["--catalog", "other", "-c", CREATE]).ok();
    assert!(sandbox.path("two/default/t").exists());
}

#[test]
fn variables_override_the_file() {
    let sandbox = Sandbox::new();
    sandbox.write(OWN_FILE, "catalog:\n  my_lake:\n    uri: one\n");
    let variables =
        [("ICESQL_CATALOG__MY_LAKE__URI", "two"), ("ICESQL_DEFAULT_CATALOG", "my_lake")];
    Run::from(sandbox.command(&["-c", CREATE]).envs(variables).output().unwrap()).ok();
    assert!(sandbox.path("two/default/t").exists());
}

#[test]
fn a_pyiceberg_file_works_as_it_is() {
    let sandbox = Sandbox::new();
    let (database, files) = (sandbox.path("py.db"), sandbox.path("files"));
    let catalog = format!(
        "type: sql\n    uri: sqlite:///{}\n    warehouse: file://{}",
        database.display(),
        files.display()
    );
    sandbox
        .write(".pyiceberg.yaml", format!("max-workers: 4\ncatalog:\n  default:\n    {catalog}\n"));
    sandbox.run(&["-c", "CREATE NAMESPACE n; CREATE TABLE n.t (a INT)"]).ok();
    assert!(database.exists() && files.join("n/t").exists());
}

#[test]
fn a_broken_catalog_leaves_the_others_working() {
    let sandbox = Sandbox::new();
    sandbox.write(".pyiceberg.yaml", "catalog:\n  odd:\n    type: dynamodb\n");
    let run = sandbox.run(&[
        "--format",
        "csv",
        "-c",
        "CREATE TABLE t (a INT); SELECT count(*) AS n FROM t",
    ]);
    assert!(run.stderr.contains("catalog odd"), "{}", run.stderr);
    assert_eq!(run.ok(), "n\n0\n");
}

#[test]
fn a_faulty_file_is_named_without_its_values() {
    let cases = [
        ("catalogs:\n  a:\n    token: hunter2\n", "unknown setting catalogs.a.token"),
        ("catalog:\n  a:\n\ttoken: hunter2\n", "line 3"),
        ("catalog:\n  a:\n    token: hunter2\n    token: hunter2\n", "duplicate"),
        ("catalog:\n  a:\n    token: !hunter2\n", "in quotes"),
        ("hunter2", "key: value"),
        ("users:\n  a:\n    password: hunter2\n    read-only:\n", "users.a.read-only has no value"),
        ("users:\n  a:\n    password:\n", "users.a.password has no value"),
    ];
    for (text, message) in cases {
        let sandbox = Sandbox::new();
        let run = sandbox.write("c.yaml", text).run(&["--config", "c.yaml"]).fails(2, message);
        assert!(run.stderr.contains("c.yaml") && !run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}

/// The head of the first request that the binary sends to `server`.
fn first_request(sandbox: &Sandbox, server: &TcpListener, catalog: &str) -> String {
    let mut child =
        sandbox.command(&["--catalog", catalog, "-c", "SHOW NAMESPACES"]).spawn().unwrap();
    let lines = BufReader::new(server.accept().unwrap().0).lines().map(Result::unwrap);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    child.kill().unwrap();
    child.wait().unwrap();
    head
}

#[test]
fn values_stay_as_typed_and_go_only_to_their_own_uri() {
    let [configured, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let sandbox = Sandbox::new();
    let uri = |server: &TcpListener| format!("http://{}", server.local_addr().unwrap());
    sandbox.write(
        OWN_FILE,
        format!("catalog:\n  lake:\n    uri: {}\n    token: 1.50e3\n", uri(&configured)),
    );
    assert!(first_request(&sandbox, &configured, "lake").contains("Bearer 1.50e3"));
    assert!(!first_request(&sandbox, &other, &format!("lake={}", uri(&other))).contains("Bearer"));
}
