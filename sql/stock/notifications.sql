-- The notification types that come with attendrix. Each file of notifications/ has a type's rules
-- and its English wording: for each tone and variant, a title and then a body.
--
-- Strings on consecutive lines are one string, with nothing put between them, so a space belongs
-- inside the quotes. In one that begins E'...', \n is a line break. <name> is a phrase of
-- phrases.sql.

DELETE FROM attendrix_impl.stock_template;
DELETE FROM attendrix_impl.stock_type;

\ir notifications/

\ir phrases.sql
