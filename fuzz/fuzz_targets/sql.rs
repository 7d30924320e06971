//! The SQL parser and the splitting of scripts. Nothing is run.
#![no_main]

use iceberg_datafusion::script;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    script::holds_secrets(&text);
    for piece in script::split(&text) {
        let sql = piece.text();
        assert!(text[piece.offset()..].starts_with(sql));
        match script::check_syntax(sql) {
            Ok(()) => script::check_syntax(&format!("/* é */\r\n{sql}\n;")).unwrap(),
            Err(error) => {
                let is_internal = error.message().starts_with("Internal error");
                assert!(!is_internal, "{error}");
                assert!(error.position().is_none_or(|at| sql.get(at.byte_range()).is_some()));
            }
        }
    }
});
