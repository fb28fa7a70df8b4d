//! Where attendrix meets the app's own transactions: the trigger on its tables, and the guard on
//! our reads of them.

pub mod reads;
mod trigger;
