//! The program `attendrix`, against a real server, and the importer against real programs' files.

mod fet;
mod libreoffice;
mod manual;
mod news;
mod program;
mod recurrence;
mod semester;
mod server;
mod support;
