//! The worker loop under faults, and under what an administrator does to a server.

mod backlog;
mod calls;
mod containment;
mod crashes;
mod ddl;
mod dead_letters;
mod fencing;
mod outages;
mod oversized;
mod pgmq_versions;
mod plans;
mod read_only;
mod reload;
mod replication;
mod stopping;
mod support;
mod waiting;
mod waking;
