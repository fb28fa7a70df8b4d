//! The rules of attendrix.
