//! `attendrix template`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rust_xlsxwriter::{Format, Workbook};

const SHEETS: [(&str, &str); 5] = [
    ("timetable", include_str!("../../../example/college/timetable.csv")),
    ("people", include_str!("../../../example/college/people.csv")),
    ("enrolments", include_str!("../../../example/college/enrolments.csv")),
    ("holidays", include_str!("../../../example/college/holidays.csv")),
    ("periods", include_str!("../../../example/college/periods.csv")),
];

pub fn write(folder: &Path) -> Result<()> {
    let mut files = vec![(folder.join("college.xlsx"), workbook()?)];
    files.extend(SHEETS.map(|(name, text)| (folder.join(format!("{name}.csv")), text.into())));
    for (path, _) in &files {
        ensure!(
            !path.exists(),
            "{} exists, so nothing was written; name another folder",
            path.display()
        );
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for (path, bytes) in &files {
        fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
        crate::print(&format!("Wrote {}", path.display()));
    }
    let book = files[0].0.display();
    crate::print(&format!(
        "\nFill in the workbook or the CSV files. Only the timetable and the people are needed. Then:\n  \
         attendrix import --timetable '{book}' --people '{book}' \\\n      \
         --term 2040-01-09..2040-03-30 --time-zone Europe/London --dry-run"
    ));
    Ok(())
}

/// Its columns are formatted as text, so that 1-8 and 007 stay as they are typed.
fn workbook() -> Result<Vec<u8>> {
    let (mut book, text) = (Workbook::new(), Format::new().set_num_format("@"));
    let heading = text.clone().set_bold();
    for (name, rows) in SHEETS {
        let sheet = book.add_worksheet().set_name(name)?.set_freeze_panes(1, 0)?;
        sheet.set_column_range_format(0, 19, &text)?.set_column_range_width(0, 19, 18)?;
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(rows.as_bytes());
        for (row, cells) in (0..).zip(reader.records()) {
            sheet.write_row_with_format(
                row,
                0,
                &cells?,
                if row == 0 { &heading } else { &text },
            )?;
        }
    }
    Ok(book.save_to_buffer()?)
}
