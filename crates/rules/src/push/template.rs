//! Compiles and runs one template within fixed bounds of time and memory.

use std::io;

use minijinja::machinery::{Token, tokenize};
use minijinja::value::Value;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, filters, tests};

use super::direction;

pub const MAX_SOURCE_BYTES: usize = 2000;
/// Output past this is dropped; a push has room for less anyway.
const MAX_OUTPUT_BYTES: usize = 8192;
const FUEL: u64 = 20_000;

/// Fuel bounds the number of steps, but one step could still double a string. So the language has
/// no way to build a value: only these filters, and none of the syntax that `check_token` refuses.
pub fn environment() -> Environment<'static> {
    let mut env = Environment::empty();
    env.set_fuel(Some(FUEL));
    env.set_undefined_behavior(UndefinedBehavior::Chainable);
    env.set_auto_escape_callback(|_| AutoEscape::None);
    env.set_formatter(|out, state, value| {
        if value.is_none() {
            return Ok(());
        }
        let leftward = state.get_temp("leftward").unwrap_or_else(|| {
            // A template is named by its own source.
            let found = Value::from(direction::template_runs_leftward(state.name()));
            state.set_temp("leftward", found.clone());
            found
        });
        Ok(out.write_str(&direction::isolated(value.to_string(), leftward.is_true()))?)
    });
    env.add_filter("abs", filters::abs);
    env.add_filter("capitalize", filters::capitalize);
    env.add_filter("default", filters::default);
    env.add_filter("int", filters::int);
    env.add_filter("length", |value: Value| value.len().unwrap_or(0));
    env.add_filter("lower", filters::lower);
    env.add_filter("round", filters::round);
    env.add_filter("title", filters::title);
    env.add_filter("upper", filters::upper);
    env.add_test("defined", tests::is_defined);
    env.add_test("number", tests::is_number);
    env
}

const FILTERS: [&str; 9] =
    ["abs", "capitalize", "default", "int", "length", "lower", "round", "title", "upper"];
const TAGS: [&str; 6] = ["if", "elif", "else", "endif", "for", "endfor"];
/// Words that an expression follows.
const KEYWORDS: [&str; 7] = ["and", "elif", "else", "if", "in", "not", "or"];

/// Says why `source` may not be saved, if there is a reason.
pub fn check(source: &str) -> Result<(), String> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(format!(
            "it is {} bytes long, and the limit is {MAX_SOURCE_BYTES}",
            source.len()
        ));
    }
    let env = environment();
    env.template_from_str(source).map_err(describe)?;
    let tokens = tokenize(source, false, Default::default(), Default::default());
    let tokens: Vec<_> = tokens.collect::<Result<_, _>>().map_err(describe)?;
    let before = |at: usize, by: usize| Some(&tokens[at.checked_sub(by)?].0);
    for (at, (token, _)) in tokens.iter().enumerate() {
        check_token(before(at, 2), before(at, 1), token)?;
    }
    // Any variable can be missing, so a template must cope with having none.
    run(&env.template_from_str(source).map_err(describe)?, &Value::UNDEFINED).map(drop)
}

fn check_token(
    earlier: Option<&Token<'_>>,
    previous: Option<&Token<'_>>,
    token: &Token<'_>,
) -> Result<(), String> {
    let after_a_name = matches!(previous, Some(Token::Ident(name)) if !KEYWORDS.contains(name));
    Err(match (previous, token) {
        (_, Token::Plus | Token::Mul | Token::Pow | Token::Tilde | Token::Assign) => {
            format!("the operator {token} is not allowed")
        }
        // A list can hold a value twice, and its text escapes, and so doubles, every backslash.
        (_, Token::Comma | Token::BraceOpen | Token::BracketOpen)
            if !(after_a_name && matches!(token, Token::BracketOpen)) =>
        {
            "lists, maps and second arguments are not allowed".into()
        }
        (Some(Token::Ident(name)), Token::ParenOpen)
            if after_a_name && !matches!(earlier, Some(Token::Pipe)) =>
        {
            format!("there is no function \"{name}\"")
        }
        (_, Token::Ident("recursive")) => "recursive loops are not allowed".into(),
        (Some(Token::BlockStart), Token::Ident(tag)) if !TAGS.contains(tag) => {
            format!("the tag \"{tag}\" is not allowed; use if and for")
        }
        (Some(Token::Pipe), Token::Ident(name)) if !FILTERS.contains(name) => {
            format!("there is no filter \"{name}\"; use {}", FILTERS.join(", "))
        }
        (Some(Token::Ident(word)), Token::Ident(name))
            if (*word == "is" || matches!(earlier, Some(Token::Ident("is"))) && *word == "not")
                && !["defined", "number", "not"].contains(name) =>
        {
            format!("there is no test \"{name}\"; use defined or number")
        }
        _ => return Ok(()),
    })
}

pub fn run(template: &minijinja::Template<'_, '_>, vars: &Value) -> Result<String, String> {
    let mut out = Bounded(Vec::new());
    match template.render_to_write(vars, &mut out) {
        Err(error) if out.0.len() < MAX_OUTPUT_BYTES => Err(describe(error)),
        _ => Ok(String::from_utf8_lossy(&out.0).into_owned()),
    }
}

pub fn describe(error: minijinja::Error) -> String {
    match error.detail() {
        Some(detail) => format!("{}: {detail}", error.kind()),
        None => error.kind().to_string(),
    }
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(MAX_OUTPUT_BYTES - self.0.len());
        self.0.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
