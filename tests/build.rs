//! Turns what `cargo xtask test` found this machine to lack into `cfg(lacks = "…")`, since the test
//! harness can ignore a test only when it is compiled.

use std::env;

fn main() {
    let needs = r#""pg_cron", "plpgsql_check", "outside_data""#;
    println!("cargo::rustc-check-cfg=cfg(lacks, values({needs}))");
    println!("cargo::rerun-if-env-changed=ATTENDRIX_LACKS");
    for need in env::var("ATTENDRIX_LACKS").unwrap_or_default().split_whitespace() {
        println!(r#"cargo::rustc-cfg=lacks="{need}""#);
    }
}
