//! `sql`: the user's own queries over the history.

use rusqlite::types::ValueRef;
use serde_json::Value;

use super::output::{self, PLAIN};
use super::{CliError, Context, Outcome};
use crate::base::Json;
use crate::base::text::printable;
use crate::config::dialect::free_name;
use crate::daemon::control;
use crate::stats::open_read_only;

pub fn run(context: &Context, query: &str, as_csv: bool) -> Outcome {
    context.home.create()?;
    context.tell_daemon(control::FLUSH)?;
    let database = open_read_only(&context.home.database())?;
    let mut statement = database.prepare(query)?;
    // SQLite counts ATTACH and BEGIN as read-only.
    if !statement.readonly() || statement.column_count() == 0 {
        return Err(CliError::Failed(
            "the history is read-only; only queries can run".into(),
        ));
    }
    let mut columns = Vec::<String>::new();
    for name in statement.column_names() {
        columns.push(free_name(name, "again", |name| {
            columns.iter().any(|other| other == name)
        }));
    }
    let read = |row: &rusqlite::Row<'_>| {
        (0..columns.len())
            .map(|at| row.get_ref(at).map(value))
            .collect()
    };
    let rows: Vec<Vec<Value>> = statement.query_map([], read)?.collect::<Result<_, _>>()?;
    if context.json {
        output::json(
            &rows
                .into_iter()
                .map(|row| columns.iter().cloned().zip(row).collect())
                .collect::<Vec<Json>>(),
        );
    } else if as_csv {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in [columns.into_iter().map(Value::from).collect()]
            .into_iter()
            .chain(rows)
        {
            writer
                .write_record(row.iter().map(spreadsheet_cell))
                .map_err(std::io::Error::from)?;
        }
        output::raw(
            writer
                .into_inner()
                .map_err(csv::IntoInnerError::into_error)?,
        );
    } else {
        output::table(
            &columns,
            rows.iter()
                .map(|row| (PLAIN, row.iter().map(cell).collect()))
                .collect(),
        );
    }
    Ok(())
}

fn value(stored: ValueRef<'_>) -> Value {
    match stored {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) => number.into(),
        ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into(),
        ValueRef::Blob(bytes) => hex::encode(bytes).into(),
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => printable(text).into_owned(),
        number => number.to_string(),
    }
}

/// A spreadsheet would run text that starts like a formula.
fn spreadsheet_cell(value: &Value) -> String {
    let text = cell(value);
    let is_formula = value.is_string()
        && (text
            .trim_start()
            .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            || text.starts_with('\t'));
    if is_formula { format!("'{text}") } else { text }
}
