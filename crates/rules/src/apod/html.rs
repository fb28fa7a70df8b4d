//! The little that we need from NASA's HTML.

use html5gum::{DefaultEmitter, Token, Tokenizer};

fn tokens(html: &str) -> impl Iterator<Item = Token> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(html, emitter).flatten()
}

/// The text on one line.
pub fn line(html: &str) -> String {
    tidy(&paragraphs(html).into_iter().map(|part| part.text).collect::<Vec<_>>().join(" "))
}

/// The text without the notices at its end, each of which opens with a bold heading.
pub fn prose(html: &str) -> String {
    let mut parts = paragraphs(html);
    // A label in a paragraph of its own does not make the text after it a notice.
    parts.retain(|part| part.text.trim() != "Explanation:");
    let notices = parts.iter().skip(1).position(|part| part.opens_bold);
    parts.truncate(notices.map_or(usize::MAX, |at| at + 1));
    parts.iter().map(|part| tidy(&part.text)).collect::<Vec<_>>().join("\n\n")
}

/// The address of the first video or embedded player.
pub fn video_source(html: &str) -> Option<String> {
    tokens(html).find_map(|token| match token {
        Token::StartTag(tag) if matches!(&tag.name[..], b"iframe" | b"video" | b"source") => {
            Some(String::from_utf8_lossy(tag.attributes.get(&b"src"[..])?).into_owned())
        }
        _ => None,
    })
}

/// Single spaces, and no control characters.
pub fn tidy(text: &str) -> String {
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

struct Paragraph {
    text: String,
    opens_bold: bool,
}

fn paragraphs(html: &str) -> Vec<Paragraph> {
    let mut parts: Vec<Paragraph> = Vec::new();
    // Line breaks since the last word; two end a paragraph.
    let (mut breaks, mut bold, mut hidden) = (0, false, false);
    for token in tokens(html) {
        let (name, opens) = match &token {
            Token::StartTag(tag) => (&tag.name[..], true),
            Token::EndTag(tag) => (&tag.name[..], false),
            Token::String(text) if !hidden => {
                let text = String::from_utf8_lossy(text);
                let blank = tidy(&text).is_empty();
                if !blank && (breaks >= 2 || parts.is_empty()) {
                    parts.push(Paragraph { text: String::new(), opens_bold: bold });
                }
                if let Some(part) = parts.last_mut() {
                    part.text.extend([if breaks > 0 { " " } else { "" }, &text]);
                }
                breaks = if blank { breaks } else { 0 };
                continue;
            }
            _ => continue,
        };
        match name {
            b"br" | b"li" => breaks += 1,
            b"p" | b"div" => breaks += 2,
            b"b" | b"strong" => bold = opens,
            b"script" | b"style" | b"iframe" => hidden = opens,
            _ => {}
        }
    }
    parts
}
