//! Pieces of the text that commands print.

use colltune_decision_tables::Cell;
use colltune_models::run::Layout;
use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Padding, Style};

/// Aligned lines, each column with two spaces before it. The columns in `right` align right.
pub fn columns<R: IntoIterator<Item: Into<String>>>(
    rows: impl IntoIterator<Item = R>,
    right: std::ops::Range<usize>,
) -> String {
    let mut table = Builder::from_iter(rows).build();
    table.with(Style::empty()).with(Padding::new(2, 0, 0, 0));
    table.modify(Columns::new(right), Alignment::right());
    let ended = |line: &str| format!("{}\n", line.trim_end());
    table.to_string().lines().map(ended).collect()
}

/// A share, or a dash.
pub fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.1}%", 100.0 * share))
}

/// `text` if `condition` holds, else nothing.
pub fn only_if(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

/// A row for [`columns`] from values of any types.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

/// `value` behind `lead`, or nothing.
pub fn shown_after(lead: &str, value: Option<impl std::fmt::Display>) -> String {
    value.map_or(String::new(), |value| format!("{lead}{value}"))
}

/// `4 KiB on 8 ranks`.
pub fn size_on_layout(cell: Cell) -> String {
    format!("{} on {}", cell.bytes, Layout::of(cell))
}
