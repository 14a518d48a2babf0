//! Tests a key against the start of an encrypted value. Only the object's fixed header is decrypted.

use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes128, Aes192, Aes256, Block};
use salsa20::XSalsa20;
use salsa20::cipher::{KeyIvInit, StreamCipher};

type Header = [u8; 4];

/// Whether `key` opens `data`, which follows the `k8s:enc:…:NAME:` of a value.
///
/// `None` if that cannot be told: the provider keeps its key elsewhere, or the value is cut short.
pub fn opens(provider: &str, key: &[u8], data: &[u8]) -> Option<bool> {
    let header = match provider {
        "aescbc" => {
            let (iv, rest) = data.split_first_chunk::<16>()?;
            let mut block = Block::from(*rest.first_chunk::<16>()?);
            aes_block(key, &mut block, Direction::Decrypt).map(|()| xor(&block, iv))
        }
        "aesgcm" => {
            let (nonce, rest) = data.split_first_chunk::<12>()?;
            let encrypted = rest.first_chunk::<4>()?;
            // GCM's counter is 1 for the tag, and 2 for the first block.
            let mut counter = Block::default();
            counter[..12].copy_from_slice(nonce);
            counter[15] = 2;
            aes_block(key, &mut counter, Direction::Encrypt).map(|()| xor(&counter, encrypted))
        }
        "secretbox" => {
            // The nonce is followed by a tag of 16 bytes, whose key is the first 32 bytes of the stream.
            let (nonce, encrypted) = (data.get(..24)?, data.get(40..44)?);
            XSalsa20::new_from_slices(key, nonce).ok().map(|mut cipher| {
                let mut stream = [0; 36];
                cipher.apply_keystream(&mut stream);
                xor(&stream[32..], encrypted)
            })
        }
        _ => return None,
    };
    Some(header.is_some_and(is_object_header))
}

/// The API server stores protobuf, JSON (for custom resources) or CBOR.
fn is_object_header(header: Header) -> bool {
    matches!(header, [b'k', b'8', b's', 0] | [b'{', b'"', b' '..=b'~', b' '..=b'~'] | [0xd9, 0xd9, 0xf7, _])
}

fn xor(left: &[u8], right: &[u8]) -> Header {
    std::array::from_fn(|index| left[index] ^ right[index])
}

enum Direction {
    Encrypt,
    Decrypt,
}

/// `None` if the key has a length that AES does not take.
fn aes_block(key: &[u8], block: &mut Block, direction: Direction) -> Option<()> {
    fn run<C>(cipher: C, block: &mut Block, direction: Direction)
    where
        C: BlockCipherEncrypt<BlockSize = aes::cipher::consts::U16> + BlockCipherDecrypt,
    {
        match direction {
            Direction::Encrypt => cipher.encrypt_block(block),
            Direction::Decrypt => cipher.decrypt_block(block),
        }
    }
    match key.len() {
        16 => run(Aes128::new_from_slice(key).ok()?, block, direction),
        24 => run(Aes192::new_from_slice(key).ok()?, block, direction),
        _ => run(Aes256::new_from_slice(key).ok()?, block, direction),
    }
    Some(())
}
