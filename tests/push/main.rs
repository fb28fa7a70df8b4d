//! Pushes reach the right phones, once, in the right words.
