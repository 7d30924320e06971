//! Runs the files in `tests/slt`. With `SLT=text` in the environment, only those whose name has that text.

use std::path::Path;

#[tokio::test(flavor = "multi_thread")]
async fn sqllogictest_files() {
    let only = std::env::var("SLT").unwrap_or_default();
    let mut runs = Vec::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("slt").read_dir().unwrap() {
        let file = entry.unwrap().path();
        if file.extension().is_some_and(|extension| extension == "slt")
            && file.file_name().unwrap().to_str().unwrap().contains(&only)
        {
            runs.push(tokio::spawn(async move { tests::run_slt(&file).await }));
        }
    }
    assert!(!runs.is_empty(), "no file matches SLT={only}");
    let results = futures::future::try_join_all(runs).await.unwrap();
    let failures: Vec<String> = results.into_iter().filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
