-- What spans the features: setting up, watching, repairing and erasing.

\ir erasure.sql
\ir presence.sql
\ir sweep.sql
\ir setup.sql
\ir views.sql
\ir problems.sql
\ir pausing.sql
\ir resync.sql
\ir revival.sql
\ir dead_letters.sql
\ir retention.sql
\ir doctor.sql
\ir doctor_server.sql
\ir doctor_workers.sql
\ir doctor_queues.sql
\ir doctor_ticks.sql
\ir doctor_providers.sql
\ir doctor_access.sql
\ir doctor_app.sql
\ir doctor_watches.sql
\ir doctor_changes.sql
\ir metrics_outcomes.sql
\ir metrics.sql
\ir roles.sql
