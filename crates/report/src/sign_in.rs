//! The mail that carries a link to sign in.

use minijinja::context;

use crate::documents::{Error, render};
use crate::news::Written;

const TEXT: &str = "Open this link to sign in to your timetable:\n\n{{ url }}\n\n{{ caveat }}\n";
const HTML: &str = r#"<!doctype html>
<html lang="en">
<head><meta charset="utf-8"><title>{{ subject }}</title></head>
<body style="max-width: 40em; margin: 0 auto; padding: 16px; font: 16px/1.5 system-ui, sans-serif">
<p><a href="{{ url }}" style="font-weight: 600">{{ subject }}</a></p>
<p>{{ caveat }}</p>
</body>
</html>"#;

pub fn sign_in_mail(url: &str) -> Result<Written, Error> {
    let subject = "Sign in to your timetable";
    let caveat = "It works once, for 15 minutes from when it was asked for. Do not pass it on. If \
                  you did not ask for it, you need do nothing.";
    let context = context! { subject, url, caveat };
    Ok(Written {
        text: render("sign-in.txt", TEXT, context.clone())?,
        html: render("sign-in.html", HTML, context)?,
        subject: subject.to_owned(),
    })
}
