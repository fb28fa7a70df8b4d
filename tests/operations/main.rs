//! What a DBA sees and does.

mod adapter;
mod catalogue;
mod dead_letters;
mod doctor;
mod erasure;
mod metrics;
mod pausing;
mod privileges;
mod problems;
mod reference;
mod renewal;
mod retention;
mod setup;
mod support;
mod views;
