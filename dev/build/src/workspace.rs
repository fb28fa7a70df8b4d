//! The checkout, and cargo run inside it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The version of every crate in the workspace, and so of the extension.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The root of the checkout.
pub fn root() -> &'static Path {
    let this_crate = Path::new(env!("CARGO_MANIFEST_DIR"));
    this_crate.ancestors().nth(2).expect("this crate is in dev/")
}

/// The folder beside the checkout with data that is not ours to ship: the app's own schema, a real
/// semester and the providers' specifications. It may be absent.
pub fn outside_data() -> PathBuf {
    root().join("../shared")
}

/// Where build products go.
pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Where `cargo xtask` installs a package of conda-forge.
pub fn conda_prefix(package: &str) -> PathBuf {
    target_dir().join("conda").join(package)
}

/// Deno as `cargo xtask` installed it, or else the one on `PATH`, kept from the network and from
/// the user's own cache.
pub fn deno() -> Command {
    let installed = conda_prefix("deno").join("bin/deno");
    let mut deno = Command::new(if installed.exists() { installed } else { "deno".into() });
    deno.env("DENO_DIR", target_dir().join("deno"));
    deno.envs([("DENO_NO_UPDATE_CHECK", "1"), ("NO_COLOR", "1")]);
    deno
}

/// Cargo, as if typed at the root of the checkout.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    // `cargo run` describes the running package in these. Some build scripts (ring's) watch them,
    // so passing them on would rebuild half the tree each time plain cargo and xtask take turns.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    cargo
}
