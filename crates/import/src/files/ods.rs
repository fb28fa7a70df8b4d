//! What calamine does not tell of an ODS file: its merged cells, and how large it would be. A few
//! bytes can repeat a cell over millions, all of which calamine would hold.

use std::io::{BufReader, Read};

use calamine::Dimensions;
use quick_xml::events::{BytesStart, Event};

use super::too_much_text;
use super::workbook::damaged;
use crate::limits;

fn count(element: &BytesStart, name: &str) -> usize {
    let value = element.try_get_attribute(name).ok().flatten();
    value.and_then(|count| count.value.parse::<u32>().ok()).unwrap_or(1) as usize
}

/// Each sheet's cells that are merged downwards.
pub fn survey(content: impl Read) -> Result<Vec<Vec<Dimensions>>, String> {
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(content));
    reader.config_mut().expand_empty_elements = true;
    let (mut sheets, mut buffer) = (Vec::<Vec<Dimensions>>::new(), Vec::new());
    let (mut earlier_cells, mut height, mut width, mut bytes) = (0, 0, 0, 0usize);
    let (mut row, mut rows, mut column, mut copies) = (0, 0, 0, 0);
    loop {
        buffer.clear();
        let mut size = 0;
        match reader.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Eof => return Ok(sheets),
            Event::Text(text) => size = text.len(),
            Event::Start(element) => match element.name().as_ref() {
                "table:table" => {
                    sheets.push(Vec::new());
                    earlier_cells += height * width;
                    (height, width, row, rows) = (0, 0, 0, 0);
                }
                "table:table-row" => {
                    (row, column) = (row + rows, 0);
                    rows = count(&element, "table:number-rows-repeated");
                }
                "table:table-cell" | "table:covered-table-cell" => {
                    let spanned = count(&element, "table:number-rows-spanned");
                    if let Some(merges) = sheets.last_mut().filter(|_| spanned > 1) {
                        let [top, bottom, left] =
                            [row, row + spanned - 1, column].map(|n| n as u32);
                        merges.push(Dimensions::new((top, left), (bottom, left)));
                    }
                    let columns = count(&element, "table:number-columns-repeated");
                    column += columns;
                    copies = columns.saturating_mul(rows.max(1));
                    if element.contains("value") || element.contains("formula") {
                        (height, width) = (row + rows.max(1), width.max(column));
                        size = if copies > 1 { element.len() } else { 0 };
                    }
                }
                "text:s" => size = count(&element, "text:c"),
                _ => {}
            },
            _ => {}
        }
        bytes = bytes.saturating_add(size.saturating_mul(copies));
        if height.saturating_mul(width).saturating_add(earlier_cells) > limits::DENSE_CELLS {
            let most = limits::DENSE_CELLS;
            return Err(format!("it has over {most} cells, the limit; save it as XLSX or CSV"));
        } else if bytes > limits::TEXT_BYTES {
            return Err(too_much_text());
        }
    }
}
