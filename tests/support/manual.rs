//! The blocks of code in a page of the manual.

use std::ops::Range;

/// A fenced block of code.
pub struct Block<'a> {
    pub label: &'a str,
    pub line: usize,
    /// Where its lines are in the page, without the fences.
    pub text: Range<usize>,
}

pub fn blocks(page: &str) -> Vec<Block<'_>> {
    let (mut blocks, mut open, mut end) = (Vec::new(), None, 0);
    for (text, line) in page.split_inclusive('\n').zip(1..) {
        end += text.len();
        let Some(label) = text.trim_start().strip_prefix("```") else { continue };
        match open.take() {
            None => open = Some((label.trim(), line, end)),
            Some((label, line, start)) => {
                blocks.push(Block { label, line, text: start..end - text.len() })
            }
        }
    }
    blocks
}
