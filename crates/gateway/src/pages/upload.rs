//! An upload's page: how its files are read and what they would change, and publishing that. It is
//! worked out afresh each time, from the files and from the answers in the page's address.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;

use attendrix_import::stored::{Changes, PARTS};
use attendrix_import::{
    College, DateOrder, Dial, Encoding, File, Kind, Message, Plan, Problem, Report, Request,
    Spelling, some_of,
};
use attendrix_rules::Instant;
use attendrix_rules::zone::Zone;
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::block_in_place;
use tracing::error;

use super::office;
use super::visit::{Fields, Visit, extend, field, go_to};
use crate::refusal::Refusal;

/// Of each list of a report.
const LISTED: usize = 100;

/// The importer's words name the program's options. These are the page's fields.
const WORDS: [(&str, &str); 19] = [
    ("; see more with --dry-run --force, and if it is right, import with --force", ""),
    ("--force takes", "publishing takes"),
    ("--clock 24 or --clock 12", "“Clock”, below"),
    ("give --clock 24", "set “Clock”, below"),
    ("--date-order dmy or --date-order mdy", "“Dates”, below"),
    ("--first-day mon", "“Day 1 is”, below"),
    ("Give --term", "Set the term, below, to"),
    (" or --term ", " or "),
    (", as in --term 2027-01-04..2027-04-23", ", below"),
    ("with --term", "term's days, below"),
    ("--week-one", "“A day of week 1”, below"),
    ("--column 'ignore", "'ignore"),
    ("--column", "“Columns”, below:"),
    ("that --periods gives", "that the file of periods gives"),
    ("in --periods", "as “Periods”"),
    ("--periods", "a file of periods"),
    ("--people", "the people"),
    ("`attendrix template` writes examples", "the page of sheets lists the columns"),
    ("; name one as", "; under “Sheet”, below, type what follows the # in"),
];

fn for_a_page(words: impl ToString) -> String {
    WORDS.iter().fold(words.to_string(), |words, (option, field)| words.replace(option, field))
}

#[derive(Deserialize)]
struct Upload {
    files: Vec<Kept>,
    at: Instant,
    closures: Vec<Closure>,
}

/// Of a day, or its rest.
#[derive(Deserialize)]
struct Closure {
    since: Instant,
    until: Instant,
}

#[derive(Deserialize)]
struct Kept {
    place: i32,
    kind: Kind,
    name: String,
}

impl Closure {
    /// The sheets know nothing of a day that was closed on a page.
    fn alarm(&self, before: &College, plan: &Plan) -> Option<Problem> {
        let on = |college: &College| -> HashSet<_> {
            let then = college
                .classes
                .iter()
                .filter(|class| class.ends_at > self.since && class.starts_at < self.until);
            then.filter(|class| !class.is_cancelled).map(|class| class.id).collect()
        };
        let count = on(&plan.college).difference(&on(before)).count();
        let day = Zone::UTC
            .unless_named(Some(&plan.report.time_zone))
            .local(self.since)
            .format("%a %-d %b");
        let words = format!(
            "{day} is closed, and the sheets put classes on it ({count}); close it again afterwards"
        );
        (count > 0).then(|| Problem::new(words))
    }
}

/// The importer only notes these, since a parent's address may serve two students.
fn newly_shared(before: &College, after: &College) -> Option<Problem> {
    let shared = |college: &College| -> BTreeSet<_> {
        let present = college.people.iter().filter(|person| !person.has_left);
        let addresses = present.filter_map(|person| Some(person.email.as_ref()?.to_lowercase()));
        let mut seen = HashSet::new();
        addresses.filter(|address| !seen.insert(address.clone())).collect()
    };
    let new = Vec::from_iter(&shared(after) - &shared(before));
    let words =
        "two people would share an address, which then gets the mail of both and signs nobody in";
    (!new.is_empty()).then(|| Problem::new(format!("{words}: {}", some_of(&new, 5))))
}

/// In a task of its own, so that the turn lasts as long as the work if the browser leaves.
pub async fn serve(visit: Visit) -> Result<Response, Refusal> {
    office::fetch(&visit, "sheets").await?;
    let work = tokio::spawn(async move {
        let _turn = visit.pages.sheets_turn.acquire().await;
        show_or_publish(&visit).await
    });
    work.await.map_err(|_| Refusal::Internal)?
}

async fn show_or_publish(visit: &Visit) -> Result<Response, Refusal> {
    let mut shown = office::fetch(visit, "upload").await?;
    if let Some(action) = shown["page"]["published"].as_i64() {
        return Ok(go_to(&format!("/office/action?id={action}")));
    }
    let Ok(upload) = Upload::deserialize(&shown["page"]) else {
        return office::show_as(visit, "upload", shown, Value::Null);
    };
    let (before, Plan { college: after, mut report }) = match plan(visit, upload).await? {
        Ok(planned) => planned,
        Err(problems) => {
            extend(&mut shown, problems);
            return office::show_as(visit, "upload", shown, Value::Null);
        }
    };
    let mut answer = Value::Null;
    if let Some(form) = &visit.form {
        answer = publish(visit, form, &report, [&before, &after]).await?;
        if let Some(action) = answer["done"].as_i64() {
            return Ok(go_to(&format!("/office/action?id={action}")));
        }
    }
    let is_unchanged = block_in_place(|| {
        report.changes.is_empty() && !Changes::between(&before, &after).has_rows()
    });
    extend(&mut shown, samples(visit, &report, [&before, &after]).await?);
    // Freeing a university takes a while.
    tokio::task::spawn_blocking(move || drop((before, after)));
    let alarms: Vec<_> = report.alarms.iter().map(for_a_page).collect();
    report.notes = report.notes.iter().map(for_a_page).collect();
    extend(&mut shown, json!({ "alarms": alarms, "is_unchanged": is_unchanged }));
    extend(&mut shown, cut_short(&report));
    office::show_as(visit, "upload", shown, answer)
}

/// The inner error is what the page shows in place of a report.
async fn plan(visit: &Visit, upload: Upload) -> Result<Result<(College, Plan), Value>, Refusal> {
    let (database, session) = (&visit.gateway.database, visit.session()?);
    let mut request = match request(&visit.query) {
        Ok(request) => request,
        Err(why) => return Ok(Err(json!({ "problems": [why] }))),
    };
    let id = field(&visit.query, "id").parse().map_err(|_| Refusal::NotFound)?;
    for Kept { place, kind, name } in upload.files {
        let part =
            Some(field(&visit.query, &format!("sheet_{place}"))).filter(|part| !part.is_empty());
        let bytes = database.uploaded_file(session, id, place).await?;
        request.files.push(File { kind, name, part: part.map(str::to_owned), bytes });
    }
    let before = Mutex::new(College::default());
    let load = async |part| {
        let json = database.college_rows(session, part, upload.at).await?;
        let mut college = before.lock().map_err(|_| Refusal::Internal)?;
        block_in_place(|| college.read(part, &json)).map_err(|why| {
            error!("{why}");
            Refusal::Internal
        })
    };
    let [classes, seats, rest] = PARTS.map(load);
    tokio::try_join!(classes, seats, rest)?;
    let before = before.into_inner().map_err(|_| Refusal::Internal)?;
    Ok(match block_in_place(|| attendrix_import::plan(&request, &before, upload.at)) {
        Ok(mut plan) => {
            let alarms = upload.closures.iter().filter_map(|one| one.alarm(&before, &plan));
            let alarms: Vec<_> = alarms.chain(newly_shared(&before, &plan.college)).collect();
            plan.report.alarms.extend(alarms);
            Ok((before, plan))
        }
        Err(refusal) => {
            let problems: Vec<_> = refusal.problems.iter().map(for_a_page).collect();
            Err(json!({ "problems": problems, "unlisted": refusal.unlisted }))
        }
    })
}

/// What looks like a mistake is shown beside the report, and has to be accepted there.
fn request(query: &Fields) -> Result<Request, String> {
    let given = |name| Some(field(query, name)).filter(|text| !text.is_empty());
    let term = match (given("first"), given("last")) {
        (None, None) => None,
        (Some(first), Some(last)) => {
            Some(format!("{first}..{last}").parse().map_err(|why| format!("the term: {why}"))?)
        }
        _ => return Err("give both the term's first day and its last, or neither".into()),
    };
    let week_one = given("week_one").map(|day| format!("{day}..{day}").parse());
    let week_one = week_one.transpose().map_err(|_| "the day of week 1 is no day".to_owned())?;
    let mappings = field(query, "columns").lines().map(|line| line.trim().trim_matches('\''));
    let mappings = mappings
        .filter(|line| !line.is_empty())
        .map(|line| line.parse().map_err(|why| format!("under “Columns”, “{line}”: {why}")));
    let encoding = given("encoding")
        .map(|name| Encoding::for_label(name.as_bytes()).ok_or(format!("“{name}” is no encoding")));
    Ok(Request {
        term,
        week_one: week_one.map(|week: attendrix_import::Term| week.first),
        mappings: mappings.collect::<Result<_, _>>()?,
        spelling: Spelling {
            date_order: given("dates").map(|order| {
                if order == "mdy" { DateOrder::MonthFirst } else { DateOrder::DayFirst }
            }),
            dial: given("clock")
                .map(|dial| if dial == "12" { Dial::Twelve } else { Dial::TwentyFour }),
            first_day: given("first_day").and_then(|day| day.parse().ok()),
        },
        encoding: encoding.transpose()?,
        force: true,
        ..Request::default()
    })
}

async fn publish(
    visit: &Visit,
    form: &Fields,
    report: &Report,
    [before, after]: [&College; 2],
) -> Result<Value, Refusal> {
    if !report.alarms.is_empty() && !form.contains_key("accept") {
        return Ok(
            json!({ "refused": "Nothing was published. If this is no mistake, tick the box." }),
        );
    }
    let mut form = form.clone();
    form.insert("id".into(), field(&visit.query, "id").into());
    form.insert("summary".into(), report.summary().into());
    if report.is_new_term {
        form.insert("silent".into(), "on".into());
    }
    let changes = block_in_place(|| Changes::between(before, after).json());
    visit.gateway.database.office_action(visit.session()?, "import", &form, Some(changes)).await
}

/// The page's `messages`: null while the database is too busy to word them, or refuses the rows.
async fn samples(
    visit: &Visit,
    report: &Report,
    [before, after]: [&College; 2],
) -> Result<Value, Refusal> {
    let people = report.people_to_sample();
    if people.is_empty() || report.is_new_term {
        return Ok(json!({ "messages": [] }));
    }
    let changes = block_in_place(|| Changes::concerning(&people, before, after).json());
    let asked = Fields::from_iter([("people".to_owned(), json!(people))]);
    let database = &visit.gateway.database;
    let tried = database.office_page(visit.session()?, "trial", &asked, Some(changes)).await?;
    let messages = Vec::<Message>::deserialize(&tried["page"]).ok().map(|all| report.samples(all));
    Ok(json!({ "messages": messages, "refusal_of_trial": tried["closed"] }))
}

/// The report with the beginning of each list, and how long each is.
fn cut_short(report: &Report) -> Value {
    let (mut report, mut lengths) = (json!(report), Fields::new());
    for (name, list) in report.as_object_mut().into_iter().flatten() {
        if let Value::Array(list) = list {
            lengths.insert(name.clone(), list.len().into());
            list.truncate(LISTED);
        }
    }
    json!({ "report": report, "lengths": lengths })
}
