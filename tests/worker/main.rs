//! The worker loop under faults, and under what an administrator does to a server.
