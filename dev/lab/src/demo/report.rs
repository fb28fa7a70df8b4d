//! The coordinator gets a mail, whose link opens their report.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use attendrix_sandbox::workspace;
use url::Url;

use super::{Demo, show};

pub fn deliver(demo: &mut Demo) -> Result<()> {
    let mails = demo.sandbox.standins.mails();
    let [mail] = &mails[..] else { bail!("{} mails were sent, not one", mails.len()) };
    show::line(format!("To:       {}", mail.to));
    show::line(format!("Subject:  {}", mail.subject));
    show::line(format!("Attached: {}\n", mail.attachments.join(", ")));
    mail.text.lines().take(14).for_each(|line| show::line(format!("  {line}")));
    show::line("  …\n");

    let mut words = mail.text.split_whitespace();
    let link = words.find(|word| word.contains("/reports/")).context("the mail has no link")?;
    let browser = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let fetch = |url: &str| anyhow::Ok(browser.get(url).call()?.body_mut().read_to_string()?);
    let (page, csv) = (fetch(link)?, fetch(&format!("{link}.csv"))?);
    let lines: i64 =
        demo.db.query_one("SELECT count(*) FROM attendrix.summary_courses", &[])?.get(0);
    let rows = csv.lines().skip(1).count();
    ensure!(rows as i64 == lines, "the spreadsheet has {rows} of {lines} lines");
    show::checked(format!("the link opens the report, whose spreadsheet has all {lines} lines"));

    let folder = workspace::target_dir().join("demo");
    fs::create_dir_all(&folder)?;
    let secret = link.rsplit('/').next().unwrap_or_default();
    fs::write(folder.join("report.html"), page.replace(secret, "report"))?;
    fs::write(folder.join("report.csv"), csv)?;
    let copy = Url::from_file_path(folder.join("report.html")).ok().context("no address")?;
    show::line(format!("\n   The gateway stops with the demo, so here is a copy: {copy}"));
    Ok(())
}
