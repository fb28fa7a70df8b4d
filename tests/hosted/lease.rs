//! Only one companion sends.

use attendrix_sandbox::source::wait_until_idle;
use attendrix_sandbox::wait::PATIENCE;
use attendrix_tests::{OrFail, Shutdown, World, eventually};
use postgres::Client;

use crate::support::{Hosted, companion};

fn following() -> Hosted {
    let hosted = Hosted::with_example(companion().set("attendrix.lease_ttl", "9s"));
    hosted.follow();
    hosted
}

fn wait_for(db: &mut Client, words: &str) {
    let query = "SELECT FROM attendrix.doctor() WHERE name = 'source' AND strpos(detail, $1) > 0";
    eventually(words, || db.query(query, &[&words]).or_fail().len() == 1);
}

#[test]
fn a_base_backup_that_is_started_beside_the_original_sends_nothing_even_once_that_has_gone() {
    let hosted = following();
    hosted.sql("SELECT attendrix.pause()");
    let cancelled = hosted.cancel_a_class();
    eventually("it is in the mirror", || hosted.count("classes WHERE is_cancelled") == 1);
    let copy = hosted.server.backup().or_fail();
    copy.start().or_fail();
    let mut other = copy.connect().or_fail();
    other.batch_execute("SELECT attendrix.resume()").or_fail();
    hosted.sql("SELECT attendrix.resume()");
    wait_for(&mut other, "another companion has taken it");
    hosted.settle();
    hosted.assert_told_once(&cancelled);

    hosted.server.stop(Shutdown::Fast).or_fail();
    copy.restart(Shutdown::Fast).or_fail();
    let mut other = copy.connect().or_fail();
    eventually("its workers wait", || {
        let waiting = "SELECT FROM attendrix.workers WHERE waiting_for ~ 'another companion'";
        other.query(waiting, &[]).or_fail().len() == 3
    });
    assert!(hosted.standins.onesignal().calls().is_empty());
}

#[test]
fn the_companions_own_standby_takes_over_once_the_lease_has_run_out() {
    let hosted = following();
    let standby = hosted.server.standby().or_fail();
    hosted.server.stop(Shutdown::Immediate).or_fail();
    let cancelled = hosted.cancel_a_class();
    standby.promote().or_fail();
    wait_until_idle(&mut standby.connect().or_fail(), PATIENCE).or_fail();
    hosted.assert_told_once(&cancelled);
}

#[test]
fn a_second_companion_is_refused_and_one_that_was_replaced_falls_silent() {
    let hosted = following();
    let second = hosted.another_server().or_fail();
    let mut other = second.connect().or_fail();
    other.batch_execute("CREATE EXTENSION attendrix").or_fail();
    let take_over = format!("{}; {}", hosted.follow_statement(""), World::STOP_CRON);
    let refusal = other.batch_execute(&take_over).unwrap_err();
    assert!(refusal.as_db_error().unwrap().message().contains("another companion"), "{refusal:?}");

    hosted.server.stop(Shutdown::Fast).or_fail();
    eventually("it may take over", || other.batch_execute(&take_over).is_ok());
    wait_until_idle(&mut other, PATIENCE).or_fail();
    hosted.server.start().or_fail();
    hosted.wait_for_state("disowned");
    hosted.wait_for_complaint("another companion has taken it");

    // Nor does it take the other's things with it.
    hosted.sql("SELECT attendrix.unfollow()");
    let cancelled = hosted.cancel_a_class();
    wait_until_idle(&mut other, PATIENCE).or_fail();
    hosted.assert_told_once(&cancelled);
    assert_eq!(hosted.source_count("attendrix_source.lease"), 1);
}

#[test]
fn a_companion_that_has_lost_its_connection_still_gives_up_the_lease_as_it_stops() {
    let hosted = Hosted::following();
    hosted.server.set("attendrix.poll_interval", "1min").or_fail();
    hosted.cable.reset();
    hosted.server.stop(Shutdown::Fast).or_fail();
    assert_eq!(hosted.source_count("attendrix_source.lease WHERE expires_at <= now()"), 1);
}
