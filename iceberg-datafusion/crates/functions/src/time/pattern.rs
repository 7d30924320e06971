//! The patterns of Spark (`yyyy-MM-dd HH:mm`), PostgreSQL (`YYYY-MM-DD HH24:MI`) and `strftime` (`%F %R`).

use chrono::format::{Item, StrftimeItems};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const HALF_DAYS: [&str; 2] = ["AM", "PM"];

/// A number that a date or a time has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Part {
    Year,
    YearOfCentury,
    IsoYear,
    Quarter,
    Month,
    IsoWeek,
    /// Counted from the first of January.
    WeekOfYear,
    WeekOfMonth,
    DayOfYear,
    Day,
    /// From 1 for Monday.
    Weekday,
    /// From 1 for Sunday.
    WeekdayFromSunday,
    /// 1 before noon, and then 2.
    HalfDay,
    Hour,
    Hour1To12,
    Hour0To11,
    Hour1To24,
    Minute,
    Second,
    SecondOfDay,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Case {
    Upper,
    Lower,
    Title,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Token {
    Literal(char),
    /// With zeros in front, up to a width.
    Number(Part, usize),
    /// A name cut to `letters`, with spaces after it up to `width`.
    Name {
        part: Part,
        letters: usize,
        width: usize,
        case: Case,
    },
    /// So many digits of the second's fraction.
    Fraction(usize),
    /// `+01`, then the separator and the minutes: always, or only if there are any.
    Offset {
        separator: &'static str,
        has_minutes: bool,
        zero_is_z: bool,
    },
}

impl Token {
    fn part(&self) -> Option<Part> {
        match self {
            Self::Number(part, _) | Self::Name { part, .. } => Some(*part),
            _ => None,
        }
    }
}

impl Part {
    pub(super) fn names(self) -> &'static [&'static str] {
        match self {
            Self::Month => &MONTHS,
            Self::Weekday => &WEEKDAYS,
            _ => &HALF_DAYS,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    Spark,
    Postgres,
}

pub(super) enum Pattern {
    Strftime(Vec<Item<'static>>),
    Letters(Dialect, Vec<Token>),
}

impl Pattern {
    /// A pattern with a `%` is `strftime`'s, whatever the dialect.
    pub(super) fn new(text: &str, dialect: Dialect) -> Result<Self> {
        if text.contains('%') {
            let items = StrftimeItems::new(text).parse_to_owned();
            let unknown = |_| exec_datafusion_err!("the pattern '{text}' has an unknown % field");
            return items.map(Self::Strftime).map_err(unknown);
        }
        let (tokens, whose) = match dialect {
            Dialect::Spark => (spark(text), "Spark's, in which plain text stands in single quotes"),
            Dialect::Postgres => {
                (postgres(text), "PostgreSQL's, in which plain text stands in double quotes")
            }
        };
        match tokens {
            Ok(tokens) => Ok(Self::Letters(dialect, tokens)),
            Err(rest) => {
                let end = rest.char_indices().skip(1).find(|(_, next)| !rest.starts_with(*next));
                let letters = &rest[..end.map_or(rest.len(), |(index, _)| index)];
                exec_err!("'{letters}' is not supported in the pattern '{text}', read as {whose}")
            }
        }
    }

    /// Both dialects have the functions that parse. A pattern is PostgreSQL's, unless it makes sense
    /// only to Spark, or has an hour in Spark's spelling.
    pub(super) fn for_parsing(text: &str) -> Result<Self> {
        use Part::{DayOfYear, Hour, Hour0To11, Hour1To12, Hour1To24, Minute, Month};
        let (spark, postgres) =
            (Self::new(text, Dialect::Spark), Self::new(text, Dialect::Postgres));
        let has_hour = |pattern: &Self| pattern.has(&[Hour, Hour0To11, Hour1To12, Hour1To24]);
        let is_sensible = |pattern: &Self| {
            let has_lone_minute = pattern.has(&[Minute]) && !has_hour(pattern);
            let has_two_days = pattern.has(&[DayOfYear]) && pattern.has(&[Month]);
            !(pattern.repeats_a_part() || has_lone_minute || has_two_days)
        };
        match (spark, postgres) {
            (Ok(spark), _) if is_sensible(&spark) && has_hour(&spark) => Ok(spark),
            (_, Ok(postgres)) if !postgres.repeats_a_part() => Ok(postgres),
            (Ok(spark), _) if is_sensible(&spark) => Ok(spark),
            (Err(error), Err(_)) if text.contains("yy") => Err(error),
            (_, Err(error)) => Err(error),
            _ => exec_err!("the pattern '{text}' has a field twice"),
        }
    }

    fn parts(&self) -> impl Iterator<Item = Part> {
        let tokens = match self {
            Self::Letters(_, tokens) => tokens.as_slice(),
            Self::Strftime(_) => &[],
        };
        tokens.iter().filter_map(Token::part)
    }

    fn has(&self, any_of: &[Part]) -> bool {
        self.parts().any(|part| any_of.contains(&part))
    }

    fn repeats_a_part(&self) -> bool {
        self.parts().any(|part| self.parts().filter(|other| *other == part).count() > 1)
    }
}

/// Compiles the pattern of each row, unless it is that of the row before.
pub(super) struct LastPattern<'a>(Option<(&'a str, Pattern)>);

impl<'a> LastPattern<'a> {
    pub(super) fn new() -> Self {
        Self(None)
    }

    pub(super) fn get(
        &mut self,
        text: &'a str,
        compile: impl FnOnce(&str) -> Result<Pattern>,
    ) -> Result<&Pattern> {
        let last = match self.0.take().filter(|(last, _)| *last == text) {
            Some(last) => last,
            None => (text, compile(text)?),
        };
        Ok(&self.0.insert(last).1)
    }
}

/// The tokens, or else the rest of the text from where it is not understood.
fn spark(mut rest: &str) -> Result<Vec<Token>, &str> {
    use Token::{Fraction, Literal, Name, Number, Offset};
    let (mut tokens, mut is_quoted) = (Vec::new(), false);
    while let Some(letter) = rest.chars().next() {
        let is_field = !is_quoted && (letter.is_ascii_alphabetic() || "[]{}#".contains(letter));
        if !is_field {
            let is_escape = rest.starts_with("''");
            match letter == '\'' && !is_escape {
                true => is_quoted = !is_quoted,
                false => tokens.push(Literal(letter)),
            }
            rest = &rest[letter.len_utf8() + usize::from(is_escape)..];
            continue;
        }
        let count = rest.len() - rest.trim_start_matches(letter).len();
        let letters = if count == 4 { usize::MAX } else { 3 };
        let name = |part| Name { part, letters, width: 0, case: Case::Title };
        tokens.push(match (letter, count) {
            ('y', 2) => Number(Part::YearOfCentury, 2),
            ('y', ..=6) => Number(Part::Year, count),
            ('Q' | 'q', ..=2) => Number(Part::Quarter, count),
            ('M' | 'L', ..=2) => Number(Part::Month, count),
            ('M' | 'L', ..=4) => name(Part::Month),
            ('D', ..=3) => Number(Part::DayOfYear, count),
            ('d', ..=2) => Number(Part::Day, count),
            ('E', ..=4) => name(Part::Weekday),
            ('a', 1) => name(Part::HalfDay),
            ('H', ..=2) => Number(Part::Hour, count),
            ('h', ..=2) => Number(Part::Hour1To12, count),
            ('K', ..=2) => Number(Part::Hour0To11, count),
            ('k', ..=2) => Number(Part::Hour1To24, count),
            ('m', ..=2) => Number(Part::Minute, count),
            ('s', ..=2) => Number(Part::Second, count),
            ('S', ..=9) => Fraction(count),
            ('X' | 'x', ..=3) => Offset {
                separator: if count == 3 { ":" } else { "" },
                has_minutes: count > 1,
                zero_is_z: letter == 'X',
            },
            ('Z', ..=3) => Offset { separator: "", has_minutes: true, zero_is_z: false },
            _ => return Err(rest),
        });
        rest = &rest[count..];
    }
    if is_quoted { Err("'") } else { Ok(tokens) }
}

/// Where one keyword starts another, the longer comes first.
const POSTGRES: [(&str, Token); 38] = {
    use Token::{Fraction, Number};
    const fn name(part: Part, letters: usize, width: usize) -> Token {
        Token::Name { part, letters, width, case: Case::Upper }
    }
    const fn offset(separator: &'static str, has_minutes: bool) -> Token {
        Token::Offset { separator, has_minutes, zero_is_z: false }
    }
    [
        ("YYYY", Number(Part::Year, 4)),
        ("YY", Number(Part::YearOfCentury, 2)),
        ("IYYY", Number(Part::IsoYear, 4)),
        ("IW", Number(Part::IsoWeek, 2)),
        ("ID", Number(Part::Weekday, 1)),
        ("Q", Number(Part::Quarter, 1)),
        ("MONTH", name(Part::Month, 9, 9)),
        ("MON", name(Part::Month, 3, 0)),
        ("MM", Number(Part::Month, 2)),
        ("WW", Number(Part::WeekOfYear, 2)),
        ("W", Number(Part::WeekOfMonth, 1)),
        ("DAY", name(Part::Weekday, 9, 9)),
        ("DDD", Number(Part::DayOfYear, 3)),
        ("DD", Number(Part::Day, 2)),
        ("DY", name(Part::Weekday, 3, 0)),
        ("D", Number(Part::WeekdayFromSunday, 1)),
        ("AM", name(Part::HalfDay, 2, 0)),
        ("PM", name(Part::HalfDay, 2, 0)),
        ("HH24", Number(Part::Hour, 2)),
        ("HH12", Number(Part::Hour1To12, 2)),
        ("HH", Number(Part::Hour1To12, 2)),
        ("MI", Number(Part::Minute, 2)),
        ("SSSSS", Number(Part::SecondOfDay, 1)),
        ("SSSS", Number(Part::SecondOfDay, 1)),
        ("SS", Number(Part::Second, 2)),
        ("MS", Fraction(3)),
        ("US", Fraction(6)),
        ("FF1", Fraction(1)),
        ("FF2", Fraction(2)),
        ("FF3", Fraction(3)),
        ("FF4", Fraction(4)),
        ("FF5", Fraction(5)),
        ("FF6", Fraction(6)),
        ("FF9", Fraction(9)),
        ("TZH:TZM", offset(":", true)),
        ("TZHTZM", offset("", true)),
        ("OF", offset(":", false)),
        ("\\\"", Token::Literal('"')),
    ]
};

fn postgres(mut rest: &str) -> Result<Vec<Token>, &str> {
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        if let Some(quoted) = rest.strip_prefix('"') {
            let (text, after) = quoted.split_once('"').unwrap_or((quoted, ""));
            if text.contains('\\') {
                return Err("\\");
            }
            tokens.extend(text.chars().map(Token::Literal));
            rest = after;
            continue;
        }
        // The prefix FM drops the padding of one field.
        let unpadded = rest.strip_prefix("FM").or_else(|| rest.strip_prefix("fm"));
        let field = unpadded.unwrap_or(rest);
        let found = POSTGRES.iter().find_map(|(keyword, token)| {
            let written =
                field.get(..keyword.len()).filter(|at| at.eq_ignore_ascii_case(keyword))?;
            let case = match written {
                _ if written == *keyword => Case::Upper,
                _ if written == keyword.to_lowercase() => Case::Lower,
                _ if matches!(token, Token::Name { .. }) => Case::Title,
                _ => return None,
            };
            let padded = |width| if unpadded.is_some() { 0 } else { width };
            let token = match *token {
                Token::Number(part, width) => Token::Number(part, padded(width)),
                Token::Name { part, letters, width, case: _ } => {
                    Token::Name { part, letters, width: padded(width), case }
                }
                other => other,
            };
            Some((token, &field[keyword.len()..]))
        });
        let (token, after) = match found {
            Some(found) => found,
            None if first.is_ascii_alphabetic() => return Err(rest),
            None => (Token::Literal(first), &rest[first.len_utf8()..]),
        };
        tokens.push(token);
        rest = after;
    }
    Ok(tokens)
}
