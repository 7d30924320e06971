use super::Folder;

const ALL: &str = "SELECT * FROM '@/f.json'";

#[tokio::test]
async fn lines_arrays_and_pretty_printing_give_the_same_rows() {
    let (first, second) =
        (r#"{"id":1,"tags":["é"],"to":{"zip":"007"}}"#, r#"{"id":2,"tags":[],"to":null}"#);
    let texts = [
        format!("{first}\n{second}"),
        format!("\u{feff}{first}\r\n\r\n{second}\r\n"),
        format!("[\n{first},\n{second}\n]"),
        format!("{first}\n{second}").replace(',', ",\n  "),
        format!("{first}\n{{\"tags\":[],\"id\":2}}"),
    ];
    for text in texts {
        assert_eq!(
            Folder::new().with("f.json", &text).rows(ALL).await,
            format!("{first}\n{second}"),
            "{text}"
        );
    }
}

#[tokio::test]
async fn no_value_is_rounded_or_dropped() {
    let text = r#"{"big":18446744073709551617,"mixed":1,"code":"12","shape":{"a":1},"empty":{}}
                  {"big":0.5,"mixed":"n/a","code":"13","shape":[2],"late":true}"#;
    let expected = [
        r#"{"big":18446744073709551617.0,"mixed":"1","code":"12","shape":"{\"a\":1}","empty":"{}","late":null}"#,
        r#"{"big":0.5,"mixed":"n/a","code":"13","shape":"[2]","empty":null,"late":true}"#,
    ];
    assert_eq!(Folder::new().with("f.json", text).rows(ALL).await, expected.join("\n"));
}

#[tokio::test]
async fn what_does_not_fit_is_refused_with_its_line() {
    let cases = [
        ("{\"a\":[1]}\n{\"a\":[2]}\n{\"a\":[3,\"4\"]}", "line 3", "does not fit field a"),
        ("[{\"a\":{\"b\":1}},\n\n{\"a\":{\"c\":1}}]", "line 3", "field c is new"),
        ("{\"a\":1}\n{\"a\":1,\"a\":2}", "line 2", "appears twice"),
        ("{\"a\":1}\n\"text\"", "line 2", "not an object"),
        ("{\"a\":1}\n{\"a\":", "line 2", "not valid JSON"),
    ];
    for (text, line, cause) in cases {
        let sql = "SELECT * FROM read_json('@/f.json', sample_rows => 1)";
        Folder::new().with("f.json", text).refuses(sql, &["f.json", line, cause]).await;
    }
}

#[tokio::test]
async fn deep_nesting_becomes_text() {
    let folder = Folder::new()
        .with("f.json", format!("{{\"id\":1,\"a\":{}{}}}", "[".repeat(5000), "]".repeat(5000)));
    assert_eq!(folder.rows("SELECT id FROM '@/f.json'").await, "{\"id\":1}");
}

#[tokio::test]
async fn raw_records_suit_the_json_functions() {
    let folder = Folder::new().with("f.json", r#"{"user": {"name": "Åse", "age": 41}}"#);
    let sql = "SELECT json -> 'user' ->> 'name' AS name, json_get_int(json, 'user', 'age') AS age \
               FROM read_json('@/f.json', raw => true)";
    assert_eq!(folder.rows(sql).await, r#"{"name":"Åse","age":41}"#);
}

#[tokio::test]
async fn variants_give_up_their_fields() {
    let folder = Folder::new();
    let from = r#"FROM (SELECT parse_json(column1) v FROM (VALUES ('{"a":[{"n":7,"s":"x"}]}'), ('{"a":null}'), (NULL)))"#;
    let columns = "variant_get(v, '$.a[0]') part, variant_get(v, '$.a[0].n', 'bigint') n, \
                   variant_get(v, '$.a[0].s', 'string') s, try_variant_get(v, '$.a[0].s', 'int') bad, variant_to_json(v) j";
    let expected = [
        r#"{"part":{"n":7,"s":"x"},"n":7,"s":"x","bad":null,"j":"{\"a\":[{\"n\":7,\"s\":\"x\"}]}"}"#,
        r#"{"part":null,"n":null,"s":null,"bad":null,"j":"{\"a\":null}"}"#,
        r#"{"part":null,"n":null,"s":null,"bad":null,"j":null}"#,
    ];
    assert_eq!(folder.rows(&format!("SELECT {columns} {from}")).await, expected.join("\n"));
    folder
        .refuses(
            &format!("SELECT variant_get(v, '$.a[0].s', 'int') {from}"),
            &["Cannot cast string 'x'"],
        )
        .await;
    folder.refuses("SELECT variant_get('{}', '$.a')", &["must be a variant"]).await;
    folder
        .refuses(
            "SELECT variant_to_json(named_struct('metadata', X'ff', 'value', X'ff'))",
            &["version"],
        )
        .await;
}

#[tokio::test]
async fn what_is_not_json_is_quoted() {
    let folder = Folder::new().with("f.jsonl", "{\"a\":1}\n{\"a\":NaN}\n{\"a\":2}\n");
    folder.refuses("SELECT * FROM '@/f.jsonl'", &["line 2", "at NaN}"]).await;
}
