//! A companion that follows a second server, as a role that is no superuser there. That server has
//! `wal_level = replica`, but for the update from 0.2.0.

mod cut_over;
mod following;
mod freshness;
mod guide;
mod lease;
mod migrations;
mod outages;
mod outbox;
mod random_owner;
mod refusals;
mod rights;
mod secrecy;
mod semester;
mod silence;
mod sources;
mod support;
mod update;
mod writing_back;
