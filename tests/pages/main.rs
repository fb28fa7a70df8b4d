//! The gateway's pages, in Chromium and over plain HTTP.

mod access;
mod announcements;
mod app;
mod browser;
mod editing;
mod mixed;
mod oidc;
mod repeats;
mod sheets;
mod sign_in;
mod student;
mod support;
mod waiting;
