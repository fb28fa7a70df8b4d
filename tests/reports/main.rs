//! Reports: their pages, their mail, and who gets which.

mod counting;
mod email;
mod histories;
mod links;
mod pages;
mod readers;
mod support;
