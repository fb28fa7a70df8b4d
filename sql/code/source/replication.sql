-- What a companion of 0.2.0 left at the source.

CREATE FUNCTION attendrix_impl.replication_removal(slots text[]) RETURNS text
STABLE RETURN format(
$sql$DO $$ BEGIN
    PERFORM pg_drop_replication_slot(slot_name) FROM pg_replication_slots
    WHERE slot_name = ANY (%L::text[]);
    IF EXISTS (SELECT FROM pg_publication
               WHERE pubname = 'attendrix' AND obj_description(oid, 'pg_publication') = %L) THEN
        DROP PUBLICATION attendrix;
    END IF;
END $$$sql$, slots, slots[1]);
COMMENT ON FUNCTION attendrix_impl.replication_removal IS
    'Drops these slots and their publication. It fails while a slot is in use, as by the original '
    'of a copy on which the update is being tried.';

CREATE FUNCTION attendrix_impl.slots_left(server jsonb) RETURNS text[]
IMMUTABLE RETURN nullif(array_remove(
    (server ->> 'publication')
        || ARRAY(SELECT jsonb_object_keys(nullif(server -> 'slots', 'null'))),
    NULL), '{}');
COMMENT ON FUNCTION attendrix_impl.slots_left IS
    'What one that was discarded without unfollow() has left, as source.old_slots has it.';
