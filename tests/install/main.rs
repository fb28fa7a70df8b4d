//! Secrets, TLS, dumps, upgrades, the manual and the sandbox page.
