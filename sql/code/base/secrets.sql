-- Secrets that we hand out, and only have to recognise.

CREATE FUNCTION attendrix_impl.new_secret() RETURNS text
RETURN replace(gen_random_uuid()::text || gen_random_uuid()::text, '-', '');
COMMENT ON FUNCTION attendrix_impl.new_secret IS '244 random bits as hexadecimal digits.';

CREATE FUNCTION attendrix_impl.hashed(secret text) RETURNS bytea
STABLE RETURN sha256(convert_to(secret, 'UTF8'));
COMMENT ON FUNCTION attendrix_impl.hashed IS
    'What is stored of a secret that only has to be recognised.';
