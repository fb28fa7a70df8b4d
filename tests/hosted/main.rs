//! A companion that follows a second server, as a role that is no superuser there.

mod cut_over;
mod following;
mod guide;
mod migrations;
mod outages;
mod outbox;
mod refusals;
mod secrecy;
mod semester;
mod support;
mod writing_back;
