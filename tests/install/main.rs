//! Installing and looking after it: the scripts, the manual, secrets, TLS, restores and upgrades.

mod addresses;
mod catalog;
mod examples;
mod fixture;
mod history;
mod leaks;
mod lint;
mod manual;
mod page;
mod releases;
mod restore;
mod secrets_file;
mod sources;
mod support;
mod surface;
mod tls;
mod upgrade;
