//! `sql`: the user's own queries over the history.

use serde_json::Value;

use super::output::{self, PLAIN};
use super::{Invocation, Outcome};
use crate::base::Json;
use crate::base::text::printable;
use crate::config::dialect::free_name;
use crate::stats::run_user_query;

pub fn run(invocation: &Invocation, query: &str, as_csv: bool) -> Outcome {
    invocation.flush_history()?;
    let table = run_user_query(&invocation.home.database(), query)?;
    let rows = table.rows;
    let mut columns = Vec::<String>::new();
    for name in &table.columns {
        columns.push(free_name(name, "again", |name| {
            columns.iter().any(|other| other == name)
        }));
    }
    if invocation.json {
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
