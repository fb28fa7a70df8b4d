-- The last of the old code. If a team's own object still needs some of it, the update fails here,
-- names that object and changes nothing.

SELECT attendrix_retired.drop_unused('attendrix_retired');
DROP FUNCTION attendrix_retired.drop_unused, attendrix_retired.code_in;
DROP TABLE attendrix_retired.earlier_object;
DROP SCHEMA attendrix_retired;
