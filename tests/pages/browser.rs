//! A person at Chromium. `drive.cjs` fails any step that reaches a page with a violation of
//! axe-core's, text that is cut off, live markup, or a request to another host.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use attendrix_sandbox::{Visitor, workspace};
use attendrix_tests::OrFail;
use serde_json::{Value, json};

use crate::support::{Site, assert_says};

const FOLDER: &str = "tests/install/browser";

/// A script that answers each line with one, and ends with its input.
pub struct Script(Child, Lines<BufReader<ChildStdout>>);

impl Script {
    pub fn start(file: &str, arguments: &[String]) -> Self {
        let mut node = Command::new("node");
        node.env(
            "NODE_PATH",
            workspace::target_dir().join("node").join(FOLDER).join("node_modules"),
        );
        node.arg(workspace::root().join(FOLDER).join(file)).args(arguments);
        let mut child = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().or_fail();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self(child, lines)
    }

    pub fn line(&mut self) -> String {
        let is_notice = |line: &String| line.starts_with("oidc-provider");
        self.1
            .by_ref()
            .map(OrFail::or_fail)
            .find(|line| !is_notice(line))
            .expect("the script has ended")
    }

    pub fn ask(&mut self, line: &str) -> String {
        writeln!(self.0.stdin.as_ref().unwrap(), "{line}").or_fail();
        self.line()
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        // That closes its input.
        let _ = self.0.wait();
    }
}

pub struct Browser {
    script: RefCell<Script>,
    origin: String,
    width: u32,
}

/// The words on a page, with single spaces between them.
pub struct Seen(pub String);

impl Seen {
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert_says(&self.0, words);
        self
    }

    #[track_caller]
    pub fn lacks(self, words: &str) -> Self {
        assert!(!self.0.contains(words), "\"{words}\" in:\n{}", self.0);
        self
    }
}

macro_rules! steps {
    ($($name:ident($($argument:ident),*);)+) => {$(
        #[track_caller]
        pub fn $name(&self $(, $argument: &str)*) -> Seen {
            let seen = self.ask(json!([stringify!($name) $(, $argument)*]));
            Seen(seen.as_str().unwrap_or_default().to_owned())
        }
    )+};
}

impl Browser {
    pub fn new(site: &Site, width: u32) -> Self {
        let script =
            Script::start("drive.cjs", &[width.to_string(), (width != NO_SCRIPT).to_string()]);
        Self { script: script.into(), origin: site.gateway.url().to_owned(), width }
    }

    #[track_caller]
    pub fn signed_in(site: &Site, width: u32, address: &str) -> Self {
        let browser = Self::new(site, width);
        browser.sign_in(site, address);
        browser
    }

    #[track_caller]
    pub fn sign_in(&self, site: &Site, address: &str) -> Seen {
        self.open(&Visitor::new(&self.origin).link_for(&site.standins, address).or_fail());
        self.press("Sign in")
    }

    #[track_caller]
    pub fn ask(&self, step: Value) -> Value {
        let answer: Value =
            serde_json::from_str(&self.script.borrow_mut().ask(&step.to_string())).or_fail();
        assert!(
            answer.get("ok").is_some(),
            "{step}: {}",
            answer["error"].as_str().unwrap_or_default()
        );
        answer["ok"].clone()
    }

    #[track_caller]
    pub fn open(&self, path: &str) -> Seen {
        Seen(
            self.ask(json!(["open", format!("{}{path}", self.origin)]))
                .as_str()
                .unwrap()
                .to_owned(),
        )
    }

    steps! {
        text(); address(); back(); reload(); press(name); press_twice(name); press_by_keyboard(name);
        press_until(name, words); unfold(name); value(label); download(name); tab(number);
    }

    /// Each field is known by the beginning of its label.
    #[track_caller]
    pub fn fill(&self, fields: &[(&str, &str)]) -> &Self {
        fields.iter().for_each(|(label, value)| drop(self.ask(json!(["fill", label, value]))));
        self
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.ask(json!(["evaluate", expression]))
    }

    /// With `ATTENDRIX_SCREENSHOTS` set to a folder, saves the page there, in light and in dark.
    pub fn picture(&self, name: &str) {
        let folder =
            std::env::var("ATTENDRIX_SCREENSHOTS").ok().filter(|_| self.width != NO_SCRIPT);
        for (folder, scheme) in
            folder.iter().flat_map(|folder| [(folder, "light"), (folder, "dark")])
        {
            self.ask(json!([
                "screenshot",
                format!("{folder}/{name}-{}-{scheme}.png", self.width),
                scheme
            ]));
        }
    }
}

/// A browser of this width runs no script.
pub const NO_SCRIPT: u32 = 800;

/// Makes a test of a `fn(width)` for a phone, for a desk, and if asked for a browser with no script.
#[macro_export]
macro_rules! at_each_width {
    ($story:ident $(, $plain:ident)?) => {
        mod $story {
            #[test]
            fn at_360() {
                super::$story(360);
            }

            #[test]
            fn at_1280() {
                super::$story(1280);
            }
            $(
                #[test]
                fn $plain() {
                    super::$story($crate::browser::NO_SCRIPT);
                }
            )?
        }
    };
}
