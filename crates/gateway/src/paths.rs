//! The paths that are fixed. The callback's is an option.

pub const AUTH: &str = "/functions/v1/google-calendar-auth";
pub const SYNC: &str = "/functions/v1/google-calendar-sync-worker";
pub const DISCONNECT: &str = "/functions/v1/google-calendar-disconnect";
pub const MANAGE_FEED: &str = "/functions/v1/calendar-feed";
pub const FEEDS: &str = "/calendar/";
/// `sql/code/scheduled/` writes links to these two.
pub const REPORTS: &str = "/reports/";
pub const UNSUBSCRIBE: &str = "/unsubscribe/";
/// A student's own data. A Supabase client reaches it as the function `me`.
pub const ME: [&str; 2] = ["/me/", "/functions/v1/me/"];
pub const HEALTH: &str = "/health";

pub fn is_taken(path: &str) -> bool {
    [AUTH, SYNC, DISCONNECT, MANAGE_FEED, HEALTH].contains(&path)
        || [FEEDS, REPORTS, UNSUBSCRIBE].iter().chain(&ME).any(|folder| path.starts_with(folder))
}
