-- What the gateway's pages show and do. Each page is one call, whose JSON goes to the template of
-- its name in crates/gateway/src/pages/templates/.

\ir sign_in.sql
\ir visitor.sql
\ir imported.sql
\ir entries.sql
\ir own_settings.sql
\ir own.sql
\ir office/history.sql
\ir office/weeks.sql
\ir office/planning.sql
\ir office/clashes.sql
\ir office/editing.sql
\ir office/waiting.sql
\ir office/announcing.sql
\ir office/people.sql
\ir office/sheets.sql
\ir office.sql
