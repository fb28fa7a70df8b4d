//! Someone at the gateway's pages, with cookies and no browser.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use attendrix_standins::Standins;
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use crate::wait::{PATIENCE, until};

pub struct Visitor {
    agent: Agent,
    origin: String,
    cookies: Mutex<BTreeMap<String, String>>,
}

#[derive(Debug)]
pub struct Page {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Page {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// The value of the first field of this name.
    pub fn field(&self, name: &str) -> Option<String> {
        let (_, rest) = self.body.split_once(&format!("name=\"{name}\" value=\""))?;
        Some(rest.split_once('"')?.0.to_owned())
    }
}

impl Visitor {
    pub fn new(origin: &str) -> Self {
        let config =
            Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0);
        Self { agent: config.build().new_agent(), origin: origin.into(), cookies: Mutex::default() }
    }

    pub fn with_session(self, secret: &str) -> Self {
        self.cookies.lock().unwrap().insert("attendrix-session".into(), secret.into());
        self
    }

    pub fn session(&self) -> Option<String> {
        self.cookies.lock().unwrap().get("attendrix-session").cloned()
    }

    /// No redirect is followed.
    pub fn send(&self, method: &str, path: &str, kind: &str, body: &[u8]) -> Result<Page> {
        let cookies = self.cookies.lock().unwrap().clone();
        let cookies: Vec<_> =
            cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        let request = request.header("cookie", cookies.join("; ")).header("accept", "text/html");
        let reply = match method {
            "GET" => self.agent.run(request.body(())?),
            _ => self.agent.run(request.header("content-type", kind).body(body)?),
        };
        let (head, mut body) = reply?.into_parts();
        for line in head.headers.get_all("set-cookie") {
            let pair = line.to_str()?.split(';').next().and_then(|pair| pair.split_once('='));
            let (name, value) = pair.context("a cookie has no name")?;
            self.cookies.lock().unwrap().insert(name.into(), value.into());
        }
        let body = String::from_utf8_lossy(&body.read_to_vec()?).into_owned();
        Ok(Page { status: head.status.as_u16(), headers: head.headers, body })
    }

    pub fn get(&self, path: &str) -> Result<Page> {
        self.send("GET", path, "", &[])
    }

    pub fn post(&self, path: &str, fields: &[(impl AsRef<str>, impl AsRef<str>)]) -> Result<Page> {
        let form =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.send("POST", path, "application/x-www-form-urlencoded", form.as_bytes())
    }

    /// The hidden fields of a page's forms, after these, which so take their place.
    pub fn form(page: &Page, typed: &[(&str, &str)]) -> Vec<(String, String)> {
        let hidden = ["token", "once", "id", "seen", "version", "confirmed", "secret"];
        let hidden =
            hidden.into_iter().filter_map(|name| Some((name.to_owned(), page.field(name)?)));
        let typed = typed.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        BTreeMap::from_iter(hidden.chain(typed)).into_iter().collect()
    }

    /// Opens a page, and sends its form.
    pub fn submit(&self, path: &str, typed: &[(&str, &str)]) -> Result<Page> {
        self.post(path, &Self::form(&self.get(path)?, typed))
    }

    /// Each file is its kind, its name and its bytes.
    pub fn upload(&self, token: &str, files: &[(&str, &str, &[u8])]) -> Result<Page> {
        let head =
            |rest: &str| format!("--limit\r\nContent-Disposition: form-data; {rest}\r\n\r\n");
        let mut body = format!("{}{token}\r\n", head("name=\"token\"")).into_bytes();
        for (kind, name, bytes) in files {
            body.extend(
                [head(&format!("name=\"{kind}\"; filename=\"{name}\"")).as_bytes(), bytes, b"\r\n"]
                    .concat(),
            );
        }
        body.extend(b"--limit--\r\n");
        self.send("POST", "/office/sheets", "multipart/form-data; boundary=limit", &body)
    }

    /// Asks for a link, and gives its path once it has been mailed.
    pub fn link_for(&self, standins: &Standins, address: &str) -> Result<String> {
        let earlier = Self::links(standins, address).len();
        let asked = self.submit("/sign-in", &[("email", address)])?;
        ensure!(asked.status == 303, "asking for a link gave {}", asked.status);
        until("the link is mailed", PATIENCE, || {
            Ok(Self::links(standins, address).len() > earlier)
        })?;
        Ok(Self::links(standins, address).remove(earlier))
    }

    /// The paths of all that were mailed to an address, oldest first.
    pub fn links(standins: &Standins, address: &str) -> Vec<String> {
        let own = standins
            .mails()
            .into_iter()
            .filter(|mail| mail.to.eq_ignore_ascii_case(address.trim()));
        let path = |text: &str| {
            Some(text[text.find("/sign-in/link?")?..].split_whitespace().next()?.to_owned())
        };
        own.filter_map(|mail| path(&mail.text)).collect()
    }

    pub fn sign_in(self, standins: &Standins, address: &str) -> Result<Self> {
        let entered = self.submit(&self.link_for(standins, address)?, &[])?;
        ensure!(entered.status == 303, "the link gave {}", entered.status);
        Ok(self)
    }
}
