//! Works out how a CSV file spells its numbers and dates. Where two readings fit, it asks.

use arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result};

use super::records::Record;
use super::settings::Settings;
use crate::faults::fault;
use crate::values::Notation;

/// Whether the decimal mark is a comma, and the mark between thousands. The plain notation is first.
const MARKS: [(bool, Option<char>); 9] = [
    (false, None),
    (true, None),
    (false, Some(',')),
    (true, Some('.')),
    (false, Some('\'')),
    (false, Some('\u{a0}')),
    (true, Some('\u{a0}')),
    (false, Some('\u{202f}')),
    (true, Some('\u{202f}')),
];

const DATE_FORMATS: [&str; 14] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%Y/%m/%d",
    "%d/%m/%y",
    "%m/%d/%y",
    "%y/%m/%d",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d-%B-%y",
    "%B %d, %Y",
    "%Y年%m月%d日",
];

const MARK_OPTIONS: &str = "decimal => '.' or ',', or thousands => '.' or ','";

fn in_each_marks(amounts: bool) -> [Notation; MARKS.len()] {
    MARKS.map(|(decimal_comma, thousands)| Notation {
        decimal_comma,
        thousands,
        amounts,
        ..Notation::default()
    })
}

/// Whether this is a number with any of the marks in use around the world.
pub(super) fn is_number_somewhere(text: &str) -> bool {
    in_each_marks(false).iter().any(|notation| notation.plain_number(text).is_some())
}

/// The options that read this cell, if it is a fraction with spaces between its thousands. A whole
/// number that is spaced so could as well be a telephone number.
pub(super) fn options_for_spaces(text: &str) -> Option<String> {
    let mark = text.chars().find(|c| matches!(c, '.' | ','))?;
    let notation =
        Notation { decimal_comma: mark == ',', thousands: Some(' '), ..Notation::default() };
    notation.plain_number(text).map(|_| format!("decimal => '{mark}', thousands => ' '"))
}

fn in_each_date_format() -> [Notation; DATE_FORMATS.len()] {
    DATE_FORMATS
        .map(|format| Notation { date_format: Some(format.to_owned()), ..Notation::default() })
}

/// Whether some notation reads this cell as its declared type. A cell that none reads is a misfit, and must not
/// keep the rest of its column from being weighed.
fn could_be(cell: &str, data_type: &DataType, settings: &Settings) -> bool {
    match data_type {
        DataType::Date32 | DataType::Timestamp(..) => {
            in_each_date_format().iter().any(|notation| notation.timestamp(cell, false).is_some())
        }
        _ => {
            data_type.is_numeric()
                && in_each_marks(settings.notation.amounts)
                    .iter()
                    .any(|notation| notation.plain_number(cell).is_some())
        }
    }
}

/// The values of one column in the first rows, each with its line.
struct Column<'a> {
    name: &'a str,
    cells: Vec<(u64, &'a str)>,
}

pub(super) struct Sample<'a> {
    file: &'a str,
    columns: Vec<Column<'a>>,
    is_declared: bool,
}

impl<'a> Sample<'a> {
    pub(super) fn new(
        file: &'a str,
        names: &'a [String],
        rows: &'a [Record],
        settings: &Settings,
    ) -> Self {
        let column = |(index, name): (usize, &'a String)| {
            let cells =
                rows.iter().filter_map(|row| Some((row.line, row.cells.get(index)?.trim())));
            let declared = settings.columns.as_ref().map(|fields| {
                let field =
                    fields.iter().find(|field| field.name().to_lowercase() == name.to_lowercase());
                field.map_or(&DataType::Null, |field| field.data_type())
            });
            let counts = |cell| {
                settings.is_value(cell)
                    && declared.is_none_or(|data_type| could_be(cell, data_type, settings))
            };
            Column { name, cells: cells.filter(|(_, cell)| counts(cell)).collect() }
        };
        let columns = names.iter().enumerate().filter(|(_, name)| !settings.keeps_as_text(name));
        Self {
            file,
            is_declared: settings.columns.is_some(),
            columns: columns.map(column).filter(|column| !column.cells.is_empty()).collect(),
        }
    }

    pub(super) fn notation(&self, delimiter: u8, settings: &Settings) -> Result<Notation> {
        let mut notation = settings.notation.clone();
        (notation.decimal_comma, notation.thousands) =
            match (settings.decimal_comma, notation.thousands) {
                (None, None) => self.marks(delimiter, notation.amounts)?,
                (decimal_comma, thousands) => (decimal_comma.unwrap_or(false), thousands),
            };
        if notation.date_format.is_none() && notation.timestamp_format.is_none() {
            notation.date_format = self.date_format()?;
        }
        Ok(notation)
    }

    /// The columns that some of the notations read whole, and the notations that read all of those.
    fn narrow(
        &self,
        mut notations: Vec<Notation>,
        reads: impl Fn(&Notation, &str) -> bool,
    ) -> (Vec<&Column<'a>>, Vec<Notation>) {
        let fits = |notation: &Notation, column: &Column| {
            column.cells.iter().all(|(_, cell)| reads(notation, cell))
        };
        let columns: Vec<_> = self
            .columns
            .iter()
            .filter(|column| notations.iter().any(|notation| fits(notation, column)))
            .collect();
        notations.retain(|notation| columns.iter().all(|column| fits(notation, column)));
        (columns, notations)
    }

    fn marks(&self, delimiter: u8, amounts: bool) -> Result<(bool, Option<char>)> {
        let notations = in_each_marks(amounts);
        let plain = notations[0].clone();
        let (columns, notations) =
            self.narrow(notations.into(), |notation, cell| notation.plain_number(cell).is_some());
        let Some(first) = notations.first() else {
            let place = find(&columns, |cell| plain.plain_number(cell).is_none());
            return place
                .map_or(Ok(MARKS[0]), |place| Err(self.clash(place, "number", MARK_OPTIONS)));
        };
        let marks = (first.decimal_comma, first.thousands);
        // Semicolons come from where 1,5 is 1.5 and 1.234 is 1234. Elsewhere a point is just a point.
        if marks == MARKS[0] && delimiter != b';' {
            return Ok(marks);
        }
        let has_fractions = find(&columns, |cell| {
            first.plain_number(cell).is_some_and(|number| number.contains('.'))
        })
        .is_some();
        let is_expected = (!first.decimal_comma || delimiter == b';')
            && (first.thousands.is_none() || has_fractions);
        let is_doubtful = |cell: &str| {
            let number = first.plain_number(cell);
            notations.iter().any(|other| other.plain_number(cell) != number)
                || (!is_expected && plain.plain_number(cell) != number)
        };
        match find(&columns, is_doubtful) {
            Some(place) => Err(self.doubt(place, "number", MARK_OPTIONS)),
            None => Ok(marks),
        }
    }

    fn date_format(&self) -> Result<Option<String>> {
        let notations = in_each_date_format();
        let (columns, notations) = self
            .narrow(notations.into(), |notation, cell| notation.timestamp(cell, false).is_some());
        let Some(place) =
            find(&columns, |cell| Notation::default().timestamp(cell, false).is_none())
        else {
            return Ok(None);
        };
        let formats: Vec<_> =
            notations.into_iter().filter_map(|notation| notation.date_format).collect();
        match &formats[..] {
            [] => Err(self.clash(place, "date", "the date_format of the column that matters")),
            [_] => Ok(formats.into_iter().next()),
            _ => Err(self.doubt(
                place,
                "date",
                &format!("date_format => '{}'", formats.join("' or '")),
            )),
        }
    }

    fn doubt(&self, place: Place, kind: &str, options: &str) -> DataFusionError {
        self.refusal(place, &format!("can be read as a {kind} in more than one way"), options)
    }

    fn clash(&self, place: Place, kind: &str, options: &str) -> DataFusionError {
        self.refusal(
            place,
            &format!("is a {kind} in another notation than other columns use"),
            options,
        )
    }

    fn refusal(&self, (column, line, cell): Place, cause: &str, options: &str) -> DataFusionError {
        let remedy = match self.is_declared {
            true => format!("use read_csv with {options}, or declare {column} as STRING"),
            false => format!(
                "use read_csv with {options}, or keep it as text with text_columns => '{column}'"
            ),
        };
        fault(self.file, line, format!("{cell} {cause}; {remedy}"))
    }
}

/// The column, line and text of a cell.
type Place<'a> = (&'a str, u64, &'a str);

/// The first cell that passes a test.
fn find<'a>(columns: &[&Column<'a>], test: impl Fn(&str) -> bool) -> Option<Place<'a>> {
    columns.iter().find_map(|column| {
        column
            .cells
            .iter()
            .find(|(_, cell)| test(cell))
            .map(|&(line, cell)| (column.name, line, cell))
    })
}
