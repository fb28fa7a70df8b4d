-- What spans the features: setting up, watching, repairing and erasing.

\ir triggers.sql
\ir sweep.sql
\ir erasure.sql
\ir setup.sql
\ir views.sql
\ir problems.sql
\ir pausing.sql
\ir resync.sql
\ir revival.sql
\ir dead_letters.sql
\ir retention.sql
\ir metrics.sql
\ir doctor.sql
\ir doctor_server.sql
\ir doctor_workers.sql
\ir doctor_queues.sql
\ir doctor_ticks.sql
\ir doctor_providers.sql
\ir doctor_app.sql
\ir roles.sql
