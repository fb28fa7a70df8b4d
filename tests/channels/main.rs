//! The five channels, the way from one to the next, and the inbox.

mod support;

mod devices;
mod email;
mod fcm;
mod inbox;
mod independent;
mod outages;
mod routing;
mod web_push;
mod webhook;
