//! The two signatures that every webhook carries.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

const PREFIX: &str = "whsec_";
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

pub fn generate_secret() -> String {
    format!("{PREFIX}{}", BASE64.encode(rand::random::<[u8; 32]>()))
}

#[derive(Clone)]
pub struct Signer {
    branded: Hmac<Sha256>,
    standard: Hmac<Sha256>,
}

impl Signer {
    /// Standard Webhooks keys its signature with the bytes behind `whsec_`. An imported secret of
    /// any other form is used as its text.
    pub fn new(secret: &str) -> Self {
        let keyed = |key: &[u8]| Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
        let decoded = secret.strip_prefix(PREFIX).and_then(|encoded| BASE64.decode(encoded).ok());
        Self { branded: keyed(secret.as_bytes()), standard: keyed(decoded.as_deref().unwrap_or(secret.as_bytes())) }
    }

    /// `t=<unix seconds>,v1=<hex>`
    pub fn branded(&self, timestamp: i64, body: &[u8]) -> String {
        let mac = self.branded.clone().chain_update(format!("{timestamp}.")).chain_update(body);
        format!("t={timestamp},v1={}", hex::encode(mac.finalize().into_bytes()))
    }

    /// `v1,<base64>`
    pub fn standard(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let mac = self.standard.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body);
        format!("v1,{}", BASE64.encode(mac.finalize().into_bytes()))
    }

    /// Whether a `webhook-signature` header holds this secret's signature.
    pub fn verifies(&self, header: &str, id: &str, timestamp: i64, body: &[u8]) -> bool {
        let expected = crate::hash_token(&self.standard(id, timestamp, body));
        header.split(' ').any(|signature| crate::hash_token(signature) == expected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // The expected values come from `openssl dgst -sha256 -mac HMAC`.
    #[test]
    fn signatures_match_an_independent_implementation() {
        let signer = Signer::new("whsec_c2V0bGluZS1zZXRsaW5lLXNldGxpbmUh");
        assert_eq!(
            signer.branded(1_800_000_000, b"{}"),
            "t=1800000000,v1=03f5a9753f3cc844eeb459881c02cf2790fb332c573d4483d2dbee0279157189"
        );
        assert_eq!(signer.standard("m1", 1_800_000_000, b"{}"), "v1,KdjMAHqCdjfeW9Bh1Mtov2oI9/+T1Sx++Bc05868Pjc=");
    }

    #[test]
    fn any_signature_in_the_header_may_verify() {
        let signer = Signer::new(&generate_secret());
        let header = format!("v1,other {}", signer.standard("m1", 1, b"{}"));
        assert!(signer.verifies(&header, "m1", 1, b"{}"));
        assert!(!signer.verifies(&header, "m1", 1, b"{ }"));
    }
}
