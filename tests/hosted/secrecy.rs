//! The password, and TLS.

use std::fs;

use attendrix_sandbox::command::output;
use attendrix_tests::{OrFail, Shutdown};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::{Hosted, companion};

#[test]
fn the_password_is_in_no_dump_view_log_or_error() {
    let hosted = Hosted::with_example(companion());
    let (url, password) = (hosted.url(), hosted.source.password());
    let mut seen = String::new();
    for wrong in [
        url.replace("/app", "/nope"),
        url.replace("app_owner", "nobody"),
        url.replace("postgres://", "postgress://"),
        url.replace(password, &format!("x@{password}")),
        url.replace(password, &format!("x/{password}")),
        url.replace(password, &format!("%zz{password}")),
        format!("{url}?sslpassword={password}"),
    ] {
        seen += &format!("{:?}", hosted.error(&format!("SELECT attendrix.follow('{wrong}')")));
    }

    let mut caller = hosted.new_session();
    let returned = caller.query(&hosted.follow_statement(""), &[]).or_fail();
    seen.extend(returned.iter().map(|row| row.get::<_, String>(0)));
    let views =
        ["pg_stat_activity", "attendrix_impl.source", "attendrix.source", "attendrix.doctor()"];
    let look = |seen: &mut String| {
        for view in views.iter().chain(&["attendrix.workers", "attendrix.providers"]) {
            seen.extend(
                hosted.column::<String>(&format!("SELECT shown::text FROM {view} AS shown")),
            );
        }
    };
    look(&mut seen);
    hosted.settle();
    hosted.source.server.stop(Shutdown::Fast).or_fail();
    hosted.wait_for_complaint("cannot reach the source");
    look(&mut seen);
    seen += &output(&mut hosted.server.pg_dump()).or_fail();
    seen += &(hosted.server_log() + &hosted.source.server.log());
    assert!(seen.contains("COPY attendrix_impl.source ") && seen.contains("app_owner"));
    let leak = seen.lines().find(|line| line.contains(password));
    assert_eq!(leak, None);
}

#[test]
fn a_new_password_with_odd_characters_is_taken() {
    let hosted = Hosted::following();
    let mut app = hosted.source.server.connect().or_fail();
    app.batch_execute(r"ALTER ROLE app_owner PASSWORD 'a:b\c''d @/'").or_fail();
    let url = hosted.url().replace(hosted.source.password(), "a%3Ab%5Cc%27d%20%40%2F");
    hosted.sql(&format!("SELECT attendrix.follow(' {url}\n')"));
    hosted.cable.reset();
    app.batch_execute("UPDATE messes SET name = 'Renamed'").or_fail();
    hosted.settle();
    assert_eq!(hosted.count("messes WHERE name <> 'Renamed'"), 0);
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new([]).or_fail();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().or_fail()).or_fail()
}

#[test]
fn tls_is_verified_with_the_sources_own_authority() {
    let hosted = Hosted::with_example(companion());
    let (own, key) = (authority("The source's"), KeyPair::generate().or_fail());
    let names = CertificateParams::new(["127.0.0.1".to_owned()]).or_fail();
    let file = |name, text: String| hosted.write_file(name, &text).or_fail().display().to_string();
    let server = &hosted.source.server;
    let certificate = file("source.crt", names.signed_by(&key, &own).or_fail().pem());
    server.configure("ssl_cert_file", &certificate).or_fail();
    server.configure("ssl_key_file", &file("source.key", key.serialize_pem())).or_fail();
    server.set("ssl", "on").or_fail();

    let follow = |ca: String| {
        format!("SELECT attendrix.follow('{}?sslmode=verify-full&sslrootcert={ca}')", hosted.url())
    };
    let stranger = file("stranger.crt", authority("A stranger's").pem());
    hosted.assert_error(&follow(stranger), "08006", "certificate verify failed");
    let ours = file("own.crt", own.pem());
    hosted.sql(&follow(ours.clone()));
    hosted.settle();
    let sessions =
        "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name ~ 'attendrix'";
    assert!(hosted.source_count(&format!("{sessions} AND ssl")) >= 1);
    assert_eq!(hosted.source_count(&format!("{sessions} AND NOT ssl")), 0);

    // Each later connection verifies it too.
    fs::write(ours, authority("A stranger's").pem()).or_fail();
    hosted.cable.reset();
    hosted.wait_for_complaint("certificate verify failed");
}
