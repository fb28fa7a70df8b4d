//! How much an import takes. `docs/import-files.md` states these.

pub const FILE_BYTES: usize = 50 << 20;
/// Of a workbook's parts once they are unpacked.
pub const UNPACKED_BYTES: u64 = 250 << 20;
/// Of the XML that holds a workbook's texts, and its styles.
pub const WORKBOOK_TAGS: [(&str, usize); 2] = [("strings", 5_000_000), ("styles", 500_000)];
pub const SHEETS: usize = 200;
/// Of all of a file's cells. A workbook can show one text in many.
pub const TEXT_BYTES: usize = 100 << 20;
pub const ROWS: usize = 1_000_000;
pub const ROW_BYTES: usize = 1 << 20;
pub const COLUMNS: usize = 256;
/// Rows times columns of an XLS or ODS file, which are read whole.
pub const DENSE_CELLS: usize = 3_000_000;
pub const CELL_BYTES: usize = 10_000;
/// An id, a course's code or a group's name. The extension takes no longer ones.
pub const NAME_BYTES: usize = 150;
/// The extension drops a longer one.
pub const LINK_BYTES: usize = 500;
pub const CLASSES: usize = 500_000;
pub const PEOPLE: usize = 200_000;
pub const SEATS: usize = 2_000_000;
/// Of recurrence rules, with those that fall before the term.
pub const OCCURRENCES: usize = 2_000_000;
pub const TERM_DAYS: i64 = 400;
/// Errors that are listed. The rest are counted.
pub const PROBLEMS: usize = 50;
