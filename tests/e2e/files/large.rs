//! Text files of several megabytes, which are read in chunks.

use super::Folder;

const ROWS: usize = 3000;
const SUMMARY: &str = "SELECT count(*), sum(id), sum(length(note)), arrow_typeof(max(amount)), bool_and(id = position - 1)
    FROM (SELECT *, row_number() OVER () AS position FROM";

fn note(id: usize) -> String {
    format!("a \"{id:04}\",\n{}", "é".repeat(500))
}

/// `amount` is whole but in one late row. Each record takes two lines.
fn csv(line_end: &str) -> String {
    let row = |id| {
        format!(
            "{id},{},\"{}\"{line_end}",
            if id == 2500 { "0.5" } else { "1" },
            note(id).replace('"', "\"\"")
        )
    };
    format!("id,amount,note{line_end}{}", (0..ROWS).map(row).collect::<String>())
}

fn objects() -> Vec<String> {
    let object = |id| {
        format!(
            "{{\"id\":{id},\"amount\":{},\"note\":{:?}}}",
            if id == 2500 { "0.5" } else { "1" },
            note(id)
        )
    };
    (0..ROWS).map(object).collect()
}

#[tokio::test]
async fn every_row_comes_once_and_in_order() {
    let expected = format!("{ROWS}|{}|{}|Float64|true", ROWS * (ROWS - 1) / 2, ROWS * 510);
    let files = [
        ("lf.csv", csv("\n")),
        ("crlf.csv", csv("\r\n")),
        ("gaps.csv", csv("\n").replace("\n1800,", "\n,,\n\n1800,")),
        ("lines.json", objects().join("\n")),
        ("late_break.json", objects().join("\r\n").replace("{\"id\":1800,", "{\n\"id\":1800,")),
        ("array.json", format!("[{}]", objects().join(","))),
        ("tall_array.json", format!(" [\n{}\n]\n", objects().join(" ,\n"))),
    ];
    for (name, text) in files {
        let summary = Folder::new().with(name, text).cells(&format!("{SUMMARY} '@/{name}')")).await;
        assert_eq!(summary, [expected.as_str()], "{name}");
    }
}

#[tokio::test]
async fn a_late_fault_is_reported_with_its_line() {
    let (csv, lines) = (csv("\n"), objects().join("\n"));
    let cases = [
        ("f.csv", csv.replace("\n2800,1,", "\n2800,1,2,"), ["line 5602", "4 cells"]),
        ("f.csv", csv.replace("\n2800,1,", "\n2800,N/A,"), ["line 5602", "N/A"]),
        ("f.csv", csv.clone() + "Total,3000,\n", ["line 6002", "total"]),
        (
            "f.json",
            lines.replace("{\"id\":2800,", "{\"id\":2800,,"),
            ["line 2801", "not valid JSON"],
        ),
        ("f.json", format!("[\n{}", objects().join(",\n")), ["line 3001", "cut short"]),
        (
            "f.json",
            format!("[\n{},]", objects().join(",\n")),
            ["line 3001", "element 3001 of the array is not valid JSON"],
        ),
    ];
    for (name, text, parts) in cases {
        Folder::new()
            .with(name, text)
            .refuses(&format!("SELECT count(*) FROM '@/{name}'"), &parts)
            .await;
    }
}

#[tokio::test]
async fn a_late_bad_record_can_be_skipped() {
    let folder = Folder::new()
        .with("f.csv", csv("\n").replace("\n2000,1,", "\n2000,1,2,"))
        .with("f.json", objects().join("\n").replace("{\"id\":2000,", "{\"id\":2000,,"));
    for format in ["csv", "json"] {
        let sql = format!(
            "SELECT count(*), max(id) FROM read_{format}('@/f.{format}', errors => 'skip')"
        );
        assert_eq!(folder.cells(&sql).await, ["2999|2999"]);
    }
}
