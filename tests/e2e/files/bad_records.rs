use super::Folder;

/// The good rows of a call without its closing parenthesis, and the line and text of each bad record.
async fn split(folder: &Folder, call: &str) -> (Vec<String>, Vec<String>) {
    let good = folder.cells(&format!("SELECT * FROM {call}, errors => 'skip')")).await;
    (good, folder.cells(&format!("SELECT line, record FROM {call}, errors => 'only')")).await)
}

#[tokio::test]
async fn a_json_line_that_is_cut_short_is_reported_with_its_own_number() {
    for cut in [r#"{"a":2"#, r#"{"a":"#, r#"{"a":"tw"#, r#"{"a":[1,"#, "{"] {
        for end in ["\n", "\r\n", "\r"] {
            let folder =
                Folder::new().with("f.json", [r#"{"a":1}"#, cut, r#"{"a":3}"#, ""].join(end));
            for call in ["read_json('@/f.json'", "read_json('@/f.json', raw => true"] {
                folder
                    .refuses(&format!("SELECT * FROM {call})"), &["f.json, line 2: not valid JSON"])
                    .await;
                let (good, bad) = split(&folder, call).await;
                assert_eq!((good.len(), bad), (2, vec![format!("2|{cut}")]), "{cut} {end:?}");
            }
        }
    }
}

#[tokio::test]
async fn each_json_record_is_either_good_or_bad() {
    let lines: [&[u8]; 10] = [
        b"oops",
        br#"{"id":1,"tags":["a"]}"#,
        b"  ",
        br#"{"id":2} and more"#,
        b"7",
        br#"{"id":"x"}"#,
        br#"{"id":3,"id":4}"#,
        b"{\"id\":5,\"tags\":[\"caf\xe9\"]}",
        br#"{"id":6,"tags":"a"}"#,
        br#"{"id":7,"other":true}"#,
    ];
    let folder = Folder::new().with("f.jsonl", lines.join(&b'\n'));
    let call = "read_json('@/f.jsonl', columns => 'id INT, tags ARRAY<STRING>'";
    let (good, bad) = split(&folder, call).await;
    assert_eq!(good, ["1|[a]", "7|NULL"]);
    assert_eq!(
        bad,
        [1, 4, 5, 6, 7, 8, 9]
            .map(|line| format!("{line}|{}", String::from_utf8_lossy(lines[line - 1])))
    );
    assert_eq!(
        folder
            .cells(&format!("SELECT file, reason FROM {call}, errors => 'only') WHERE line = 6"))
            .await,
        [r#"@/f.jsonl|"x" does not fit field id, which is declared as int"#]
    );
}

#[tokio::test]
async fn a_file_of_only_bad_records_still_gives_them() {
    let folder = Folder::new().with("f.json", "<html>\n</html>\n");
    assert_eq!(
        folder.cells("SELECT record FROM read_json('@/f.json', errors => 'only')").await,
        ["<html>", "</html>"]
    );
    folder
        .refuses(
            "SELECT * FROM read_json('@/f.json', errors => 'skip')",
            &["only bad records", "columns"],
        )
        .await;
    folder
        .refuses(
            "SELECT * FROM read_json('@/f.json', errors => 'ignore')",
            &["'stop', 'skip' or 'only'"],
        )
        .await;
}

#[tokio::test]
async fn an_object_inside_a_broken_document_is_not_taken_for_a_record() {
    let folder = Folder::new().with("f.json", "{\n\"id\": oops,\n\"items\": [\n{\"id\":9}\n]\n}\n");
    folder
        .refuses(
            "SELECT * FROM read_json('@/f.json', errors => 'skip')",
            &["line 2", "starts on line 1"],
        )
        .await;
}

#[tokio::test]
async fn elements_of_an_array_are_set_aside_one_by_one() {
    let folder = Folder::new().with("f.json", "[\n{\"id\":1},\n{\"id\":\n1.5},\n{\"id\":3}\n]");
    let (good, bad) = split(&folder, "read_json('@/f.json', columns => 'id INT'").await;
    assert_eq!(good, ["1", "3"]);
    assert_eq!(bad, ["3|{\"id\":\n1.5}"]);
}

#[tokio::test]
async fn each_csv_row_is_either_good_or_bad() {
    let lines: [&[u8]; 11] = [
        b"id,city",
        b"1,\"open",
        b"2,Oslo",
        b"3",
        b"4,a,b",
        b"5,caf\xe9",
        b"x,Bergen",
        b"6,\"two",
        b"lines\"",
        b"7,\"x\"y",
        b"8,\"\"",
    ];
    for end in ["\n", "\r\n"] {
        let folder = Folder::new().with("f.csv", lines.join(end.as_bytes()));
        let (good, bad) =
            split(&folder, "read_csv('@/f.csv', columns => 'id INT, city STRING'").await;
        assert_eq!(good, ["2|Oslo", &format!("6|two{end}lines"), "8|"]);
        assert_eq!(
            bad,
            [2, 4, 5, 6, 7, 10]
                .map(|line| format!("{line}|{}", String::from_utf8_lossy(lines[line - 1])))
        );
    }
}

#[tokio::test]
async fn a_bad_csv_row_has_no_say_in_the_types() {
    let folder = Folder::new().with("f.csv", "id,fare\n1,2.5\nsee,the,note\n2,3\n");
    assert_eq!(
        folder.cells("SELECT sum(fare) FROM read_csv('@/f.csv', errors => 'skip')").await,
        ["5.5"]
    );
}

#[tokio::test]
async fn a_damaged_first_line_is_a_bad_row_unless_it_is_the_header() {
    let folder = Folder::new().with("f.csv", "a,\"b\nc,d\ne,f\n");
    folder
        .refuses("SELECT * FROM read_csv('@/f.csv', errors => 'skip')", &["line 1", "quote"])
        .await;
    let (good, bad) = split(&folder, "read_csv('@/f.csv', header => false").await;
    assert_eq!(good, ["c|d", "e|f"]);
    assert_eq!(bad, ["1|a,\"b"]);
}

#[tokio::test]
async fn no_record_of_a_long_file_is_lost_or_repeated() {
    const ROWS: usize = 30_000;
    let json = |line| match line % 101 {
        0 => format!("{{\"line\":{line},\"text\":\n"),
        1 => "{\"line\":false}\n".to_owned(),
        _ => format!("{{\"line\":{line},\"text\":\"padding\"}}\n"),
    };
    let csv = |line| match line % 101 {
        0 => format!("{line},\"open\n"),
        1 => "none,\"a\"b\n".to_owned(),
        2 => "none,padding\n".to_owned(),
        _ => format!("{line},padding\n"),
    };
    let folder = Folder::new()
        .with("f.json", String::from_iter((1..=ROWS).map(json)))
        .with("f.csv", String::from_iter((1..=ROWS).map(csv)));
    for (call, bad) in [("read_json('@/f.json'", 595), ("read_csv('@/f.csv', header => false", 893)]
    {
        let call = format!("{call}, columns => 'line INT, text STRING'");
        let sql = format!(
            "SELECT count(*), count(DISTINCT line), max(line), sum(bad) FROM (SELECT line, 0 AS bad FROM {call}, errors => 'skip') \
             UNION ALL SELECT line, 1 FROM {call}, errors => 'only'))"
        );
        assert_eq!(folder.cells(&sql).await, [format!("{ROWS}|{ROWS}|{ROWS}|{bad}")], "{call}");
    }
}
