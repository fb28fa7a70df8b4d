//! The SQL functions, each against its contract.
