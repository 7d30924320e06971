//! The 22 queries: tpchgen's templates, filled with the specification's validation parameters.

use benches::Result;

/// The values of `:1`, `:2` and so on for each query, and the rows to return if it limits them.
const PARAMETERS: [(&[&str], Option<u32>); 22] = [
    (&["90"], None),
    (&["15", "BRASS", "EUROPE"], Some(100)),
    (&["BUILDING", "1995-03-15"], Some(10)),
    (&["1993-07-01"], None),
    (&["ASIA", "1994-01-01"], None),
    (&["1994-01-01", "0.06", "24"], None),
    (&["FRANCE", "GERMANY"], None),
    (&["BRAZIL", "AMERICA", "ECONOMY ANODIZED STEEL"], None),
    (&["green"], None),
    (&["1993-10-01"], Some(20)),
    (&["GERMANY"], None),
    (&["MAIL", "SHIP", "1994-01-01"], None),
    (&["special", "requests"], None),
    (&["1995-09-01"], None),
    (&["1996-01-01"], None),
    (&["Brand#45", "MEDIUM POLISHED", "49", "14", "23", "45", "19", "3", "36", "9"], None),
    (&["Brand#23", "MED BOX"], None),
    (&["300"], Some(100)),
    (&["Brand#12", "Brand#23", "Brand#34", "1", "10", "20"], None),
    (&["forest", "1994-01-01", "CANADA"], None),
    (&["SAUDI ARABIA"], Some(100)),
    (&["13", "31", "23", "29", "30", "18", "17"], None),
];

/// One statement that every engine accepts.
pub(crate) fn text(number: u8, scale: f64) -> Result<String> {
    let template =
        tpchgen::q_and_a::queries::query(number.into()).ok_or("there is no such query")?;
    let (values, limit) = PARAMETERS[usize::from(number) - 1];
    let mut sql = template.to_owned();
    // Backwards, so that `:1` does not match the start of `:10`.
    for (index, value) in values.iter().enumerate().rev() {
        sql = sql.replace(&format!(":{}", index + 1), value);
    }
    sql = match number {
        1 => sql.replace("day (3)", "day"),
        // Stock DataFusion would do these sums in floating point, and miss 0.07.
        6 => sql.replace("0.06 - 0.01", "0.05").replace("0.06 + 0.01", "0.07"),
        11 => sql.replace(":2", &format!("{:.10}", 0.0001 / scale)),
        15 => {
            let sql = sql.replace("drop view revenue:s;", "").replace("revenue:s", "revenue");
            sql.replace("create view", "with").replacen(" as\n", " as (\n", 1).replacen(';', ")", 1)
        }
        _ => sql,
    };
    let sql = sql.trim().trim_end_matches(';');
    Ok(limit.map_or_else(|| sql.to_owned(), |rows| format!("{sql}\nlimit {rows}")))
}
