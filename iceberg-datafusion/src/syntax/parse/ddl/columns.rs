//! Parsing types, column definitions, partition fields and sort keys.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use iceberg_core::spec::{Field, Geospatial, NullOrder, SortDirection, Transform, Type};
use icesql_functions::Dialect;

use crate::error::{error_at, hinted};
use crate::names;
use crate::syntax::ast::ddl::{ColumnType, PartitionField, SortKey, Term};
use crate::syntax::parse::{MAX_NESTING, Words};

/// The types that take no parameter, under all their names.
const SIMPLE_TYPES: [(&[&str], Type); 15] = [
    (&["boolean", "bool"], Type::Boolean),
    (&["int", "integer", "smallint", "tinyint", "short", "byte", "int2", "int4"], Type::Int),
    (&["bigint", "long", "int8"], Type::Long),
    (&["float", "real", "float4"], Type::Float),
    (&["float8"], Type::Double),
    (&["date"], Type::Date),
    (&["timestamp_ntz", "datetime"], Type::Timestamp),
    (&["timestamptz", "timestamp_ltz"], Type::Timestamptz),
    (&["timestamp_ns"], Type::TimestampNs),
    (&["timestamptz_ns"], Type::TimestamptzNs),
    (&["string", "text"], Type::String),
    (&["uuid"], Type::Uuid),
    (&["binary", "varbinary", "bytea", "blob"], Type::Binary),
    (&["variant"], Type::Variant),
    (&["unknown", "void"], Type::Unknown),
];
const OTHER_TYPES: [&str; 9] =
    ["double", "decimal", "time", "timestamp", "varchar", "fixed", "array", "map", "struct"];

/// `type [NOT NULL] [DEFAULT value] [COMMENT 'text']`.
pub(super) fn column_type(parser: &mut Parser<'_>) -> Result<ColumnType> {
    let mut column =
        ColumnType { ty: data_type(parser)?, required: false, comment: None, default: None };
    let mut nullability_given = false;
    loop {
        if !nullability_given && (parser.sees("NOT NULL") || parser.sees("NULL")) {
            (nullability_given, column.required) = (true, parser.eat("NOT"));
            parser.eat("NULL");
        } else if column.comment.is_none() && parser.eat("COMMENT") {
            column.comment = Some(parser.string()?);
        } else if column.default.is_none() && parser.eat("DEFAULT") {
            // Not a whole expression, which would take in a NOT NULL after it.
            column.default = Some(parser.operand()?);
        } else {
            refuse_constraint(parser, &["PRIMARY KEY", "UNIQUE", "REFERENCES", "CHECK"])?;
            return Ok(column);
        }
    }
}

pub(super) fn refuse_constraint(parser: &Parser<'_>, phrases: &[&str]) -> Result<()> {
    let Some(phrase) = phrases.iter().find(|phrase| parser.sees(phrase)) else { return Ok(()) };
    let hint = "to mark the columns that identify a row, use ALTER TABLE ... SET IDENTIFIER FIELDS";
    Err(hinted(parser.here(), format!("Iceberg enforces no {phrase}"), Some(hint.to_owned())))
}

pub(super) fn data_type(parser: &mut Parser<'_>) -> Result<Type> {
    data_type_in(parser, Dialect::Icesql)
}

/// A type as a query names it. In Spark's, a `TIMESTAMP` is an instant.
pub(crate) fn data_type_in(parser: &mut Parser<'_>, dialect: Dialect) -> Result<Type> {
    let mut types = Types { parser, dialect, closed_ahead: false, depth: 0 };
    let ty = types.any()?;
    if types.closed_ahead {
        Err(error_at(parser.get_current_token().span, "syntax error: one > too many"))
    } else {
        Ok(ty)
    }
}

struct Types<'p, 'a> {
    parser: &'p mut Parser<'a>,
    dialect: Dialect,
    /// `>>` is one token. After its first half has been used, this stands for the second.
    closed_ahead: bool,
    depth: usize,
}

impl Types<'_, '_> {
    fn any(&mut self) -> Result<Type> {
        if !matches!(self.parser.peek_token_ref().token, Token::Word(_)) {
            return self.parser.unexpected("a type");
        }
        let name = self.parser.parse_identifier()?;
        let lower = name.value.to_lowercase();
        let mut ty = match lower.as_str() {
            "array" | "list" | "map" | "struct" => self.nested(&lower)?,
            "geometry" | "geography" => geospatial(self.parser, &name, lower == "geography")?,
            "timestamp" if self.dialect == Dialect::Spark => {
                primitive(self.parser, &name, "timestamptz")?
            }
            _ => primitive(self.parser, &name, &lower)?,
        };
        while !self.closed_ahead
            && (self.parser.consume_tokens(&[Token::LBracket, Token::RBracket])
                || self.parser.eat("ARRAY"))
        {
            ty = Type::List(Box::new(Field::optional(0, "element", ty)));
        }
        Ok(ty)
    }

    fn nested(&mut self, kind: &str) -> Result<Type> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(error_at(
                self.parser.here(),
                format!("the type nests more than {MAX_NESTING} levels deep"),
            ));
        }
        self.parser.expect_token(&Token::Lt)?;
        let ty = match kind {
            "struct" => {
                let mut fields = vec![self.struct_field()?];
                while self.comma() {
                    fields.push(self.struct_field()?);
                }
                Type::Struct(fields)
            }
            "map" => {
                let key = Box::new(self.field("key")?.with_required(true));
                if !self.comma() {
                    return self.parser.unexpected("a comma and the type of the map's values");
                }
                Type::Map { key, value: Box::new(self.field("value")?) }
            }
            _ => Type::List(Box::new(self.field("element")?)),
        };
        if !std::mem::take(&mut self.closed_ahead) && !self.parser.consume_token(&Token::Gt) {
            self.closed_ahead = self.parser.consume_token(&Token::ShiftRight);
            if !self.closed_ahead {
                return self.parser.unexpected(">");
            }
        }
        self.depth -= 1;
        Ok(ty)
    }

    fn comma(&mut self) -> bool {
        !self.closed_ahead && self.parser.consume_token(&Token::Comma)
    }

    fn field(&mut self, name: &str) -> Result<Field> {
        let field = Field::optional(0, name, self.any()?);
        Ok(field.with_required(!self.closed_ahead && self.parser.eat("NOT NULL")))
    }

    fn struct_field(&mut self) -> Result<Field> {
        let name = self.parser.parse_identifier()?;
        let _ = self.parser.consume_token(&Token::Colon);
        let field = self.field(&name.value)?;
        Ok(if !self.closed_ahead && self.parser.eat("COMMENT") {
            field.with_doc(self.parser.string()?)
        } else {
            field
        })
    }
}

/// The parameters `[(crs [, algorithm])]`. A number is an EPSG code, as Spark writes it.
fn geospatial(parser: &mut Parser<'_>, name: &Ident, is_geography: bool) -> Result<Type> {
    let parameter = |parser: &mut Parser<'_>| match parser.peek_token_ref().token {
        Token::Number(..) => parser.number().map(|code: u32| match code {
            // Both have longitude first.
            4326 => "OGC:CRS84".to_owned(),
            code => format!("EPSG:{code}"),
        }),
        _ => parser.string(),
    };
    let given = if parser.next_is(&Token::LParen) { parser.list(parameter)? } else { Vec::new() };
    let algorithm = given.get(1).map_or(Geospatial::SPHERICAL.into(), |name| name.to_lowercase());
    let ty =
        Geospatial { crs: given.first().cloned(), algorithm: is_geography.then_some(algorithm) };
    ty.to_type().filter(|_| given.len() <= 1 + usize::from(is_geography)).ok_or_else(|| {
        error_at(name.span, "write geometry('crs') or geography('crs', 'spherical'); the other algorithms are vincenty, thomas, andoyer and karney")
    })
}

fn primitive(parser: &mut Parser<'_>, name: &Ident, lower: &str) -> Result<Type> {
    let parameters: Vec<u32> =
        if parser.next_is(&Token::LParen) { parser.list(Words::number)? } else { Vec::new() };
    let invalid = |why: &str| Err(error_at(name.span, why));
    Ok(match (lower, parameters.as_slice()) {
        ("double", []) => {
            parser.eat("PRECISION");
            Type::Double
        }
        ("decimal" | "numeric" | "dec", digits) => {
            match (digits.first().unwrap_or(&10), digits.get(1).unwrap_or(&0)) {
                (&precision @ 1..=38, &scale) if scale <= precision && digits.len() <= 2 => {
                    Type::Decimal { precision: precision as u8, scale: scale as i8 }
                }
                _ => {
                    return invalid(
                        "a decimal has a precision from 1 to 38, and a scale from 0 to its precision",
                    );
                }
            }
        }
        // Iceberg has no bounded strings, and Spark too stores these as plain ones.
        ("varchar" | "char" | "character", [] | [_]) => {
            if parser.eat("VARYING") && parser.next_is(&Token::LParen) {
                parser.list(Words::number::<u32>)?;
            }
            Type::String
        }
        ("float", [1..=24]) => Type::Float,
        ("float", [25..=53]) => Type::Double,
        ("fixed" | "binary", &[length @ 1..=0x7fff_ffff]) => Type::Fixed(length),
        ("fixed", _) => return invalid("fixed needs a length, as in fixed(16)"),
        ("time", [] | [0..=6]) => {
            parser.eat("WITHOUT TIME ZONE");
            Type::Time
        }
        ("timestamp" | "timestamptz", digits @ ([] | [0..=9])) => {
            let zoned = lower == "timestamptz"
                || (!parser.eat("WITHOUT TIME ZONE")
                    && parser.eat_any(&["WITH TIME ZONE", "WITH LOCAL TIME ZONE"]));
            match (zoned, digits.iter().any(|digits| *digits > 6)) {
                (false, false) => Type::Timestamp,
                (true, false) => Type::Timestamptz,
                (false, true) => Type::TimestampNs,
                (true, true) => Type::TimestamptzNs,
            }
        }
        _ => match SIMPLE_TYPES.into_iter().find(|(names, _)| names.contains(&lower)) {
            Some((_, ty)) if parameters.is_empty() => ty,
            None if !OTHER_TYPES.contains(&lower) => {
                let simple = SIMPLE_TYPES.map(|(names, _)| names).concat();
                return Err(names::unknown("type", name, simple.into_iter().chain(OTHER_TYPES)));
            }
            _ => return invalid(&format!("the type {name} does not take these parameters")),
        },
    })
}

/// `term [AS name]`.
pub(super) fn partition_field(parser: &mut Parser<'_>) -> Result<PartitionField> {
    Ok(PartitionField {
        term: term(parser)?,
        name: parser.eat("AS").then(|| parser.parse_identifier()).transpose()?,
    })
}

/// `term [ASC | DESC] [NULLS FIRST | NULLS LAST]`, with Spark's defaults.
pub(crate) fn sort_key(parser: &mut Parser<'_>) -> Result<SortKey> {
    let term = term(parser)?;
    let descending = !parser.eat("ASC") && parser.eat("DESC");
    let nulls_first = parser.eat("NULLS FIRST") || (!parser.eat("NULLS LAST") && !descending);
    let direction = if descending { SortDirection::Descending } else { SortDirection::Ascending };
    Ok(SortKey {
        term,
        direction,
        null_order: if nulls_first { NullOrder::First } else { NullOrder::Last },
    })
}

/// A column, or a transform of one. A number may come before the column, as in Spark, or after it.
pub(super) fn term(parser: &mut Parser<'_>) -> Result<Term> {
    if parser.peek_nth_token_ref(1).token != Token::LParen {
        return Ok(Term { column: parser.path()?, transform: Transform::Identity });
    }
    let name = parser.parse_identifier()?;
    let (mut numbers, mut columns) = (Vec::<u32>::new(), Vec::new());
    parser.list(|parser| {
        match parser.peek_token_ref().token {
            Token::Number(..) => numbers.push(parser.number()?),
            _ => columns.push(parser.path()?),
        }
        Ok(())
    })?;
    let lower = name.value.to_lowercase();
    let (transform, usage) = match (lower.strip_suffix('s').unwrap_or(&lower), numbers.as_slice()) {
        ("bucket", &[count @ 1..=0x7fff_ffff]) => (Some(Transform::Bucket(count)), "(16, column)"),
        ("truncate", &[width @ 1..=0x7fff_ffff]) => {
            (Some(Transform::Truncate(width)), "(4, column)")
        }
        ("bucket" | "truncate", _) => (None, "(n, column), where n is 1 or more"),
        (other, numbers) => {
            let transform = match other {
                "identity" => Transform::Identity,
                "year" => Transform::Year,
                "month" => Transform::Month,
                "day" | "date" => Transform::Day,
                "hour" | "date_hour" => Transform::Hour,
                "void" => Transform::Void,
                _ => {
                    return Err(names::unknown(
                        "transform",
                        &name,
                        ["bucket", "truncate", "year", "month", "day", "hour"],
                    ));
                }
            };
            (numbers.is_empty().then_some(transform), "(column)")
        }
    };
    match (transform, <[_; 1]>::try_from(columns)) {
        (Some(transform), Ok([column])) => Ok(Term { column, transform }),
        _ => Err(error_at(name.span, format!("this transform is written {lower}{usage}"))),
    }
}
