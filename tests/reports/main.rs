//! Reports: their pages, their mail, and who gets which.

mod email;
mod links;
mod mail_server;
mod pages;
mod readers;
mod support;
