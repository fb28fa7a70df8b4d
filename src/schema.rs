//! The files of `sql/`, in the order in which they make up the install script.

use pgrx::extension_sql_file;

extension_sql_file!("../sql/preamble.sql", name = "preamble", bootstrap);
extension_sql_file!("../sql/leases.sql", name = "leases", requires = ["preamble"]);
extension_sql_file!("../sql/queues.sql", name = "queues", requires = ["leases"]);
extension_sql_file!("../sql/claims.sql", name = "claims", requires = ["queues"]);
extension_sql_file!("../sql/enrolment.sql", name = "enrolment", requires = ["claims"]);
extension_sql_file!("../sql/attendance.sql", name = "attendance", requires = ["enrolment"]);
extension_sql_file!("../sql/push_types.sql", name = "push_types", requires = ["attendance"]);
extension_sql_file!(
    "../sql/push_templates.sql",
    name = "push_templates",
    requires = ["push_types"]
);
extension_sql_file!(
    "../sql/push_wording.sql",
    name = "push_wording",
    requires = ["push_templates"]
);
extension_sql_file!("../sql/push_log.sql", name = "push_log", requires = ["push_wording"]);
extension_sql_file!("../sql/push_intake.sql", name = "push_intake", requires = ["push_log"]);
extension_sql_file!("../sql/push_facts.sql", name = "push_facts", requires = ["push_intake"]);
extension_sql_file!("../sql/push_sending.sql", name = "push_sending", requires = ["push_facts"]);
extension_sql_file!("../sql/push_retries.sql", name = "push_retries", requires = ["push_sending"]);
extension_sql_file!(
    "../sql/push_evaluator.sql",
    name = "push_evaluator",
    requires = ["push_retries"]
);
extension_sql_file!(
    "../sql/push_explain.sql",
    name = "push_explain",
    requires = ["push_evaluator"]
);
extension_sql_file!(
    "../sql/calendar_ledger.sql",
    name = "calendar_ledger",
    requires = ["push_explain"]
);
extension_sql_file!(
    "../sql/calendar_queue.sql",
    name = "calendar_queue",
    requires = ["calendar_ledger"]
);
extension_sql_file!(
    "../sql/calendar_passes.sql",
    name = "calendar_passes",
    requires = ["calendar_queue"]
);
extension_sql_file!(
    "../sql/google_connections.sql",
    name = "google_connections",
    requires = ["calendar_passes"]
);
extension_sql_file!(
    "../sql/google_consent.sql",
    name = "google_consent",
    requires = ["google_connections"]
);
extension_sql_file!(
    "../sql/calendar_feed.sql",
    name = "calendar_feed",
    requires = ["google_consent"]
);
extension_sql_file!("../sql/cutover.sql", name = "cutover", requires = ["calendar_feed"]);
extension_sql_file!("../sql/app_adapter.sql", name = "app_adapter", requires = ["cutover"]);
extension_sql_file!("../sql/app_triggers.sql", name = "app_triggers", requires = ["app_adapter"]);
extension_sql_file!("../sql/sweep.sql", name = "sweep", requires = ["app_triggers"]);
extension_sql_file!("../sql/erasure.sql", name = "erasure", requires = ["sweep"]);
extension_sql_file!("../sql/setup_adapter.sql", name = "setup_adapter", requires = ["erasure"]);
extension_sql_file!("../sql/setup.sql", name = "setup", requires = ["setup_adapter"]);
extension_sql_file!("../sql/summary_schedule.sql", name = "summary_schedule", requires = ["setup"]);
extension_sql_file!(
    "../sql/summary_runs.sql",
    name = "summary_runs",
    requires = ["summary_schedule"]
);
extension_sql_file!(
    "../sql/summary_generator.sql",
    name = "summary_generator",
    requires = ["summary_runs"]
);
extension_sql_file!(
    "../sql/summary_work.sql",
    name = "summary_work",
    requires = ["summary_generator"]
);
extension_sql_file!(
    "../sql/summary_attendance.sql",
    name = "summary_attendance",
    requires = ["summary_work"]
);
extension_sql_file!("../sql/apod.sql", name = "apod", requires = ["summary_attendance"]);
extension_sql_file!("../sql/ops_views.sql", name = "ops_views", requires = ["apod"]);
extension_sql_file!("../sql/ops_problems.sql", name = "ops_problems", requires = ["ops_views"]);
extension_sql_file!("../sql/ops_actions.sql", name = "ops_actions", requires = ["ops_problems"]);
extension_sql_file!(
    "../sql/ops_dead_letters.sql",
    name = "ops_dead_letters",
    requires = ["ops_actions"]
);
extension_sql_file!(
    "../sql/ops_retention.sql",
    name = "ops_retention",
    requires = ["ops_dead_letters"]
);
extension_sql_file!("../sql/ops_metrics.sql", name = "ops_metrics", requires = ["ops_retention"]);
extension_sql_file!("../sql/ops_doctor.sql", name = "ops_doctor", requires = ["ops_metrics"]);
extension_sql_file!(
    "../sql/ops_doctor_server.sql",
    name = "ops_doctor_server",
    requires = ["ops_doctor"]
);
extension_sql_file!(
    "../sql/ops_doctor_providers.sql",
    name = "ops_doctor_providers",
    requires = ["ops_doctor_server"]
);
extension_sql_file!(
    "../sql/ops_doctor_app.sql",
    name = "ops_doctor_app",
    requires = ["ops_doctor_providers"]
);
extension_sql_file!("../sql/privileges.sql", name = "privileges", finalize);
