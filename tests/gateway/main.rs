//! The gateway's routes, as the phone and a calendar app call them.
