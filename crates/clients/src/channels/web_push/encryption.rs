//! RFC 8291: a message as one `aes128gcm` record, which only the subscribed browser can open.

use ring::aead::{AES_128_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use ring::agreement::{ECDH_P256, EphemeralPrivateKey, UnparsedPublicKey, agree_ephemeral};
use ring::error::Unspecified;
use ring::hkdf::{HKDF_SHA256, KeyType, Prk, Salt};
use ring::rand::{SystemRandom, generate};

const RECORD_SIZE: u32 = 4096;
/// What is left of 4,096 bytes after the header, the delimiter and the tag.
pub const MAX_PLAINTEXT_BYTES: usize = 3993;

/// With a fresh key and salt.
pub fn encrypt(plaintext: &[u8], p256dh: &[u8], auth: &[u8]) -> Result<Vec<u8>, Unspecified> {
    let random = SystemRandom::new();
    let private = EphemeralPrivateKey::generate(&ECDH_P256, &random)?;
    let (public, salt) = (private.compute_public_key()?, generate(&random)?.expose());
    agree_ephemeral(private, &UnparsedPublicKey::new(&ECDH_P256, p256dh), |shared| {
        seal(plaintext, [p256dh, public.as_ref()], shared, auth, salt)
    })?
}

fn seal(
    plaintext: &[u8],
    [theirs, ours]: [&[u8]; 2],
    shared: &[u8],
    auth: &[u8],
    salt: [u8; 16],
) -> Result<Vec<u8>, Unspecified> {
    let extract = |salt, secret| Salt::new(HKDF_SHA256, salt).extract(secret);
    let material: [u8; 32] = expand(&extract(auth, shared), &[b"WebPush: info\0", theirs, ours])?;
    let secret = extract(&salt, &material);
    let key: [u8; 16] = expand(&secret, &[b"Content-Encoding: aes128gcm\0"])?;
    let nonce = Nonce::assume_unique_for_key(expand(&secret, &[b"Content-Encoding: nonce\0"])?);
    // The 2 marks the last record.
    let mut record = [plaintext, &[2]].concat();
    LessSafeKey::new(UnboundKey::new(&AES_128_GCM, &key)?).seal_in_place_append_tag(
        nonce,
        Aad::empty(),
        &mut record,
    )?;
    Ok([&salt[..], &RECORD_SIZE.to_be_bytes(), &[ours.len() as u8], ours, &record].concat())
}

fn expand<const N: usize>(secret: &Prk, info: &[&[u8]]) -> Result<[u8; N], Unspecified> {
    struct Length(usize);
    impl KeyType for Length {
        fn len(&self) -> usize {
            self.0
        }
    }
    let mut bytes = [0; N];
    secret.expand(info, Length(N))?.fill(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use attendrix_rules::push::device::key_bytes;
    use p256::{PublicKey, SecretKey};

    use super::*;

    #[test]
    fn the_example_of_rfc_8291_comes_out_byte_for_byte() {
        let [auth, salt, theirs, private, body] = [
            "BTBZMqHH6r4Tts7J_aSIgg",
            "DGv6ra1nlYgDCS1FRnbzlw",
            "BCVxsr7N_eNgVRqvHtD0zTZsEc6-VV-JvLexhqUzORcxaOzi6-AYWXvTBHm4bjyPjs7Vd8pZGH6SRpkNtoIAiw4",
            "yfWPiYE-n46HLnH0KqZOF1fJJU3MYrct3AELtAQ-oRw",
            "DGv6ra1nlYgDCS1FRnbzlwAAEABBBP4z9KsN6nGRTbVYI_c7VJSPQTBtkgcy27mlmlMoZIIgDll6e3vCYLocInmYWAmS6TlzAC8wEqKK6PBru3jl7A_yl95bQpu6cVPTpK4Mqgkf1CXztLVBSt2Ks3oZwbuwXPXLWyouBWLVWGNWQexSgSxsj_Qulcy4a-fN",
        ]
        .map(|text| key_bytes(text).unwrap());
        // ring agrees only on keys of its own making.
        let private = SecretKey::from_slice(&private).unwrap();
        let shared = private.diffie_hellman(&PublicKey::from_sec1_bytes(&theirs).unwrap());
        let keys = [&theirs[..], &super::super::vapid::public_key(&private)];
        let plaintext = b"When I grow up, I want to be a watermelon";
        let sealed =
            seal(plaintext, keys, shared.raw_secret_bytes(), &auth, salt.try_into().unwrap());
        assert_eq!(sealed, Ok(body));
        assert_eq!(encrypt(&[0; MAX_PLAINTEXT_BYTES], &theirs, &auth).unwrap().len(), 4096);
    }
}
