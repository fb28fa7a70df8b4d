//! The Postgres settings. Only a superuser can change them, and they take effect on reload, but for
//! `attendrix.database` and `attendrix.announce`. A new one is a line of `settings!`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::time::Duration;

use attendrix_clients::channels::web_push::vapid;
use attendrix_clients::smtp;
use attendrix_rules::endpoint;
use attendrix_rules::push::device::Hosts;
use attendrix_rules::push::route::ChannelKind;
use attendrix_rules::retry::Policy;
use attendrix_rules::zone::{HINT, Zone};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_guard, pg_sys};

use crate::error::{Error, Result};
use crate::zone;

pub struct Number(GucSetting<i32>);
/// Stored in milliseconds.
pub struct Time(GucSetting<i32>);
pub struct Text(GucSetting<Option<CString>>, &'static CStr);

impl Number {
    pub fn get(&self) -> usize {
        self.0.get().unsigned_abs() as usize
    }
}

impl Time {
    pub fn get(&self) -> Duration {
        Duration::from_millis(self.0.get().unsigned_abs().into())
    }
}

impl Text {
    /// None if blank.
    pub fn get(&self) -> Option<String> {
        Some(self.0.get()?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn require(&self) -> Result<String> {
        self.get()
            .ok_or_else(|| Error::not_ready(format!("{} is not set", self.1.to_string_lossy())))
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T> {
        parse(&self.require()?).map_err(|why| self.refuse(&why))
    }

    /// The same for a list, which may be empty.
    pub fn list<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T> {
        parse(&self.get().unwrap_or_default()).map_err(|why| self.refuse(&why))
    }

    fn refuse(&self, why: &str) -> Error {
        Error::not_ready(format!("{}: {why}", self.1.to_string_lossy()))
    }

    /// The value as an address that may be sent credentials, without a final slash.
    pub fn url(&self) -> Result<String> {
        self.parse(|url| endpoint::check(url).map(|()| url.trim_end_matches('/').to_owned()))
    }
}

macro_rules! settings {
    (
        numbers { $($number:ident $n_name:literal = $n_default:expr, $n_min:literal..=$n_max:literal, $n_about:literal;)* }
        times { $($time:ident $t_name:literal = $t_default:expr, $t_min:literal..=$t_max:literal, $t_about:literal;)* }
        retentions { $($r_name:literal = $r_default:literal, $r_min:literal.., $r_about:literal;)* }
        switches { $($switch:ident $s_name:literal = $s_default:literal, $s_context:ident, $s_about:literal;)* }
        texts { $($text:ident $x_name:literal = $x_default:literal, $x_check:expr, $x_about:literal;)* }
    ) => {
        $(pub static $number: Number = Number(GucSetting::<i32>::new($n_default));)*
        $(pub static $time: Time = Time(GucSetting::<i32>::new($t_default));)*
        $(pub static $switch: GucSetting<bool> = GucSetting::<bool>::new($s_default);)*
        $(pub static $text: Text = Text(GucSetting::<Option<CString>>::new(Some($x_default)), $x_name);)*

        fn define_reloadable() {
            $(GucRegistry::define_int_guc($n_name, $n_about, c"", &$number.0, $n_min, $n_max, GucContext::Sighup, GucFlags::default());)*
            $(GucRegistry::define_int_guc($t_name, $t_about, c"", &$time.0, $t_min, $t_max, GucContext::Sighup, GucFlags::UNIT_MS);)*
            $({
                // Only SQL reads these. They are given in days and stored in seconds.
                static RETENTION: GucSetting<i32> = GucSetting::<i32>::new($r_default * DAY);
                GucRegistry::define_int_guc($r_name, $r_about, c"", &RETENTION, $r_min * DAY, 20_000 * DAY, GucContext::Sighup, GucFlags::UNIT_S);
            })*
            $(GucRegistry::define_bool_guc($s_name, $s_about, c"", &$switch, GucContext::$s_context, GucFlags::default());)*
            // SAFETY: each hook is guarded, and only reads the value that it is given.
            unsafe {
                $(GucRegistry::define_string_guc_with_hooks($x_name, $x_about, c"", &$text.0, GucContext::Sighup, GucFlags::default(), $x_check, None, None);)*
            }
        }
    };
}

const SECOND: i32 = 1000;
const DAY: i32 = 86_400;

settings! {
    numbers {
        ATTENDANCE_TARGET c"attendrix.attendance_target" = 80, 1..=100, c"The percentage that the college requires in a course that names none.";
        BULK_THRESHOLD c"attendrix.bulk_threshold" = 20, 0..=100_000_000, c"A change that loses or moves more coming items than this waits as an accident.";
        CALENDAR_CONCURRENCY c"attendrix.calendar_concurrency" = 16, 1..=256, c"Requests to Google in flight at once.";
        CALENDAR_READ_SIZE c"attendrix.calendar_read_size" = 10, 1..=1000, c"Messages claimed from the calendar queue at a time.";
        EMAIL_RATE c"attendrix.email_rate" = 30, 0..=1_000_000, c"Mails sent in a minute, news and reports together; 0 lifts pacing.";
        FCM_RATE c"attendrix.fcm_rate" = 5000, 0..=1_000_000, c"The limit on pushes a second by FCM; 0 lifts pacing.";
        GOOGLE_QUOTA c"attendrix.google_quota" = 10_000, 0..=10_000_000, c"The project's Calendar API quota a minute; 0 lifts pacing.";
        GOOGLE_USER_QUOTA c"attendrix.google_user_quota" = 600, 0..=10_000_000, c"One student's Calendar API quota a minute; 0 lifts pacing.";
        MAX_ATTEMPTS c"attendrix.max_attempts" = 5, 1..=100, c"Failed attempts that make a dead letter.";
        PUSH_CAP c"attendrix.push_cap" = 9, 0..=1000, c"Pushes to one student in 15 minutes; 0 lifts the cap.";
        PUSH_CONCURRENCY c"attendrix.push_concurrency" = 64, 1..=512, c"Requests of each channel in flight at once.";
        PUSH_RATE c"attendrix.push_rate" = 150, 0..=1_000_000, c"OneSignal's limit on calls a second; 0 lifts pacing.";
        WEB_PUSH_RATE c"attendrix.web_push_rate" = 2000, 0..=1_000_000, c"The limit on web pushes a second; 0 lifts pacing.";
        WEBHOOK_RATE c"attendrix.webhook_rate" = 100, 0..=1_000_000, c"The limit on webhooks a second; 0 lifts pacing.";
    }
    times {
        BULK_DELAY c"attendrix.bulk_delay" = 120 * SECOND, -1..=604_800_000, c"How long a change that looks like an accident waits; -1 waits for a person.";
        ERASURE_DELAY c"attendrix.erasure_delay" = 600 * SECOND, 0..=604_800_000, c"How long a student is missing from the app before they are erased.";
        GREETING_DELAY c"attendrix.greeting_delay" = 5 * SECOND, -1..=3_600_000, c"Reminders lose their greeting, and share calls, if pacing would make them later than this; -1 keeps it.";
        LEASE_TTL c"attendrix.lease_ttl" = 45 * SECOND, 1000..=3_600_000, c"How long a student's sync lease, or a companion's, lasts between renewals.";
        LOCK_TIMEOUT c"attendrix.lock_timeout" = 250, 10..=60_000, c"How long a worker waits for a lock. Keep it well under deadlock_timeout.";
        MAX_BACKOFF c"attendrix.max_backoff" = 3600 * SECOND, 10..=3_600_000, c"The longest pause after a failed attempt.";
        MAX_WAIT c"attendrix.max_wait" = 10 * SECOND, 10..=3_600_000, c"The longest pause between tries while waiting, as in an outage.";
        POLL_INTERVAL c"attendrix.poll_interval" = SECOND, 10..=60_000, c"How often an idle worker looks for messages that came without a wake-up, and a companion at its source.";
        REQUEST_TIMEOUT c"attendrix.request_timeout" = 60 * SECOND, 100..=3_600_000, c"The limit on one whole request to a provider.";
        SETTLE_DELAY c"attendrix.settle_delay" = 10 * SECOND, 0..=3_600_000, c"How long the timetable must be still before a change to it leaves; 0 for no wait.";
        STATEMENT_TIMEOUT c"attendrix.statement_timeout" = 60 * SECOND, 100..=3_600_000, c"The limit on one transaction of a worker.";
        SUMMARY_TIMEOUT c"attendrix.summary_timeout" = 1800 * SECOND, 100..=86_400_000, c"The limit on one run of a summary generator.";
        VISIBILITY_TIMEOUT c"attendrix.visibility_timeout" = 180 * SECOND, 1000..=3_600_000, c"How long claimed work stays hidden between renewals.";
    }
    retentions {
        c"attendrix.cron_retention" = 7, 1.., c"How long pg_cron's history of our ticks is kept.";
        c"attendrix.dead_letter_retention" = 30, 1.., c"How long dead letters and PGMQ's archives are kept.";
        c"attendrix.history_retention" = 1095, 400.., c"How long summaries and ended enrolments are kept.";
        c"attendrix.log_retention" = 30, 3.., c"How long a push stays in the log, and its dedup key in force, after it expires.";
        c"attendrix.report_link_lifetime" = 90, 1.., c"How long a new link to a report works.";
    }
    switches {
        ANNOUNCE c"attendrix.announce" = true, Userset, c"Whether this session's changes to the timetable are pushed. Anyone may set it.";
        KEEP_CANCELLED c"attendrix.keep_cancelled" = false, Sighup, c"Whether a cancelled class stays in calendars and feeds, marked as cancelled and not busy.";
    }
    texts {
        ANDROID_CHANNEL_ID c"attendrix.android_channel_id" = c"", None, c"The id of an Android category in OneSignal's dashboard.";
        ANDROID_ICON c"attendrix.android_icon" = c"ic_notification", None, c"The Android resource shown as a push's small icon.";
        APOD_API c"attendrix.apod_api" = c"current", Some(check_apod_api), c"Which of NASA's APIs to ask: current or legacy.";
        APOD_LEGACY_URL c"attendrix.apod_legacy_url" = c"https://api.nasa.gov", Some(check_url), c"The base address of NASA's legacy API.";
        APOD_URL c"attendrix.apod_url" = c"https://science.nasa.gov", Some(check_url), c"The base address of NASA's current API.";
        CA_FILE c"attendrix.ca_file" = c"", None, c"PEM certificates to trust in place of the built-in roots.";
        CALENDAR_NAME c"attendrix.calendar_name" = c"Attendrix", None, c"The name given to a student's new calendar.";
        CHANNELS c"attendrix.channels" = c"onesignal", Some(check_channels), c"The channels in use, in order: any of onesignal, fcm, webpush, webhook and email.";
        DEFAULT_TIME_ZONE c"attendrix.default_time_zone" = c"Asia/Kolkata", Some(check_zone), c"The zone of students and organisations that have no valid one.";
        EMAIL_FROM c"attendrix.email_from" = c"", Some(check_sender), c"The sender of mail, such as Timetable <timetable@example.edu>.";
        FCM_KEY_FILE c"attendrix.fcm_key_file" = c"", None, c"The JSON key of a service account of the Firebase project.";
        FCM_URL c"attendrix.fcm_url" = c"https://fcm.googleapis.com", Some(check_url), c"The base address of FCM's API.";
        GOOGLE_API_URL c"attendrix.google_api_url" = c"https://www.googleapis.com", Some(check_url), c"The base address of Google's Calendar API.";
        GOOGLE_AUTH_URL c"attendrix.google_auth_url" = c"https://accounts.google.com/o/oauth2/v2/auth", Some(check_url), c"Google's consent page.";
        GOOGLE_OAUTH_URL c"attendrix.google_oauth_url" = c"https://oauth2.googleapis.com", Some(check_url), c"The base address of Google's token service.";
        GOOGLE_REDIRECT_URI c"attendrix.google_redirect_uri" = c"", Some(check_url), c"The gateway's callback, exactly as registered with Google.";
        ONESIGNAL_URL c"attendrix.onesignal_url" = c"https://api.onesignal.com", Some(check_url), c"The base address of OneSignal's API.";
        PUBLIC_URL c"attendrix.public_url" = c"", Some(check_url), c"The gateway's address, for links to reports and to unsubscribe.";
        SECRETS_FILE c"attendrix.secrets_file" = c"", None, c"The file of KEY=value credentials.";
        SMTP_TOKEN_SCOPE c"attendrix.smtp_token_scope" = c"https://outlook.office365.com/.default", None, c"The scope that a mail client asks for when it has no refresh token.";
        SMTP_TOKEN_URL c"attendrix.smtp_token_url" = c"", Some(check_url), c"Where to get tokens for the mail server. Set, it has XOAUTH2 used in place of a password.";
        SMTP_URL c"attendrix.smtp_url" = c"", Some(check_mail_server), c"The mail server: smtps://, or smtp:// with STARTTLS. Unset means no e-mail.";
        WEB_PUSH_CONTACT c"attendrix.web_push_contact" = c"", Some(check_contact), c"An e-mail or https address at which push services can reach the operator.";
        WEB_PUSH_HOSTS c"attendrix.web_push_hosts" = c"fcm.googleapis.com, jmt17.google.com, *.push.services.mozilla.com, *.push.apple.com, *.notify.windows.com", Some(check_hosts), c"The hosts that a subscription's endpoint may name, each as HOST, *.HOST or HOST:PORT.";
        WEBHOOK_URL c"attendrix.webhook_url" = c"", Some(check_url), c"The receiver of webhooks.";
    }
}

pub static DATABASE: Text =
    Text(GucSetting::<Option<CString>>::new(Some(c"postgres")), c"attendrix.database");

pub fn define(preloading: bool) {
    // Postgres lets only a preloaded library define a setting that needs a restart.
    let context = if preloading { GucContext::Postmaster } else { GucContext::Sighup };
    let about = c"The database that the workers serve. A change needs a restart.";
    GucRegistry::define_string_guc(
        DATABASE.1,
        about,
        c"",
        &DATABASE.0,
        context,
        GucFlags::default(),
    );
    define_reloadable();
    // SAFETY: the name is a valid C string, which Postgres copies.
    unsafe {
        pg_sys::MarkGUCPrefixReserved(c"attendrix".as_ptr());
    }
}

pub fn default_zone() -> Result<Zone> {
    zone::parse(&DEFAULT_TIME_ZONE.require()?)
        .map_err(|bad| Error::not_ready(format!("attendrix.default_time_zone: {bad}")))
}

pub fn retry_policy() -> Policy {
    Policy {
        max_attempts: MAX_ATTEMPTS.get() as u32,
        max_backoff: MAX_BACKOFF.get(),
        max_wait: MAX_WAIT.get(),
    }
}

macro_rules! check_hook {
    ($name:ident, $check:expr) => {
        #[pg_guard]
        unsafe extern "C-unwind" fn $name(
            value: *mut *mut c_char,
            _extra: *mut *mut c_void,
            _source: pg_sys::GucSource::Type,
        ) -> bool {
            // SAFETY: Postgres passes a pointer to the proposed value.
            unsafe { accepts(*value, $check) }
        }
    };
}

check_hook!(check_url, endpoint::check);
check_hook!(check_channels, |names| ChannelKind::list(names).map(drop));
check_hook!(check_contact, |address| vapid::contact(address).map(drop));
check_hook!(check_hosts, |hosts| Hosts::parse(hosts).map(drop));
check_hook!(check_mail_server, |address| endpoint::mail_server(address).map(drop));
check_hook!(check_sender, |address| smtp::sender(address).map(drop));
check_hook!(check_zone, |name| zone::parse(name)
    .map(drop)
    .map_err(|bad| format!("{bad}. {}", HINT)));
check_hook!(check_apod_api, |name| match name.to_ascii_lowercase().as_str() {
    "current" | "legacy" => Ok(()),
    _ => Err("it must be current or legacy".into()),
});

/// Refuses a bad value in `ALTER SYSTEM`. One in a configuration file is let through and stops the
/// work that needs it, because refusing it would put the default, a real provider, in its place.
///
/// # Safety
/// `value` is null or a C string.
unsafe fn accepts(value: *const c_char, check: fn(&str) -> Result<(), String>) -> bool {
    // SAFETY: the caller's promise; the detail is copied into memory that Postgres owns.
    unsafe {
        let text =
            if value.is_null() { "".into() } else { CStr::from_ptr(value).to_string_lossy() };
        match check(text.trim()) {
            Err(why) if !text.trim().is_empty() && pg_sys::IsTransactionState() => {
                pg_sys::GUC_check_errdetail_string =
                    pg_sys::pstrdup(CString::new(why).unwrap_or_default().as_ptr());
                false
            }
            _ => true,
        }
    }
}
