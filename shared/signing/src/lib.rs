//! Webhook signatures, envelope encryption and random tokens.

mod signature;
mod vault;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

pub use signature::{Signer, generate_secret};
pub use vault::{MasterKey, Vault, VaultError};

/// 256 random bits, fit for a URL.
pub fn generate_token() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

/// What is stored in place of an API key. Comparing these also leaks nothing through timing.
pub fn hash_token(token: &str) -> [u8; 32] {
    Sha256::digest(token.trim()).into()
}
