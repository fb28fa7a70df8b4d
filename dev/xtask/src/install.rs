//! `cargo xtask install`.

use std::path::Path;

use anyhow::Result;
use attendrix_build::command::run as run_command;
use attendrix_build::{Extension, PgConfig, Profile, pgmq};
use nix::unistd::{AccessFlags, access};

use crate::{prepare, system, ui};

pub fn run(pg_config: Option<&Path>) -> Result<()> {
    let pg = prepare::server(pg_config)?;
    install("attendrix", &prepare::build(&pg, Profile::Release)?, &pg)?;
    if pg.has_extension("pgmq") {
        let oldest = pgmq::OLDEST.version;
        ui::status("Keeping", format!("the server's own PGMQ, which must be {oldest} or later"));
    } else {
        install(&format!("PGMQ {}", pgmq::PACKAGED.version), &pgmq::PACKAGED.extension()?, &pg)?;
    }

    println!(
        "\nNothing runs yet. For a first installation, go on at step 2 of docs/installing.md: \
         the secrets file.\nFor a new version, go on at step 3 of docs/upgrading.md: a restart."
    );
    Ok(())
}

fn install(name: &str, extension: &Extension, pg: &PgConfig) -> Result<()> {
    let writable = |folder: &Path| access(folder, AccessFlags::W_OK).is_ok();
    if writable(&pg.lib_dir) && writable(&pg.extension_dir()) {
        extension.lay_down(pg)?;
    } else {
        // Only the copy runs as root, so the build leaves no files of root's in the checkout.
        let draft = tempfile::tempdir()?;
        for file in extension.lay_down(&pg.under(draft.path()))? {
            let place = Path::new("/").join(file.strip_prefix(draft.path())?);
            run_command(system::as_root("install").args(["-m", "644"]).arg(&file).arg(place))?;
        }
    }
    ui::status("Installed", format!("{name} in {}", pg.extension_dir().display()));
    Ok(())
}
