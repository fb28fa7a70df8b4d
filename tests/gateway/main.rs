//! The gateway's routes, as the phone and a calendar app call them.

mod support;

mod companion;
mod connect;
mod connect_during_trouble;
mod cors;
mod database_link;
mod disconnect;
mod feed;
mod feed_format;
mod forwarder;
mod jwks;
mod jwks_url;
mod limits;
mod me;
mod operating;
mod reconnect;
mod refusals;
mod rights;
mod saved_secrets;
mod service;
mod supabase_client;
