//! A database that is late, away or behind TLS.

use attendrix_sandbox::{Gateway, example};
use attendrix_tests::{OrFail, Shutdown, World, eventually};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::Value;
use uuid::Uuid;

use crate::support::{AUTH, CONNECTED, Site, consent, failed, get};

fn health(gateway: &Gateway) -> u16 {
    get(&format!("{}/health", gateway.url())).status
}

#[test]
fn it_starts_before_the_server_the_extension_and_the_grants() {
    let mut site = Site::around(World::builder().empty_database().start(), &[]);
    site.server.stop(Shutdown::Fast).or_fail();
    site.gateway = Gateway::launch(&site.server.url(Gateway::USER), &[]).or_fail();
    let assert_unavailable = || {
        assert_eq!(health(&site.gateway), 503);
        site.invoke(Uuid::new_v4(), AUTH, Value::Null).assert_refused(503, "not available");
        // A 404 would have a calendar app give up its subscription.
        assert_eq!(get(&site.url("/calendar/secret.ics")).status, 503);
    };
    assert_unavailable();
    site.server.start().or_fail();
    assert_unavailable();
    example::create_tables(&mut site.new_session()).or_fail();
    site.sql("CREATE EXTENSION attendrix");
    assert_unavailable();

    site.set("attendrix.google_redirect_uri", &site.url("/functions/v1/google-calendar-callback"));
    site.setup();
    assert_eq!(health(&site.gateway), 200);
    let (asha, _) = site.asha(1);
    site.connect(asha);
    site.assert_in_step(asha);
}

#[test]
fn a_callback_that_met_a_stopped_database_can_be_loaded_again() {
    let site = Site::new();
    let (asha, _) = site.asha(1);
    let callback = site.answer(&site.begin(asha), consent(asha));
    site.server.stop(Shutdown::Fast).or_fail();
    assert_eq!(get(&callback).location(), failed("unavailable"));
    site.server.start().or_fail();
    assert_eq!(get(&callback).location(), CONNECTED);
}

#[test]
fn tls_is_used_and_an_unknown_authority_is_refused() {
    let site = Site::new();
    let required = format!("{}?sslmode=require", site.server.url(Gateway::USER));
    assert_eq!(health(&Gateway::launch(&required, &[]).or_fail()), 503);

    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "The test's authority");
    let authority =
        CertifiedIssuer::self_signed(authority, KeyPair::generate().or_fail()).or_fail();
    let key = KeyPair::generate().or_fail();
    let names = CertificateParams::new(["127.0.0.1".to_owned()]).or_fail();
    let certificate = names.signed_by(&key, &authority).or_fail();
    let file = |name, pem: String| site.write_file(name, &pem).or_fail().display().to_string();
    site.set("ssl_cert_file", &file("server.crt", certificate.pem()));
    site.set("ssl_key_file", &file("server.key", key.serialize_pem()));
    site.set("ssl", "on");

    let trusted = ["--database-ca-file", &file("authority.pem", authority.pem())];
    let trusting = Gateway::launch(&required, &trusted).or_fail();
    eventually("the gateway is healthy", || health(&trusting) == 200);
    assert_eq!(site.count("pg_stat_ssl WHERE ssl"), 1);

    for url in [required, site.server.url(Gateway::USER)] {
        let doubting = Gateway::launch(&url, &[]).or_fail();
        assert_eq!(health(&doubting), 503);
        let log = doubting.log();
        assert!(log.contains("UnknownIssuer; give --database-ca-file"), "{log}");
    }
}
